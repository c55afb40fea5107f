"""Scoring one batch: all passes walk through the model together, and each comparison is tallied."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypedDict

import torch
from torch import Tensor

from .checkpoint import Checkpoint
from .harness import START, Harness, State, hidden_states
from .plan import Comparison, plan_passes
from .precision import Pass
from .rollouts import Rollouts
from .routing import Routing, flips

# The float32 copies of this many rows of logits stay in a CPU's cache.
TOKENS_PER_CHUNK = 16


class Tally(TypedDict):
    """Sums over scored tokens."""

    tokens: list[int]  # By sequence.
    by_sequence: dict[str, Tensor]
    by_layer: dict[str, Tensor]
    replay_failed: bool


@torch.no_grad()
def score_batch(
    harness: Harness,
    rollouts: Rollouts,
    plan: Sequence[Comparison],
    checkpoint: Checkpoint,
    name: str,
    begin: Callable[[int], None],
) -> Tally:
    """`begin` hears of each layer, and then of the layer past the last, in which the logits are compared."""
    passes, layers = plan_passes(plan), len(harness.anatomy.layers)
    tally = Tally(tokens=rollouts.lengths, by_sequence={}, by_layer={}, replay_failed=False)
    done, reached, tally = checkpoint.load(name) or (0, [START] * len(passes), tally)
    states: dict[Pass, State] = dict(zip(passes, reached, strict=True))
    del reached
    for index in range(done, layers):
        begin(index)
        routings = _cross_layer(harness, index, rollouts, states)
        for comparison in plan:
            _tally_layer(tally, harness, index, rollouts, comparison, states, routings)
        checkpoint.save_now_and_then(name, (index + 1, list(states.values()), tally))

    begin(layers)
    logits: dict[Pass, Tensor] = {}
    last_use = {run: comparison for comparison in plan for run in comparison.passes}
    for comparison in plan:
        sampler, trainer = comparison.passes
        for run in {sampler, trainer} - logits.keys():
            logits[run] = harness.logits(rollouts, run, states[run])
        kl, gap = divergence(logits[sampler], logits[trainer], rollouts.sampled_ids)
        tally["by_sequence"][comparison.term] = rollouts.sum_by_sequence(kl)
        if comparison.gap_term:
            tally["by_sequence"][comparison.gap_term] = rollouts.sum_by_sequence(gap)
        logits = {run: kept for run, kept in logits.items() if last_use[run] is not comparison}
    return tally


def _cross_layer(
    harness: Harness, index: int, rollouts: Rollouts, states: dict[Pass, State]
) -> dict[Pass, Routing]:
    """Moves every state on. Passes that have done the same so far cross as one."""
    routings: dict[Pass, Routing] = {}
    crossed: dict[Pass, tuple[State, Routing]] = {}
    with harness.layer(index) as weights:
        for run in states:
            twin = replace(run, precision=run.precision.up_to(index))
            if twin not in crossed:
                routing = Routing(routings[run.replays] if run.replays else None)
                crossed[twin] = harness.step(weights, rollouts, run, states[run], routing), routing
            states[run], routings[run] = crossed[twin]
    return routings


def divergence(sampler_logits: Tensor, trainer_logits: Tensor, sampled_ids: Tensor) -> tuple[Tensor, Tensor]:
    """At each position: KL(sampler || trainer), and the gap in the sampled token's log-probability."""
    kls, gaps = [], []
    chunks = (torch.split(t, TOKENS_PER_CHUNK) for t in (sampler_logits, trainer_logits, sampled_ids))
    for sampler, trainer, ids in zip(*chunks, strict=True):
        log_p = log_probabilities(sampler)
        log_ratio = log_p - log_probabilities(trainer)
        kls.append(log_p.exp_().mul_(log_ratio).sum(-1))
        gaps.append(log_ratio.gather(1, ids[:, None]).abs().flatten())
    return torch.cat(kls).clamp(min=0), torch.cat(gaps)


def log_probabilities(logits: Tensor) -> Tensor:
    """Finite even where a model rules a token out with a logit of minus infinity."""
    return logits.float().clamp(min=-1e4).log_softmax(-1)


def _tally_layer(
    tally: Tally,
    harness: Harness,
    index: int,
    rollouts: Rollouts,
    comparison: Comparison,
    states: dict[Pass, State],
    routings: dict[Pass, Routing],
) -> None:
    def record(name: str, values: Tensor) -> None:
        sums = tally["by_layer"].setdefault(name, torch.zeros(len(harness.anatomy.layers)).double())
        sums[index] = float(values.sum())

    def scored(rows: Tensor) -> Tensor:
        return rows.reshape(rollouts.is_scored.numel(), -1)[rollouts.is_scored.flatten().to(rows.device)]

    if comparison.by_layer:
        outputs = (hidden_states(states[run], rollouts) for run in comparison.passes)
        sampler, trainer = (scored(output).float() for output in outputs)
        record(comparison.by_layer, (sampler - trainer).square().sum(1) / trainer.square().sum(1))

    if not (comparison.replay or comparison.flips_term):
        return
    choices, others = (routings[run].experts for run in comparison.passes)
    if choices is None or others is None or not harness.anatomy.layers[index].routed_experts:
        tally["replay_failed"] |= bool(harness.anatomy.layers[index].routed_experts)
        return
    flipped = flips(scored(choices), scored(others))
    # A router that chooses by other means than `topk` ignores the replay.
    was_ignored = not routings[comparison.passes[1]].top_k_indices or bool(flipped.any())
    tally["replay_failed"] |= comparison.replay and was_ignored
    if term := comparison.flips_term:
        record(term, flipped)
        share = rollouts.sum_by_sequence(flipped) / len(harness.anatomy.sparse_layers)
        tally["by_sequence"][term] = share + tally["by_sequence"].get(term, 0)
