"""A binary min-heap in the first `size` rows of a table. The caller keeps the size."""

from collections.abc import Sequence

from ...jit import compiled
from .state import Entry


@compiled
def precedes(key: float, item: int, other: Entry) -> bool:
    # Bitwise operators leave no branch to mispredict.
    return (key < other.key) | ((key == other.key) & (item < other.item))


@compiled
def put(entry: Entry, key: float, item: int) -> None:
    entry.key = key
    entry.item = item


@compiled
def push(heap: Sequence[Entry], size: int, key: float, item: int) -> None:
    position = size
    while position > 0:
        parent = (position - 1) >> 1
        if not precedes(key, item, heap[parent]):
            break
        put(heap[position], heap[parent].key, heap[parent].item)
        position = parent
    put(heap[position], key, item)


@compiled
def remove(heap: Sequence[Entry], size: int, position: int) -> int:
    """Take out the item at `position`: sink the hole to a leaf, then let the last entry rise from there."""
    item = heap[position].item
    last = size - 1
    child = 2 * position + 1
    while child < last:
        child += precedes(heap[child + 1].key, heap[child + 1].item, heap[child]) & (child + 1 < last)
        put(heap[position], heap[child].key, heap[child].item)
        position = child
        child = 2 * position + 1
    if position < last:
        push(heap, position, heap[last].key, heap[last].item)
    return item
