"""The trainer: take a batch, train on it, and sync the weights when that is due."""

from ...jit import compiled
from .agenda import schedule
from .groups import close_gate, drop_expired, must_wait_for_stragglers, open_gate, take_oldest
from .ledger import book_both_sides, turn_to
from .segment import interrupt
from .state import (
    DRAIN,
    FINISHED,
    NEVER,
    OVERHEAD,
    SAMPLING,
    SCORING,
    STALENESS_LIMIT,
    TRAINED,
    TRAINER,
    TRAINING,
    WEIGHT_SYNC,
    State,
    Step,
)


@compiled
def notify_trainer(state: State) -> None:
    """A group has finished, which may be what the trainer is waiting for."""
    run = state.runs[0]
    if run.now_s >= run.trainer_free_s and (run.sync_due or run.ready >= state.rules.batch_groups):
        schedule(state, TRAINER, run.now_s)


@compiled
def step_trainer(state: State) -> None:
    run = state.runs[0]
    is_working = run.now_s < run.trainer_free_s
    if not is_working:
        if not run.sync_due and run.steps_closed < run.step:
            close_step(state, state.steps[run.steps_closed])
        if run.steps_closed == state.rules.steps:
            run.status = FINISHED
            return
        is_working = try_sync(state) if run.sync_due else try_train(state)
    activity, until_s = present_work(state) if is_working else (present_wait(state), NEVER)
    turn_to(state, activity)
    schedule(state, TRAINER, until_s)


@compiled
def present_work(state: State) -> tuple[int, float]:
    """The part of its step that the trainer is in, and when that ends."""
    run = state.runs[0]
    step = state.steps[run.step - 1]
    if run.now_s < step.scoring_start_s:  # Colocated samplers have yet to stop.
        return SAMPLING, step.scoring_start_s
    if run.now_s < step.train_start_s:
        return SCORING, step.train_start_s
    if run.now_s < step.train_end_s:
        return TRAINING, step.train_end_s
    if run.now_s < step.overhead_end_s:
        return OVERHEAD, step.overhead_end_s
    return WEIGHT_SYNC, run.trainer_free_s


@compiled
def present_wait(state: State) -> int:
    run = state.runs[0]
    if run.sync_due:  # For the samplers to drain.
        return WEIGHT_SYNC
    return STALENESS_LIMIT if run.ready >= state.rules.batch_groups else SAMPLING


@compiled
def try_train(state: State) -> bool:
    rules, run = state.rules, state.runs[0]
    drop_expired(state)
    if run.ready < rules.batch_groups or must_wait_for_stragglers(state):
        return False

    step = state.steps[run.step]
    train_s = take_batch(state, step)
    step.scoring_start_s = run.now_s
    if rules.colocated:
        step.scoring_start_s = halt_samplers(state)
    elif rules.reward_s:  # Nothing overlaps it.
        run.paused_until_s = halt_samplers(state) + rules.reward_s
    step.train_start_s = step.scoring_start_s + rules.reward_s
    step.train_end_s = step.train_start_s + train_s
    step.overhead_end_s = step.train_end_s + state.costs.overhead_s
    run.step += 1
    run.sync_due = run.step % rules.sync_interval == 0
    run.trainer_free_s = step.overhead_end_s + (state.costs.pack_s if run.sync_due else 0.0)
    if rules.colocated:
        run.paused_until_s = run.trainer_free_s
    return True


@compiled
def take_batch(state: State, step: Step) -> float:
    """Record the batch and its staleness, and return the time to train on it."""
    rules, costs, version = state.rules, state.costs, state.runs[0].step
    tokens, pairs = rules.batch_groups * rules.group_size * rules.prompt_tokens, 0.0
    for _ in range(rules.batch_groups):
        group = take_oldest(state, TRAINED)
        step.tokens += group.tokens
        step.truncated += group.truncated
        step.timed_out += group.timed_out
        step.waits += group.waits
        step.evictions += group.evictions
        step.staleness_sum += version * group.tokens - group.version_sum
        step.age_sum += version * rules.group_size - group.first_version_sum
        step.max_staleness = max(step.max_staleness, version - group.version)
        tokens += group.tokens + group.tool_tokens
        pairs += group.attention_pairs
    return costs.train_fixed_s + costs.train_s_per_token * tokens + costs.train_s_per_pair * pairs


@compiled
def try_sync(state: State) -> bool:
    run, costs = state.runs[0], state.costs
    if state.rules.sync_mode == DRAIN:
        close_gate(state)
        if run.in_flight or run.started < run.start_limit:
            return False

    step = state.steps[run.step - 1]
    step.sync_start_s = halt_samplers(state)
    run.trainer_free_s = step.sync_start_s + costs.transfer_s
    step.sync_end_s = run.paused_until_s = run.trainer_free_s + costs.unpack_s
    step.samplers_idle_from_s = step.sync_start_s if run.in_flight else run.drained_s
    run.sync_due = False
    run.version = run.step
    open_gate(state)
    return True


@compiled
def halt_samplers(state: State) -> float:
    """Return the time by which every replica has ended its iteration. The caller says when they go on."""
    run = state.runs[0]
    halted_s = max(run.now_s, run.paused_until_s)
    for index in range(state.rules.replicas):
        halted_s = max(halted_s, interrupt(state, state.replicas[index]))
    return halted_s


@compiled
def close_step(state: State, step: Step) -> None:
    run = state.runs[0]
    book_both_sides(state)
    step.end_s = run.now_s
    step.total_generated_tokens = run.generated_tokens
    step.total_active_s = run.active_s
    step.total_filtered_tokens = run.filtered_tokens
    step.total_dropped_tokens = run.dropped_tokens
    for index in range(state.rules.replicas):
        replica = state.replicas[index]
        step.total_iterations += replica.iterations
        step.peak_cached_tokens = max(step.peak_cached_tokens, replica.peak_cached_tokens)
        replica.peak_cached_tokens = replica.cached_tokens
    run.steps_closed += 1
