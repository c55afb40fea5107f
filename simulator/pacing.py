"""Points in long work at which whoever asked for it may pause it, or stop it by raising."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from typing import TypeVar

ITEMS_PER_CHECKPOINT = 128

# What it raises must be no InputError, which callers take for a fact about the configuration.
on_checkpoint: ContextVar[Callable[[], None]] = ContextVar("on_checkpoint", default=lambda: None)

Item = TypeVar("Item")


def checkpoint() -> None:
    """Call it every few milliseconds in work that grows with the input."""
    on_checkpoint.get()()


def paced(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, with checkpoints among them. For a loop that spends microseconds on each."""
    rest = iter(items)
    while some := list(islice(rest, ITEMS_PER_CHECKPOINT)):
        checkpoint()
        yield from some
