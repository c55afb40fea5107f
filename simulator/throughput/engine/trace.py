"""What the engine writes down about single rollouts, for the timeline and for the lengths that are dropped."""

from ...jit import compiled
from .state import ADMIT, FILTERED, TIMED_OUT, Group, Rollout, State


@compiled
def trace_stay(state: State, rollout: Rollout, ending: int) -> None:
    run, watch = state.runs[0], state.watch
    is_watched = watch.trace_from_step <= run.steps_closed < watch.trace_to_step
    if is_watched and run.spans < len(state.spans) and rollout.number % watch.trace_stride == 0:
        span = state.spans[run.spans]
        span.rollout, span.replica = rollout.number, rollout.replica
        span.start_s, span.end_s, span.ending = rollout.joined_s, run.now_s, ending
        span.length_tokens = rollout.tokens if ending == TIMED_OUT else rollout.length_tokens
        span.first_version, span.evictions = rollout.first_version, rollout.evictions
        run.spans += 1
        state.groups[rollout.group & (len(state.groups) - 1)].traced = True


@compiled
def note_length(state: State, rollout: Rollout) -> None:
    state.lengths[rollout.number & (len(state.lengths) - 1)] = rollout.tokens


@compiled
def trace_fate(state: State, group: Group, number: int, fate: int) -> None:
    rules, run, watch = state.rules, state.runs[0], state.watch
    if group.traced:
        entry = state.fates[run.fates]
        entry.group, entry.fate, entry.step = number, fate, run.step
        run.fates += 1
    is_steady = watch.tally_from_step <= run.steps_closed < watch.tally_to_step
    if is_steady and rules.staleness_rule != ADMIT and fate != FILTERED:
        last_bin = state.length_counts.shape[1] - 1
        for member in range(number * rules.group_size, (number + 1) * rules.group_size):
            tokens = state.lengths[member & (len(state.lengths) - 1)]
            state.length_counts[fate, min(last_bin, (tokens - 1) // watch.bin_tokens)] += 1
