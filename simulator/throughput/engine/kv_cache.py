"""A replica's finite KV cache. Rollouts between turns keep theirs until the batch needs the room."""

from ...jit import compiled
from .batch import context_tokens, leave, rollout_at
from .state import NONE, Replica, Rollout, State


@compiled
def shared_tokens(state: State) -> int:
    """The part of a rollout's prompt that is counted with the others that share it."""
    return state.rules.prompt_tokens - state.rules.own_prompt_tokens


@compiled
def has_room(state: State, replica: Replica, context: int, may_evict: bool) -> bool:
    """Headroom keeps a replica from taking in what it would have to preempt at once."""
    rules = state.rules
    held, held_tokens = replica.cached, replica.cached_tokens
    if may_evict:
        held, held_tokens = replica.running, replica.running_tokens - replica.running * shared_tokens(state)
    needed_tokens = held_tokens + context - shared_tokens(state) + (held + 1) * rules.headroom_tokens
    return replica.running < rules.max_concurrent and (needed_tokens <= rules.kv_capacity_tokens or held == 0)


@compiled
def iterations_with_room(state: State, replica: Replica, wanted: int) -> int:
    free_tokens = state.rules.kv_capacity_tokens - replica.cached_tokens
    # Dividing is slow enough to show in a profile, and is seldom needed.
    return wanted if wanted * replica.running <= free_tokens else free_tokens // replica.running


@compiled
def prefill_s(state: State, known_tokens: float, new_tokens: float) -> float:
    costs = state.costs
    return new_tokens * (
        costs.prefill_s_per_token + costs.prefill_s_per_pair * (known_tokens + new_tokens / 2)
    )


@compiled
def whole_prefill_s(state: State, context: float) -> float:
    """A rollout's part of its prompt, and all that follows it."""
    rules = state.rules
    prompt_s = (
        prefill_s(state, 0.0, rules.prompt_tokens) * rules.own_prompt_tokens / max(1, rules.prompt_tokens)
    )
    return prompt_s + prefill_s(state, rules.prompt_tokens, context - rules.prompt_tokens)


@compiled
def cache(state: State, replica: Replica, rollout: Rollout) -> float:
    """Prefill the rollout's context, and return the time that takes."""
    context = context_tokens(state, rollout)
    replica.cached += 1
    replica.cached_tokens += context - shared_tokens(state)
    rollout.evicted = False
    return whole_prefill_s(state, context)


@compiled
def free(state: State, replica: Replica, rollout: Rollout) -> None:
    replica.cached -= 1
    replica.cached_tokens -= context_tokens(state, rollout) - shared_tokens(state)


@compiled
def mark_idle(state: State, replica: Replica, rollout: Rollout) -> None:
    rollout.idle_before, rollout.idle_after = replica.last_idle, NONE
    if replica.last_idle == NONE:
        replica.first_idle = rollout.number
    else:
        rollout_at(state, replica.last_idle).idle_after = rollout.number
    replica.last_idle = rollout.number


@compiled
def unmark_idle(state: State, replica: Replica, rollout: Rollout) -> None:
    if rollout.idle_before == NONE:
        replica.first_idle = rollout.idle_after
    else:
        rollout_at(state, rollout.idle_before).idle_after = rollout.idle_after
    if rollout.idle_after == NONE:
        replica.last_idle = rollout.idle_before
    else:
        rollout_at(state, rollout.idle_after).idle_before = rollout.idle_before


@compiled
def is_full(state: State, replica: Replica) -> bool:
    """Whether it lacks room for one more token of each rollout in the batch."""
    return replica.cached_tokens + replica.running > state.rules.kv_capacity_tokens


@compiled
def evict_while_full(state: State, replica: Replica) -> None:
    """The cache that has been idle for longest goes first."""
    while replica.first_idle != NONE and is_full(state, replica):
        rollout = rollout_at(state, replica.first_idle)
        unmark_idle(state, replica, rollout)
        free(state, replica, rollout)
        rollout.evicted = True
        rollout.evictions += 1


@compiled
def preempt_youngest(state: State, replica: Replica) -> None:
    """It keeps its tokens, and goes to the front of the queue to be prefilled again."""
    batch = state.batches[replica.index]
    youngest = 0
    for position in range(replica.running):
        if batch[position].item > batch[youngest].item:
            youngest = position
    rollout = leave(state, replica, youngest)
    free(state, replica, rollout)
    if replica.queued == 0:
        replica.last_queued = rollout.number
    rollout.next, replica.first_queued = replica.first_queued, rollout.number
    replica.queued += 1
    state.runs[0].events += 1


@compiled
def enqueue(state: State, replica: Replica, rollout: Rollout) -> None:
    if replica.queued == 0:
        replica.first_queued = rollout.number
    else:
        rollout_at(state, replica.last_queued).next = rollout.number
    replica.last_queued = rollout.number
    replica.queued += 1
