"""From the batches' tallies to the profile's mismatch terms, their intervals and their orderings."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..formats.table import CORRECTABLE
from .estimates import Estimate, ratio
from .plan import CORRECTIONS, FLOOR, Comparison
from .scoring import Tally

# A term under this share of its base is resolved as if it were that large, or one near zero never would be.
SMALL_RATIO = 0.1
# What the papers lead one to expect, as (lower, higher). Each is put to the test.
ORDERINGS = [
    *(
        (f"{lower}.{term}", f"{higher}.{term}")
        for term in ("sampler_only_kl", "both_sides_kl")
        for lower, higher in (("mxfp8", "nvfp4"), ("nvfp4", "mxfp4"), ("hif4", "mxfp4"))
    ),
    ("nvfp4.same_weights_kl", "nvfp4.weights_kl"),
    ("nvfp4.same_weights_kl", "nvfp4.both_sides_kl"),
    *(
        (f"{name}.{correction}.activations_kl", f"{name}.activations_kl")
        for correction in CORRECTIONS
        for name in CORRECTABLE
    ),
    *(
        (f"{name}.{option}.{operand}_kl", f"{name}.{operand}_kl")
        for name, option in (("mxfp4", "macro_block_scaling"), ("nvfp4", "four_over_six"))
        for operand in ("weights", "activations")
    ),
    ("nvfp4.activations_kl", "nvfp4.per_tensor.activations_kl"),
    ("fp16.floor_kl", "floor.kl"),
]


class Mismatch:
    """Per-token means of a plan's comparisons. A batch may hold only some, each with its base and floor."""

    def __init__(self, plan: Sequence[Comparison], tallies: Sequence[Tally]) -> None:
        self._plan, self._tallies = plan, tallies
        self._tokens = torch.tensor([count for tally in tallies for count in tally["tokens"]])
        totals = {term: self._gather(term) for term in tallies[0]["by_sequence"]}
        self._sums = dict(totals)
        for comparison in plan:
            if comparison.floor:
                self._sums[comparison.term] = totals[comparison.term] - totals[comparison.floor]
            if not self._was_measured(comparison, totals):
                del self._sums[comparison.term]
        if not totals[FLOOR].any():  # The model has one numeric path only, which says nothing of engines.
            self._sums = {term: sums for term, sums in self._sums.items() if "floor" not in term}
        self._levels = {term: self._ratio(term, self._tokens) for term in self._sums}
        # Each term over its base, on the tokens that both were scored on.
        self.ratios: dict[str, Estimate] = {}
        for comparison in plan:
            term, base = comparison.term, comparison.base
            if term in self._sums and base in self._sums and self._sums[base][self._scored(term)].sum() > 0:
                self.ratios[term] = self._ratio(term, self._sums[base])
                # The base may have seen more tokens. This keeps the two in their paired ratio.
                level = self.ratios[term].value * self._levels[base].value
                self._levels[term] = Estimate.around(level, self._levels[term].margin)

    def estimates(self) -> dict[str, Estimate]:
        ranking = {comparison.term for comparison in self._plan if comparison.ranks}
        return {term: level for term, level in self._levels.items() if term not in ranking}

    def unresolved(self, precision: float) -> set[str]:
        """The terms whose interval is wider than that share of their value."""
        levels = {term for term, level in self._levels.items() if level.margin > precision * abs(level.value)}
        return (levels - self.ratios.keys()) | {
            term
            for term, each in self.ratios.items()
            if each.margin > precision * max(each.value, SMALL_RATIO)
        }

    def layers(self) -> dict[str, list[float]]:
        """For each format, each layer's KL when it alone is quantized, as a share of their sum."""
        kls = defaultdict(list)
        for comparison in self._plan:
            if comparison.ranks:
                kls[comparison.ranks].append(max(self._levels[comparison.term].value, 0.0))
        return {name: [kl / sum(each) for kl in each] for name, each in kls.items() if any(each)}

    def by_layer(self) -> dict[str, list[float]]:
        means = {}
        for name in self._tallies[0]["by_layer"]:
            tallies = [tally for tally in self._tallies if name in tally["by_layer"]]
            total = torch.stack([tally["by_layer"][name] for tally in tallies]).sum(0)
            means[name] = (total / sum(sum(tally["tokens"]) for tally in tallies)).tolist()
        return means

    def orderings(self) -> list[dict[str, Any]]:
        """Both terms come from the same tokens, so their difference is surer than their intervals suggest."""
        found = []
        for lower, higher in ORDERINGS:
            if lower in self._sums and higher in self._sums:
                both = self._scored(lower) & self._scored(higher)
                difference = ratio((self._sums[higher] - self._sums[lower])[both], self._tokens[both])
                found.append({"lower": lower, "higher": higher, "difference": list(difference[1:])})
        return found

    def _gather(self, term: str) -> Tensor:
        """By sequence, with zero for those that weren't scored."""
        parts = (t["by_sequence"].get(term, torch.zeros(len(t["tokens"])).double()) for t in self._tallies)
        return torch.cat(list(parts))

    def _scored(self, term: str) -> Tensor:
        return torch.tensor(
            [term in tally["by_sequence"] for tally in self._tallies for _ in tally["tokens"]]
        )

    def _ratio(self, term: str, weights: Tensor) -> Estimate:
        scored = self._scored(term)
        return ratio(self._sums[term][scored], weights[scored])

    def _was_measured(self, comparison: Comparison, totals: dict[str, Tensor]) -> bool:
        if comparison.replay:
            return not any(tally["replay_failed"] for tally in self._tallies)
        if comparison.sampler.fp16:  # Some models overflow it.
            return bool(totals[comparison.term].isfinite().all())
        if comparison.sampler.kv_fp8:  # Not every model has keys and values.
            return bool((totals[comparison.term] != totals[FLOOR])[self._scored(comparison.term)].any())
        return True
