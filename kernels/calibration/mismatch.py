"""The profile's mismatch terms: which sampler meets which trainer in each, and their sums over batches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from ..linear import Recipe
from . import routing
from .harness import Harness, Scores
from .precision import Noise, Precision, Rounding, Side
from .rollouts import Rollouts

BF16 = Precision()
BF16_LAST_PERCENTS = (15, 30, 60)
# Bounds the float32 copies of the logits.
TOKENS_PER_CHUNK = 64


@dataclass(frozen=True)
class Pass:
    side: Side
    precision: Precision
    replays: "Pass | None" = None


@dataclass(frozen=True)
class Comparison:
    """A sampler against a trainer. `term` names their KL; the gap and the flips are kept if named."""

    term: str
    sampler: Precision
    trainer: Precision = BF16
    replay: bool = False
    gap_term: str | None = None
    flips_term: str | None = None

    @property
    def passes(self) -> tuple[Pass, Pass]:
        sampler = Pass("sampler", self.sampler)
        return sampler, Pass("trainer", self.trainer, replays=sampler if self.replay else None)


def plan_comparisons(formats: Sequence[str], is_mixture: bool) -> list[Comparison]:
    """Comparisons that round the weights alike come together, since the harness keeps one rounded set."""
    plan = [
        Comparison("floor.kl", BF16, gap_term="floor.gap", flips_term="floor.routing_flips"),
        Comparison("floor.replay_kl", BF16, replay=True),
        *_each_operand("noise", Noise()),
    ]
    if "mxfp8" in formats:
        plan += _any_format("mxfp8")
    if "nvfp4" in formats:
        plan += _nvfp4()
    elif "nvfp4_w4a16" in formats:
        plan += (c for c in _nvfp4() if c.sampler.activations is None)
    return [comparison for comparison in plan if is_mixture or not comparison.replay]


def _each_operand(prefix: str, rounding: Rounding, all_linear: bool = False) -> Iterator[Comparison]:
    yield Comparison(f"{prefix}.weights_kl", Precision(weights=rounding, all_linear=all_linear))
    yield Comparison(f"{prefix}.activations_kl", Precision(activations=rounding, all_linear=all_linear))


def _any_format(name: str) -> Iterator[Comparison]:
    recipe = Recipe(name)
    both = Precision(recipe, recipe)
    yield from _each_operand(name, recipe)
    yield from _each_operand(f"{name}.all_linear", recipe, all_linear=True)
    yield Comparison(f"{name}.sampler_only_kl", both)
    yield Comparison(f"{name}.both_sides_kl", both, both, flips_term=f"{name}.routing_flips")
    yield Comparison(f"{name}.both_sides_replay_kl", both, both, replay=True)


def _nvfp4() -> Iterator[Comparison]:
    recipe, per_tensor = Recipe("nvfp4"), Recipe("nvfp4", activation_scale="per_tensor")
    weights, both, both_per_tensor = (
        Precision(recipe),
        Precision(recipe, recipe),
        Precision(recipe, per_tensor),
    )
    yield from _each_operand("nvfp4.four_over_six", Recipe("nvfp4", four_over_six=True))
    yield Comparison("nvfp4.same_weights_kl", weights, weights)
    yield from _any_format("nvfp4")
    yield Comparison("nvfp4.sampler_only_replay_kl", both, replay=True)
    yield Comparison("nvfp4.per_tensor.activations_kl", Precision(activations=per_tensor))
    yield Comparison("nvfp4.per_tensor.both_sides_kl", both_per_tensor, both_per_tensor)
    for percent in BF16_LAST_PERCENTS:
        sampler = replace(both, bf16_last_fraction=percent / 100)
        yield Comparison(f"nvfp4.bf16_last_{percent}.sampler_only_kl", sampler)


class Mismatch:
    """Per-token means of a plan's comparisons, over any number of batches."""

    def __init__(self, plan: Sequence[Comparison]) -> None:
        self.plan = plan
        self.tokens = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._replay_failed = False

    def add(self, harness: Harness, rollouts: Rollouts, begin: Callable[[str], None]) -> None:
        self.tokens += len(rollouts.sampled_ids)
        scores: dict[Pass, Scores] = {}
        for index, comparison in enumerate(self.plan):
            begin(f"Measuring {comparison.term}")
            for run in comparison.passes:
                if run not in scores:
                    replay = scores[run.replays] if run.replays else None
                    scores[run] = harness.score(rollouts, run.side, run.precision, replay)
            self._compare(comparison, rollouts, *(scores[run] for run in comparison.passes))
            needed = {run for later in self.plan[index + 1 :] for run in later.passes}
            scores = {run: kept for run, kept in scores.items() if run in needed}

    def terms(self) -> dict[str, float]:
        means = {term: total / self.tokens for term, total in self._sums.items()}
        terms = dict(means)
        for comparison in self.plan:
            floor = "floor.replay_kl" if comparison.replay else "floor.kl"
            if comparison.replay and self._replay_failed:
                del terms[comparison.term]
            elif comparison.term != floor:
                terms[comparison.term] = max(means[comparison.term] - means[floor], 0.0)
        return terms

    def _compare(self, comparison: Comparison, rollouts: Rollouts, sampler: Scores, trainer: Scores) -> None:
        kl, gap = divergence(sampler.logits, trainer.logits, rollouts.sampled_ids)
        self._sums[comparison.term] += float(kl.sum())
        if comparison.gap_term:
            self._sums[comparison.gap_term] += float(gap.sum())
        if sampler.experts is None or trainer.experts is None:
            return
        flips = float(routing.flips(sampler.experts, trainer.experts).sum())
        if comparison.flips_term:
            self._sums[comparison.flips_term] += flips
        # A router that chooses by other means than `topk` ignores the replay.
        self._replay_failed |= comparison.replay and flips > 0


def divergence(
    sampler_logits: torch.Tensor, trainer_logits: torch.Tensor, sampled_ids: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """At each position: KL(sampler || trainer), and the gap in the sampled token's log-probability."""
    kls, gaps = [], []
    chunks = (torch.split(t, TOKENS_PER_CHUNK) for t in (sampler_logits, trainer_logits, sampled_ids))
    for sampler, trainer, ids in zip(*chunks, strict=True):
        log_p = sampler.float().log_softmax(-1)
        log_ratio = log_p - trainer.float().log_softmax(-1)
        kls.append((log_p.exp() * log_ratio).sum(-1))
        gaps.append(log_ratio.gather(1, ids[:, None]).abs().flatten())
    return torch.cat(kls).clamp(min=0), torch.cat(gaps)
