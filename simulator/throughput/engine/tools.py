"""What follows a turn: a wait for a tool, on the same replica, or the rollout's end."""

from ...jit import compiled
from . import heap
from .agenda import schedule
from .batch import context_tokens, join, rollout_at
from .groups import collect
from .kv_cache import enqueue, free, mark_idle, prefill_s, unmark_idle
from .ledger import book_replica
from .segment import interrupt
from .state import NEVER, NONE, TIMED_OUT, TOOLS, Replica, Rollout, State
from .trace import trace_stay
from .trainer import notify_trainer


@compiled
def park(state: State, replica: Replica, rollout: Rollout) -> None:
    run, waits_s = state.runs[0], state.workload.waits_s
    draw = (rollout.number * (state.rules.turns - 1) + rollout.turn) % len(waits_s)
    rollout.turn += 1
    mark_idle(state, replica, rollout)
    heap.push(state.parked, run.parked, min(run.now_s + waits_s[draw], rollout.deadline_s), rollout.number)
    run.parked += 1
    schedule(state, TOOLS, state.parked[0].key)


@compiled
def end_waits(state: State) -> None:
    run = state.runs[0]
    while run.parked and state.parked[0].key <= run.now_s:
        rollout = rollout_at(state, heap.remove(state.parked, run.parked, 0))
        run.parked -= 1
        replica = state.replicas[rollout.replica]
        if run.now_s < rollout.deadline_s:
            add_returned(state, replica, rollout)
        else:
            abandon_wait(state, replica, rollout)
        interrupt(state, replica)
    schedule(state, TOOLS, state.parked[0].key if run.parked else NEVER)


@compiled
def add_returned(state: State, replica: Replica, rollout: Rollout) -> None:
    rollout.next = NONE
    if replica.first_returned == NONE:
        replica.first_returned = rollout.number
    else:
        rollout_at(state, replica.last_returned).next = rollout.number
    replica.last_returned = rollout.number


@compiled
def abandon_wait(state: State, replica: Replica, rollout: Rollout) -> None:
    book_replica(state, replica)
    if not rollout.evicted:
        unmark_idle(state, replica, rollout)
    rollout.joined_s = state.runs[0].now_s
    trace_stay(state, rollout, TIMED_OUT)
    finish_rollout(state, replica, rollout)


@compiled
def readmit(state: State, replica: Replica) -> float:
    """Take back the first rollout that has its tool's output, and return the time spent on prefilling that."""
    rollout, tool_tokens = rollout_at(state, replica.first_returned), state.rules.tool_tokens
    replica.first_returned = rollout.next
    known_tokens = context_tokens(state, rollout)
    rollout.tool_tokens += tool_tokens
    if rollout.evicted:
        enqueue(state, replica, rollout)
        return 0.0
    unmark_idle(state, replica, rollout)
    replica.cached_tokens += tool_tokens
    join(state, replica, rollout)
    return prefill_s(state, known_tokens, tool_tokens)


@compiled
def finish_rollout(state: State, replica: Replica, rollout: Rollout) -> None:
    run = state.runs[0]
    if not rollout.evicted:
        free(state, replica, rollout)
    replica.load -= 1
    run.in_flight -= 1
    if run.in_flight == 0:
        run.drained_s = run.now_s
    if collect(state, rollout):
        notify_trainer(state)
    rollout.length_tokens = 0
