"""Where each side's time goes. The ledger only watches: it has no effect on the schedule.

A replica's batch slots are the rollouts that it held when it last took in new ones, or would hold if its cache and
sandboxes allowed, up to `max_concurrent`. Each of its seconds is shared equally among them, and an empty slot's share
goes to what emptied it. While the trainer waits for a batch, its seconds are shared out like the replicas'.
"""

from ...jit import compiled
from .state import (
    CAUSES,
    KV_CACHE,
    SAMPLING,
    SANDBOXES,
    SCORING,
    STALENESS_LIMIT,
    STRAGGLERS,
    TOOL_WAITS,
    TRAINING,
    WEIGHT_SYNC,
    Replica,
    State,
)


@compiled
def book_replica(state: State, replica: Replica) -> None:
    """Enter the time since the last entry. Call it before anything about the replica changes."""
    run = state.runs[0]
    busy = int(replica.segment_iterations > 0)
    open_s = state.ledger.open_s
    from_s, replica.booked_s = replica.booked_s, run.now_s
    for cause, until_s in (WEIGHT_SYNC, replica.rebuilt_s), (KV_CACHE, replica.refilled_s):
        if until_s > from_s:
            open_s[busy, cause] += min(until_s, run.now_s) - from_s
            from_s = min(until_s, run.now_s)
    if replica.paused:
        open_s[busy, cause_of_pause(state)] += run.now_s - from_s
        return

    slots = min(state.rules.max_concurrent, max(1, replica.filled, replica.load + replica.unstarted))
    slot_s = (run.now_s - from_s) / slots
    locked_out = replica.unstarted if replica.load >= replica.sandboxes else 0
    for cause, rollouts in (
        (SAMPLING, replica.running),
        (KV_CACHE, replica.queued + replica.unstarted - locked_out),
        (TOOL_WAITS, replica.load - replica.running - replica.queued),
        (SANDBOXES, locked_out),
    ):
        open_s[busy, cause] += slot_s * min(rollouts, slots)
        slots -= min(rollouts, slots)
    open_s[busy, cause_of_vacancy(state)] += slot_s * slots


@compiled
def cause_of_pause(state: State) -> int:
    """A replica that is paused while the trainer has no work is unpacking weights, or handing over its GPUs."""
    activity = state.runs[0].activity
    if activity == SCORING or (state.rules.colocated and activity not in (SAMPLING, STALENESS_LIMIT)):
        return activity
    return WEIGHT_SYNC


@compiled
def cause_of_vacancy(state: State) -> int:
    """A slot is vacant when its rollout has finished, and no other may start until the next weight sync."""
    activity = state.runs[0].activity
    if activity in (SAMPLING, STALENESS_LIMIT):
        return STRAGGLERS
    return STALENESS_LIMIT if activity == TRAINING else activity


@compiled
def turn_to(state: State, activity: int) -> None:
    """Note what the trainer does, or waits for, from now on."""
    run = state.runs[0]
    if activity != run.activity:
        book_both_sides(state)
        run.activity = activity


@compiled
def book_both_sides(state: State) -> None:
    """Bring the open step's entries up to now."""
    run, ledger, replicas = state.runs[0], state.ledger, state.rules.replicas
    for index in range(replicas):
        book_replica(state, state.replicas[index])
    if run.activity != SAMPLING:
        ledger.trainer_s[run.steps_closed, run.activity] += run.now_s - run.booked_s
    run.booked_s = run.now_s
    for busy in range(2):
        for cause in range(len(CAUSES)):
            mean_s = ledger.open_s[busy, cause] / replicas
            ledger.open_s[busy, cause] = 0.0
            ledger.sampler_s[run.steps_closed, busy, cause] += mean_s
            if run.activity == SAMPLING:
                ledger.trainer_s[run.steps_closed, cause] += mean_s
