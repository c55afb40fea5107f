"""A replica's running batch: rollouts join it, and leave it to finish, to wait or to free memory."""

from ...jit import compiled
from . import heap
from .state import COMPLETED, PARKED, PREEMPTED, TIMED_OUT, Replica, Rollout, State
from .trace import trace_stay


@compiled
def rollout_at(state: State, number: int) -> Rollout:
    return state.rollouts[number & (len(state.rollouts) - 1)]


@compiled
def context_tokens(state: State, rollout: Rollout) -> int:
    """Of a rollout that is out of the batch."""
    return state.rules.prompt_tokens + rollout.tokens + rollout.tool_tokens


@compiled
def join(state: State, replica: Replica, rollout: Rollout) -> None:
    """Run the rollout until its turn ends. Turns share the length equally, and have a token at least."""
    turns = min(state.rules.turns, rollout.length_tokens)
    turn_end_tokens = rollout.length_tokens
    if rollout.turn + 1 < turns:
        turn_end_tokens = turn_end_tokens * (rollout.turn + 1) // turns
    replica.running_tokens += context_tokens(state, rollout)
    rollout.tokens -= replica.iterations
    rollout.version_sum -= replica.version_sum
    rollout.joined_s = state.runs[0].now_s
    last_iteration = float(turn_end_tokens - rollout.tokens)
    heap.push(state.batches[replica.index], replica.running, last_iteration, rollout.number)
    replica.running += 1


@compiled
def leave(state: State, replica: Replica, position: int) -> Rollout:
    turn_has_ended = state.batches[replica.index][position].key <= replica.iterations
    rollout = rollout_at(state, heap.remove(state.batches[replica.index], replica.running, position))
    replica.running -= 1
    rollout.tokens += replica.iterations
    rollout.version_sum += replica.version_sum
    replica.running_tokens -= context_tokens(state, rollout)
    ending = PREEMPTED
    if rollout.tokens == rollout.length_tokens:
        ending = COMPLETED
    elif turn_has_ended:
        ending = PARKED if state.runs[0].now_s < rollout.deadline_s else TIMED_OUT
    trace_stay(state, rollout, ending)
    return rollout
