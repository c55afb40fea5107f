"""Waits between turns. A waiting rollout leaves the batch, but keeps its replica and its KV cache."""

from ...jit import compiled
from . import heap
from .agenda import schedule
from .batch import rollout_at
from .segment import interrupt
from .state import NEVER, NONE, TOOLS, Replica, Rollout, State


@compiled
def park(state: State, rollout: Rollout) -> None:
    run, waits_s = state.runs[0], state.workload.waits_s
    draw = (rollout.number * (state.rules.turns - 1) + rollout.turn) % len(waits_s)
    rollout.turn += 1
    heap.push(state.parked, run.parked, run.now_s + waits_s[draw], rollout.number)
    run.parked += 1
    schedule(state, TOOLS, state.parked[0].key)


@compiled
def end_wait(state: State) -> None:
    run = state.runs[0]
    rollout = rollout_at(state, heap.remove(state.parked, run.parked, 0))
    run.parked -= 1
    schedule(state, TOOLS, state.parked[0].key if run.parked else NEVER)

    replica = state.replicas[rollout.replica]
    rollout.next = NONE
    if replica.first_returned == NONE:
        replica.first_returned = rollout.number
    else:
        rollout_at(state, replica.last_returned).next = rollout.number
    replica.last_returned = rollout.number
    interrupt(state, replica)


@compiled
def take_returned(state: State, replica: Replica) -> Rollout:
    rollout = rollout_at(state, replica.first_returned)
    replica.first_returned = rollout.next
    return rollout
