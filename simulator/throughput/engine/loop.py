"""The event loop."""

from ...jit import compiled, entry_point
from .agenda import next_owner, schedule
from .batch import rollout_at
from .groups import open_gate
from .sampler import step_replica
from .state import CUT_OFF, FIRST_REPLICA, NEVER, OUT_OF_EVENTS, RUNNING, STALLED, TOOLS, TRAINER, State
from .tools import end_waits
from .trace import trace_stay
from .trainer import step_trainer


@entry_point
def run_events(state: State, most_events: int) -> int:
    """Go on for about so many events, and return the status: RUNNING if there are more."""
    run, watch = state.runs[0], state.watch
    if run.events == 0:
        open_gate(state)
        for owner in range(len(state.event_s)):
            is_replica = 0 <= owner - FIRST_REPLICA < state.rules.replicas
            schedule(state, owner, 0.0 if is_replica else NEVER)

    pause_at = run.events + most_events
    while run.status == RUNNING:
        if run.events >= pause_at:
            return RUNNING
        owner = next_owner(state)
        if state.event_s[owner] == NEVER:
            return STALLED
        if run.events > watch.spare_events + watch.events_per_step * (run.step + 1):
            return OUT_OF_EVENTS
        advance_clock(state, state.event_s[owner])
        if owner == TRAINER:
            step_trainer(state)
        elif owner == TOOLS:
            end_waits(state)
        else:
            step_replica(state, state.replicas[owner - FIRST_REPLICA])
    trace_unfinished(state)
    return run.status


@compiled
def advance_clock(state: State, time_s: float) -> None:
    run = state.runs[0]
    if run.in_flight:
        run.active_s += max(0.0, time_s - max(run.now_s, run.paused_until_s))
    run.now_s = time_s
    run.events += 1


@compiled
def trace_unfinished(state: State) -> None:
    for index in range(state.rules.replicas):
        for position in range(state.replicas[index].running):
            trace_stay(state, rollout_at(state, state.batches[index][position].item), CUT_OFF)
