"""Work on two cores. The engine and the drift ensemble release the GIL, so threads are enough."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

WORKERS = 2  # More would wait for the GIL, and keep it from the sliders.
LOOKAHEAD = 3 * WORKERS

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_is_worker = ContextVar("is_worker", default=False)


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """In order, and only a little ahead of the reader, so the work stops when the reading does."""
    if _is_worker.get() or (isinstance(items, Sized) and len(items) == 1):
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(WORKERS, thread_name_prefix="halfbyte-trial")
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            context = copy_context()  # With the reader's checkpoints.
            context.run(_is_worker.set, True)
            pending.append(pool.submit(context.run, work, item))
            if len(pending) == LOOKAHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
