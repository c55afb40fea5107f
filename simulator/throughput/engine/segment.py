"""Time within a decode segment. The batch is fixed and each context grows by one token an iteration,
so iteration j takes first_s + j * growth_s, and both the sum and its inverse have a closed form."""

import math

from ...jit import compiled
from .agenda import schedule
from .state import FIRST_REPLICA, Replica, State


@compiled
def iteration_times_s(state: State, replica: Replica) -> tuple[float, float]:
    per_pair_s = state.costs.decode_s_per_pair
    first_s = state.costs.decode_s[replica.running] + per_pair_s * replica.running_tokens
    return first_s, per_pair_s * replica.running


@compiled
def segment_end_s(state: State, replica: Replica) -> float:
    first_s, growth_s = iteration_times_s(state, replica)
    iterations = replica.segment_iterations
    return replica.decode_start_s + iterations * (first_s + growth_s * (iterations - 1) / 2)


@compiled
def interrupt(state: State, replica: Replica) -> float:
    """Make the replica look up when its current iteration ends, and return that time."""
    now_s = end_s = state.runs[0].now_s
    if replica.segment_iterations:
        first_s, growth_s = iteration_times_s(state, replica)
        elapsed_s = max(0.0, now_s - replica.decode_start_s)
        # The root of the quadratic, in the form that stays accurate as growth_s goes to 0.
        linear_s = first_s - growth_s / 2
        iterations = 2 * elapsed_s / (linear_s + math.sqrt(linear_s**2 + 2 * growth_s * elapsed_s))
        replica.segment_iterations = min(replica.segment_iterations, max(1, math.ceil(iterations - 1e-6)))
        end_s = max(now_s, segment_end_s(state, replica))
    schedule(state, FIRST_REPLICA + replica.index, end_s)
    return end_s


@compiled
def finish_segment(state: State, replica: Replica) -> None:
    run, iterations = state.runs[0], replica.segment_iterations
    if iterations:
        tokens = iterations * replica.running
        replica.iterations += iterations
        replica.version_sum += iterations * replica.version
        replica.running_tokens += tokens
        replica.cached_tokens += tokens
        replica.peak_cached_tokens = max(replica.peak_cached_tokens, replica.cached_tokens)
        replica.segment_iterations = 0
        run.generated_tokens += tokens
