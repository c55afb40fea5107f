"""How much one server process takes on at once. What it has no room for is refused, not left to wait."""

from collections.abc import Iterator
from contextlib import contextmanager

from anyio import CapacityLimiter
from starlette.types import ASGIApp, Receive, Scope, Send

from halfbyte.simulator.conflicts import MAX_ROLLOUT_TURNS
from halfbyte.simulator.errors import BusyError

MAX_LONG_JOBS = 2
LARGE_RUN_TURNS = 2_000_000  # Twenty times the default run.


class Lane:
    """Threads, and a bounded queue for them. More threads would multiply the peak memory."""

    def __init__(self, work: str, threads: int, places: int) -> None:
        self.work, self.places, self.taken = work, places, 0
        self.limiter = CapacityLimiter(threads)

    def enter(self) -> None:
        if self.taken >= self.places:
            raise BusyError(f"The server has {self.places} {self.work} in hand. Try again in a few seconds.")
        self.taken += 1

    def leave(self) -> None:
        self.taken -= 1


class Capacity:
    """Middleware that hands each request a ticket. Separate lanes keep long work from stalling a slider."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.quick = Lane("requests", threads=2, places=128)
        self.large = Lane("very large runs", threads=1, places=4)
        self.jobs = Lane("searches, maps or fits", threads=MAX_LONG_JOBS, places=MAX_LONG_JOBS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["ticket"] = ticket = Ticket(self)
        try:
            await self.app(scope, receive, send)
        finally:  # Here, and not in the route, since a stream that never started runs no cleanup of its own.
            if ticket.has_job_slot:
                self.jobs.leave()


class Ticket:
    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.has_job_slot = False

    def take_job_slot(self) -> None:
        if not self.has_job_slot:
            self.capacity.jobs.enter()
            self.has_job_slot = True

    @contextmanager
    def queued(self, rollout_turns: float) -> Iterator[CapacityLimiter]:
        if self.has_job_slot:
            yield self.capacity.jobs.limiter
            return
        # A run past the size limit is only refused, which needn't wait behind the large ones.
        is_large = LARGE_RUN_TURNS < rollout_turns <= MAX_ROLLOUT_TURNS
        lane = self.capacity.large if is_large else self.capacity.quick
        lane.enter()
        try:
            yield lane.limiter
        finally:
            lane.leave()
