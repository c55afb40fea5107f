"""Work on two cores. The engine and the drift ensemble release the GIL, so threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

WORKERS = 2  # More would wait for the GIL, and keep it from the sliders.
LOOKAHEAD = 3 * WORKERS

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """In order, and only a little ahead of the reader, so the work stops when the reading does."""
    pool = ThreadPoolExecutor(WORKERS, thread_name_prefix="halfbyte-trial")
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))  # With the reader's checkpoints.
            if len(pending) == LOOKAHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
