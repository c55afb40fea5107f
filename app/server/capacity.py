"""How one server process shares itself out. What it has no room for is refused, not left to wait.

Knobs don't tell what a run will cost, so a request starts as quick, and turns heavy by the CPU time that it uses.
Heavy work pauses at its checkpoints while there is quick work, and any work stops at one once its client has left.
"""

import ctypes
import gc
import math
import platform
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from anyio import CancelScope, CapacityLimiter, from_thread, move_on_after, to_thread
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from halfbyte.simulator.errors import BusyError, InputError
from halfbyte.simulator.pacing import on_checkpoint

from .client import Client

QUICK_THREADS = 2
MAX_QUICK = 128
MAX_HEAVY = 8  # They all run at once, so that none waits for a longer one. Each adds to the peak memory.
MAX_LONG_JOBS = 2
MAX_UNREAD_S = 60
QUICK_CPU_S = 0.1  # A few default runs.
MAX_QUICK_CPU_S = 0.5  # For a request that finds no room among the heavy ones.
# However much quick work there is, heavy work goes on for the first part of every round.
ROUND_S, HEAVY_TURN_S = 0.15, 0.025
M_ARENA_MAX = -8  # From malloc.h.

Answer = TypeVar("Answer")


class Stopped(Exception):
    """Carries a refusal out of the simulator, which would catch it and go on."""

    def __init__(self, refusal: InputError) -> None:
        self.refusal = refusal


class Lane:
    """A bounded number of requests. Only the event loop changes it."""

    def __init__(self, work: str, places: int) -> None:
        self.work, self.places = work, places
        self.tickets: set[Ticket] = set()
        self.is_empty = threading.Event()
        self.is_empty.set()

    def enter(self, ticket: "Ticket") -> None:
        if ticket not in self.tickets and len(self.tickets) >= self.places:
            raise BusyError(f"The server has {self.places} {self.work} in hand. Try again in a few seconds.")
        self.tickets.add(ticket)
        self.is_empty.clear()

    def leave(self, ticket: "Ticket") -> None:
        self.tickets.discard(ticket)
        if not self.tickets:
            self.is_empty.set()


class Capacity:
    """Middleware that hands each request a ticket."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.quick = Lane("requests", MAX_QUICK)
        self.heavy = Lane("heavy requests", MAX_HEAVY)
        self.jobs = Lane("searches, plans, maps or fits", MAX_LONG_JOBS)
        self.quick_turns = CapacityLimiter(QUICK_THREADS)
        self.threads = CapacityLimiter(math.inf)  # The lanes bound them.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            _shorten_gil_waits()
            _share_freed_memory()
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        client = Client(receive)
        scope["ticket"] = ticket = Ticket(self, client)

        async def send_while_read(message: Message) -> None:
            """A client that sleeps, or pipes into a pager, would hold its slot for ever."""
            with move_on_after(MAX_UNREAD_S) as waiting:
                await send(message)
            if waiting.cancelled_caught:
                answering.cancel()

        try:
            with CancelScope() as answering:
                await self.app(scope, client.receive, send_while_read)
        finally:  # Here, and not in the route, since a stream that never started runs no cleanup of its own.
            client.close()
            self.heavy.leave(ticket)
            self.jobs.leave(ticket)


def _shorten_gil_waits() -> None:
    """The event loop waits for the GIL after each system call, and a garbage collection holds it throughout."""
    sys.setswitchinterval(0.0005)  # The default is 5 ms.
    gc.freeze()  # numba's objects alone take a tenth of a second to go through.
    gc.set_threshold(10_000)  # At the default, one large body sets off many full collections.


def _share_freed_memory() -> None:
    """glibc gives each thread a heap of its own, which stays as large as the largest run that it has seen."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


class Ticket:
    """One request's share. Its work may come in several pieces, one after another, and their time adds up."""

    def __init__(self, capacity: Capacity, client: Client) -> None:
        self.capacity, self.client = capacity, client
        self.is_heavy = self._has_quick_turn = False
        self._cpu_s = 0.0
        self._read_at_s = 0.0  # On the CPU clock of the piece's thread.

    def take_job_slot(self) -> None:
        self.capacity.jobs.enter(self)
        self.is_heavy = True

    async def run(self, work: Callable[[], Answer]) -> Answer:
        try:
            if not self.is_heavy:
                self.capacity.quick.enter(self)
                await self.capacity.quick_turns.acquire_on_behalf_of(self)
                self._has_quick_turn = True
            return await to_thread.run_sync(self._work, work, limiter=self.capacity.threads)
        except Stopped as stopped:
            raise stopped.refusal from None
        finally:
            self._leave_quick_lane()

    def _work(self, work: Callable[[], Answer]) -> Answer:
        on_checkpoint.set(self._checkpoint)  # In a copy of the context, which ends with this call.
        self._read_at_s = time.thread_time()
        self._checkpoint()
        answer = work()
        self._count_time()
        return answer

    def _checkpoint(self) -> None:
        if self.is_heavy:
            if (into_round_s := time.monotonic() % ROUND_S) > HEAVY_TURN_S:
                self.capacity.quick.is_empty.wait(ROUND_S - into_round_s)
        elif self._count_time() >= QUICK_CPU_S:
            from_thread.run_sync(self._turn_heavy)
        if self.client.has_left:
            raise Stopped(InputError("The connection closed before the answer was ready. Ask again."))

    def _count_time(self) -> float:
        before_s, self._read_at_s = self._read_at_s, time.thread_time()
        self._cpu_s += self._read_at_s - before_s
        return self._cpu_s

    def _turn_heavy(self) -> None:
        try:
            self.capacity.heavy.enter(self)
        except BusyError as error:
            if self._cpu_s >= MAX_QUICK_CPU_S:
                raise Stopped(error) from None
        else:
            self.is_heavy = True
            self._leave_quick_lane()

    def _leave_quick_lane(self) -> None:
        self.capacity.quick.leave(self)
        if self._has_quick_turn:
            self._has_quick_turn = False
            self.capacity.quick_turns.release_on_behalf_of(self)
