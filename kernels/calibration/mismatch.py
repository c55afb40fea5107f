"""From the batches' tallies to the profile's mismatch terms, their intervals and their orderings."""

from collections.abc import Sequence
from typing import Any

import torch

from ..formats.table import CORRECTABLE
from .estimates import Estimate, ratio
from .plan import CORRECTIONS, Comparison
from .scoring import Tally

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
    """Per-token means of a plan's comparisons, over all batches."""

    def __init__(self, plan: Sequence[Comparison], tallies: Sequence[Tally]) -> None:
        self._tallies = tallies
        self._tokens = torch.tensor([count for tally in tallies for count in tally["tokens"]])
        totals = {
            term: torch.cat([tally["by_sequence"][term] for tally in tallies])
            for term in tallies[0]["by_sequence"]
        }
        self._sums = dict(totals)
        for comparison in plan:
            if comparison.floor:
                self._sums[comparison.term] = totals[comparison.term] - totals[comparison.floor]
            if not _was_measured(comparison, tallies, totals):
                del self._sums[comparison.term]
        if not totals[
            "floor.kl"
        ].any():  # The model has one numeric path only, which says nothing of engines.
            self._sums = {term: sums for term, sums in self._sums.items() if "floor" not in term}

    def estimates(self) -> dict[str, Estimate]:
        return {term: ratio(sums, self._tokens).at_least_zero() for term, sums in self._sums.items()}

    def by_layer(self) -> dict[str, list[float]]:
        return {
            name: (
                torch.stack([t["by_layer"][name] for t in self._tallies]).sum(0) / self._tokens.sum()
            ).tolist()
            for name in self._tallies[0]["by_layer"]
        }

    def orderings(self) -> list[dict[str, Any]]:
        """Both terms come from the same tokens, so their difference is surer than their intervals suggest."""
        return [
            {
                "lower": lower,
                "higher": higher,
                "difference": list(ratio(self._sums[higher] - self._sums[lower], self._tokens)[1:]),
            }
            for lower, higher in ORDERINGS
            if lower in self._sums and higher in self._sums
        ]


def _was_measured(comparison: Comparison, tallies: Sequence[Tally], totals: dict[str, torch.Tensor]) -> bool:
    if comparison.replay:
        return not any(tally["replay_failed"] for tally in tallies)
    if comparison.sampler.fp16:  # Some models overflow it.
        return bool(totals[comparison.term].isfinite().all())
    if comparison.sampler.kv_fp8:  # Not every model has keys and values.
        return not torch.equal(totals[comparison.term], totals["floor.kl"])
    return True
