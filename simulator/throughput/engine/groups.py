"""A group's way from its start to the trainer, under each staleness rule."""

from ...jit import compiled
from . import heap
from .batch import context_tokens
from .state import (
    ADMIT,
    DROP,
    DROPPED,
    FILTERED,
    NOBODY,
    OUT_OF_SLOTS,
    OWN_BATCH,
    QUEUE,
    UNLIMITED,
    Group,
    Rollout,
    State,
)
from .trace import note_length, trace_fate


@compiled
def group_at(state: State, number: int) -> Group:
    return state.groups[number & (len(state.groups) - 1)]


@compiled
def open_gate(state: State) -> None:
    """Under `admit`, weights v may start the groups of the steps up to v + off_policy, and no more."""
    rules, run = state.rules, state.runs[0]
    run.start_limit = UNLIMITED
    if rules.staleness_rule == ADMIT:
        run.start_limit = groups_to_start(state, run.version + rules.off_policy + 1) * rules.group_size


@compiled
def groups_to_start(state: State, steps: int) -> int:
    """For the batches of so many steps, with those that will be filtered out."""
    return (steps * state.rules.batch_groups * state.rules.oversampling_permille + 999) // 1000


@compiled
def close_gate(state: State) -> None:
    """Start no new group, but let the current one become whole."""
    run = state.runs[0]
    run.start_limit = run.started_groups * state.rules.group_size


@compiled
def start_group(state: State) -> None:
    rules, run = state.rules, state.runs[0]
    number = run.started_groups
    run.started_groups += 1
    group = group_at(state, number)
    if group.in_use:
        run.status = OUT_OF_SLOTS
    group.in_use, group.traced = True, False
    # Dynamic sampling keeps evenly spaced groups.
    group.kept = (
        number + 1
    ) * 1000 // rules.oversampling_permille > number * 1000 // rules.oversampling_permille
    group.version = run.version
    group.unfinished = rules.group_size
    group.truncated = group.tokens = group.version_sum = group.first_version_sum = 0
    group.timed_out = group.tool_tokens = group.waits = group.evictions = 0
    group.attention_pairs = 0.0
    state.versions[run.version].unfinished += 1
    state.versions[run.version].unfinished_kept += group.kept


@compiled
def collect(state: State, rollout: Rollout) -> bool:
    """Add a finished rollout to its group, and tell whether that made it whole."""
    rules = state.rules
    group = group_at(state, rollout.group)
    note_length(state, rollout)
    group.tokens += rollout.tokens
    group.version_sum += rollout.version_sum
    group.first_version_sum += rollout.first_version
    group.truncated += rollout.tokens == rules.horizon_tokens
    group.timed_out += rollout.tokens < rollout.length_tokens
    group.tool_tokens += rollout.tool_tokens
    group.waits += rollout.turn
    group.evictions += rollout.evictions
    group.attention_pairs += context_tokens(state, rollout) ** 2 / 2
    group.unfinished -= 1
    if group.unfinished == 0:
        finish_group(state, group, rollout.group)
    return group.unfinished == 0


@compiled
def finish_group(state: State, group: Group, number: int) -> None:
    rules, run = state.rules, state.runs[0]
    state.versions[group.version].unfinished -= 1
    state.versions[group.version].unfinished_kept -= group.kept
    if not group.kept:
        run.filtered_tokens += group.tokens
        release(state, number, FILTERED)
        return
    # A queue serves by arrival. The other rules serve by start, which is by deadline.
    heap.push(state.ready, run.ready, run.now_s if rules.staleness_rule == QUEUE else 0.0, number)
    run.ready += 1
    if rules.staleness_rule == QUEUE and run.ready > rules.off_policy * rules.batch_groups:
        run.dropped_tokens += take_oldest(state, DROPPED).tokens


@compiled
def take_oldest(state: State, fate: int) -> Group:
    run = state.runs[0]
    number = heap.remove(state.ready, run.ready, 0)
    run.ready -= 1
    return release(state, number, fate)


@compiled
def release(state: State, number: int, fate: int) -> Group:
    group = group_at(state, number)
    group.in_use = False
    trace_fate(state, group, number, fate)
    return group


@compiled
def drop_expired(state: State) -> None:
    rules, run = state.rules, state.runs[0]
    if rules.staleness_rule == DROP:
        while run.ready and group_at(state, state.ready[0].item).version < run.step - rules.off_policy:
            run.dropped_tokens += take_oldest(state, DROPPED).tokens


@compiled
def must_wait_for_stragglers(state: State) -> bool:
    """Under `admit`: would a step now leave more unfinished groups than the steps before their deadline hold?"""
    rules, run = state.rules, state.runs[0]
    if rules.staleness_rule != ADMIT or rules.waits_for == NOBODY:
        return False
    if rules.waits_for == OWN_BATCH:
        for number in range(
            groups_to_start(state, run.step + 1) - 1, groups_to_start(state, run.step) - 1, -1
        ):
            if group_at(state, number).unfinished:
                return True
        return False
    oldest = run.step - rules.off_policy
    # Nobody knows that a group will be filtered out until it has finished.
    if oldest >= 0 and state.versions[oldest].unfinished:
        return True
    unfinished = 0
    for version in range(max(oldest, 0), run.version + 1):
        unfinished += state.versions[version].unfinished_kept
        if unfinished > (version - oldest) * rules.batch_groups:
            return True
    return False
