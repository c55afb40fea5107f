"""A sampler replica's scheduler. It runs between two iterations, but only where the batch can change."""

from ...jit import compiled
from .agenda import schedule
from .batch import context_tokens, join, leave, rollout_at
from .groups import start_group
from .kv_cache import (
    cache,
    evict_while_full,
    has_room,
    is_full,
    iterations_with_room,
    preempt_youngest,
    shared_tokens,
    whole_prefill_s,
)
from .ledger import book_replica
from .segment import finish_segment, segment_end_s
from .state import FIRST_REPLICA, NEVER, NONE, OUT_OF_SLOTS, RECOMPUTE, RUNNING, Replica, Rollout, State
from .tools import finish_rollout, park, readmit


@compiled
def step_replica(state: State, replica: Replica) -> None:
    run = state.runs[0]
    book_replica(state, replica)
    finish_segment(state, replica)
    end_turns(state, replica)
    next_s = run.paused_until_s
    replica.paused = run.now_s < run.paused_until_s
    if not replica.paused:
        # A cache that is rebuilt while all its rollouts wait delays the next segment instead.
        replica.decode_start_s = max(run.now_s, replica.decode_start_s)
        adopt_weights(state, replica)
        tool_output_s = readmit_and_preempt(state, replica)
        resume_queued(state, replica)
        replica.decode_start_s += tool_output_s + start_rollouts(state, replica)
        evict_while_full(state, replica)
        replica.unstarted = unstarted_share(state, replica)
        next_s = begin_segment(state, replica)
    schedule(state, FIRST_REPLICA + replica.index, next_s)


@compiled
def end_turns(state: State, replica: Replica) -> None:
    while replica.running and state.batches[replica.index][0].key <= replica.iterations:
        rollout = leave(state, replica, 0)
        if rollout.tokens < rollout.length_tokens and state.runs[0].now_s < rollout.deadline_s:
            park(state, replica, rollout)
        else:
            finish_rollout(state, replica, rollout)


@compiled
def adopt_weights(state: State, replica: Replica) -> None:
    version = state.runs[0].version
    if replica.version != version and state.rules.sync_mode == RECOMPUTE and replica.cached:
        mean_context = replica.cached_tokens / replica.cached + shared_tokens(state)
        replica.decode_start_s += replica.cached * whole_prefill_s(state, mean_context)
        replica.rebuilt_s = replica.decode_start_s
    replica.version = version


@compiled
def readmit_and_preempt(state: State, replica: Replica) -> float:
    """Let rollouts back in after their waits, leave room for one more token each, and return the prefill time."""
    setup_s = 0.0
    while True:
        if replica.first_returned != NONE and replica.running < state.rules.max_concurrent:
            setup_s += readmit(state, replica)
            continue
        evict_while_full(state, replica)
        if not is_full(state, replica):
            return setup_s
        preempt_youngest(state, replica)


@compiled
def resume_queued(state: State, replica: Replica) -> None:
    while replica.queued:
        rollout = rollout_at(state, replica.first_queued)
        if not has_room(state, replica, context_tokens(state, rollout), True):
            return
        replica.first_queued = rollout.next
        replica.queued -= 1
        replica.decode_start_s += cache(state, replica, rollout)
        replica.refilled_s = replica.decode_start_s
        join(state, replica, rollout)


@compiled
def start_rollouts(state: State, replica: Replica) -> float:
    """Return the time spent on their prompts."""
    setup_s = 0.0
    while state.runs[0].status == RUNNING and may_start(state, replica):
        rollout = start_rollout(state, replica)
        setup_s += cache(state, replica, rollout)
        join(state, replica, rollout)
    return setup_s


@compiled
def may_start(state: State, replica: Replica) -> bool:
    """Up to `max_concurrent` open rollouts, a new one may evict others. More start only while all fit."""
    may_evict = replica.load < state.rules.max_concurrent
    return (
        replica.queued == 0
        and replica.load < replica.sandboxes
        and is_under_fair_share(state, replica)
        and (may_evict or replica.cached == replica.load)
        and has_room(state, replica, state.rules.prompt_tokens, may_evict)
    )


@compiled
def is_under_fair_share(state: State, replica: Replica) -> bool:
    """Without this, the first replica to look would take all that the gate lets through."""
    run = state.runs[0]
    startable = run.start_limit - run.started
    return startable > 0 and replica.load * state.rules.replicas < run.in_flight + startable


@compiled
def unstarted_share(state: State, replica: Replica) -> int:
    """How many more rollouts its fair share would let it start."""
    if not is_under_fair_share(state, replica):
        return 0
    run, replicas = state.runs[0], state.rules.replicas
    return (run.in_flight + run.start_limit - run.started + replicas - 1) // replicas - replica.load


@compiled
def start_rollout(state: State, replica: Replica) -> Rollout:
    rules, run, workload = state.rules, state.runs[0], state.workload
    number = run.started
    if number == run.started_groups * rules.group_size:
        start_group(state)
    run.started += 1
    run.in_flight += 1
    run.events += 1
    replica.load += 1
    replica.filled = replica.load

    rollout = rollout_at(state, number)
    if rollout.length_tokens:
        run.status = OUT_OF_SLOTS
    relative = workload.relative_lengths[run.next_draw]
    run.next_draw = run.next_draw + 1 if run.next_draw + 1 < len(workload.relative_lengths) else 0
    tokens = min(workload.median_tokens[replica.version] * relative, rules.horizon_tokens)
    rollout.length_tokens = max(1, int(tokens + 0.5))
    rollout.number, rollout.group = number, run.started_groups - 1
    rollout.replica, rollout.first_version = replica.index, replica.version
    rollout.turn = rollout.tokens = rollout.version_sum = rollout.tool_tokens = rollout.evictions = 0
    rollout.evicted, rollout.deadline_s = False, run.now_s + rules.timeout_s
    return rollout


@compiled
def begin_segment(state: State, replica: Replica) -> float:
    """Decode until a turn ends or the cache is full, and return that time."""
    if replica.running == 0:
        return NEVER
    until_turn_ends = int(state.batches[replica.index][0].key) - replica.iterations
    replica.segment_iterations = iterations_with_room(state, replica, until_turn_ends)
    return segment_end_s(state, replica)
