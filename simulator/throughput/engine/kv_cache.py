"""A replica's finite KV cache."""

from ...jit import compiled
from .batch import context_tokens, leave
from .state import Replica, Rollout, State


@compiled
def has_room(state: State, replica: Replica, tokens: int) -> bool:
    """Headroom keeps a replica from taking in what it would have to preempt at once."""
    rules = state.rules
    needed_tokens = replica.cached_tokens + tokens + (replica.cached + 1) * rules.headroom_tokens
    return replica.running < rules.max_concurrent and (
        needed_tokens <= rules.kv_capacity_tokens or replica.cached == 0
    )


@compiled
def iterations_with_room(state: State, replica: Replica, wanted: int) -> int:
    free_tokens = state.rules.kv_capacity_tokens - replica.cached_tokens
    # Dividing is slow enough to show in a profile, and is seldom needed.
    return wanted if wanted * replica.running <= free_tokens else free_tokens // replica.running


@compiled
def prefill_s(state: State, tokens: int, sequences: int) -> float:
    """For `tokens` in all, shared equally by the sequences."""
    costs = state.costs
    return tokens * (costs.prefill_s_per_token + costs.prefill_s_per_pair * tokens / (2 * sequences))


@compiled
def cache(state: State, replica: Replica, rollout: Rollout) -> float:
    """Prefill the rollout's context, and return the time that takes."""
    tokens = context_tokens(state, rollout)
    replica.cached += 1
    replica.cached_tokens += tokens
    return prefill_s(state, tokens, 1)


@compiled
def evict(state: State, replica: Replica, rollout: Rollout) -> None:
    replica.cached -= 1
    replica.cached_tokens -= context_tokens(state, rollout)


@compiled
def preempt_youngest(state: State, replica: Replica) -> None:
    """It keeps its tokens, and is prefilled again when there is room."""
    batch = state.batches[replica.index]
    youngest = 0
    for position in range(replica.running):
        if batch[position].item > batch[youngest].item:
            youngest = position
    rollout = leave(state, replica, youngest)
    evict(state, replica, rollout)
    rollout.next = replica.first_preempted
    replica.first_preempted = rollout.number
    state.runs[0].events += 1
