"""A sampler replica's scheduler. It runs between two iterations, but only where the batch can change."""

from ...jit import compiled
from .agenda import schedule
from .batch import join, leave, rollout_at
from .groups import collect, start_group
from .kv_cache import cache, evict, has_room, iterations_with_room, preempt_youngest, prefill_s
from .ledger import book_replica
from .segment import finish_segment, segment_end_s
from .state import FIRST_REPLICA, NEVER, NONE, OUT_OF_SLOTS, RECOMPUTE, RUNNING, Replica, Rollout, State
from .tools import park, take_returned
from .trainer import notify_trainer


@compiled
def step_replica(state: State, replica: Replica) -> None:
    run = state.runs[0]
    book_replica(state, replica)
    finish_segment(state, replica)
    end_turns(state, replica)
    next_s = run.paused_until_s
    replica.paused = run.now_s < run.paused_until_s
    if not replica.paused:
        setup_s = adopt_weights(state, replica)
        readmit_and_preempt(state, replica)
        setup_s += fill_batch(state, replica)
        replica.crowded_out = replica.load - replica.cached + unstarted_share(state, replica)
        next_s = begin_segment(state, replica, setup_s)
    schedule(state, FIRST_REPLICA + replica.index, next_s)


@compiled
def end_turns(state: State, replica: Replica) -> None:
    while replica.running and state.batches[replica.index][0].key <= replica.iterations:
        rollout = leave(state, replica, 0)
        if rollout.tokens < rollout.length_tokens:
            park(state, rollout)
        else:
            finish_rollout(state, replica, rollout)


@compiled
def finish_rollout(state: State, replica: Replica, rollout: Rollout) -> None:
    run = state.runs[0]
    evict(state, replica, rollout)
    replica.load -= 1
    run.in_flight -= 1
    if run.in_flight == 0:
        run.drained_s = run.now_s
    rollout.length_tokens = 0
    if collect(state, rollout):
        notify_trainer(state)


@compiled
def adopt_weights(state: State, replica: Replica) -> float:
    """Return the time spent on rebuilding the cache."""
    run = state.runs[0]
    rebuilds = replica.version != run.version and state.rules.sync_mode == RECOMPUTE and replica.cached > 0
    replica.version = run.version
    if not rebuilds:
        return 0.0
    rebuild_s = prefill_s(state, replica.cached_tokens, replica.cached)
    replica.rebuilt_s = max(run.now_s, replica.decode_start_s) + rebuild_s
    return rebuild_s


@compiled
def readmit_and_preempt(state: State, replica: Replica) -> None:
    """Let rollouts back in after their waits, and leave room for one more token each."""
    rules = state.rules
    while True:
        if replica.first_returned != NONE and replica.running < rules.max_concurrent:
            join(state, replica, take_returned(state, replica))
        elif replica.cached_tokens + replica.running > rules.kv_capacity_tokens:
            preempt_youngest(state, replica)
        else:
            return


@compiled
def fill_batch(state: State, replica: Replica) -> float:
    """Take in preempted rollouts, then new ones, and return the time spent on prefill."""
    prompt_tokens = state.rules.prompt_tokens
    setup_s = 0.0
    while state.runs[0].status == RUNNING:
        if replica.first_preempted != NONE:
            rollout = rollout_at(state, replica.first_preempted)
            if not has_room(state, replica, prompt_tokens + rollout.tokens):
                break
            replica.first_preempted = rollout.next
        elif is_under_fair_share(state, replica) and has_room(state, replica, prompt_tokens):
            rollout = start_rollout(state, replica)
        else:
            break
        setup_s += cache(state, replica, rollout)
        join(state, replica, rollout)
    return setup_s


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
    rollout.turn = rollout.tokens = rollout.version_sum = 0
    return rollout


@compiled
def begin_segment(state: State, replica: Replica, setup_s: float) -> float:
    """Decode until a turn ends or the cache is full, and return that time."""
    # A cache that is rebuilt while all its rollouts wait delays the next segment instead.
    replica.decode_start_s = max(state.runs[0].now_s, replica.decode_start_s) + setup_s
    if replica.running == 0:
        return NEVER
    until_turn_ends = int(state.batches[replica.index][0].key) - replica.iterations
    replica.segment_iterations = iterations_with_room(state, replica, until_turn_ends)
    return segment_end_s(state, replica)
