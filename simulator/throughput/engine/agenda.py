"""The next event of each owner, in a tournament tree: node 1 holds the owner of the earliest."""

from ...jit import compiled
from .state import State


@compiled
def schedule(state: State, owner: int, time_s: float) -> None:
    """Replace the owner's next event."""
    state.event_s[owner] = time_s
    node = (len(state.event_s) + owner) >> 1
    while node:
        left, right = state.earliest[2 * node], state.earliest[2 * node + 1]
        state.earliest[node] = right if state.event_s[right] < state.event_s[left] else left
        node >>= 1


@compiled
def next_owner(state: State) -> int:
    return int(state.earliest[1])
