"""What the engine's ledger and tallies say about a run's steady state."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .engine.state import State, columns


class Usage(NamedTuple):
    trainer_s: NDArray[np.float64]  # [cause], in the mean step.
    sampler_s: NDArray[np.float64]  # [busy, cause], for the mean replica.
    mean_batch_sequences: float  # Over decode iterations.
    peak_cached_tokens: int  # On any replica.
    length_counts: NDArray[np.int64]  # [TRAINED or DROPPED, bin]. All 0 under `admit`, which drops nothing.
    bin_tokens: int
    dropped_tokens: int


def read_usage(state: State, steady: slice) -> Usage:
    steps = columns(state.steps)
    return Usage(
        trainer_s=state.ledger.trainer_s[steady].mean(axis=0),
        sampler_s=state.ledger.sampler_s[steady].mean(axis=0),
        mean_batch_sequences=increase(steps["total_generated_tokens"], steady)
        / max(1, increase(steps["total_iterations"], steady)),
        peak_cached_tokens=int(steps["peak_cached_tokens"][steady].max()),
        length_counts=state.length_counts,
        bin_tokens=state.watch.bin_tokens,
        dropped_tokens=int(increase(steps["total_dropped_tokens"], steady)),
    )


def blend_usage(usages: list[Usage], shares: NDArray[np.float64]) -> Usage:
    """Of a run that spends these shares of its steps like each."""

    def mean(field: str) -> Any:
        return np.average([getattr(usage, field) for usage in usages], axis=0, weights=shares)

    return usages[0]._replace(
        trainer_s=mean("trainer_s"),
        sampler_s=mean("sampler_s"),
        mean_batch_sequences=float(mean("mean_batch_sequences")),
        peak_cached_tokens=max(usage.peak_cached_tokens for usage in usages),
        length_counts=mean("length_counts").round().astype(int),
        dropped_tokens=round(mean("dropped_tokens")),
    )


def increase(totals: NDArray[np.float64], steps: slice) -> float:
    """How much a running total grew during these steps."""
    return float(totals[steps.stop - 1] - (totals[steps.start - 1] if steps.start else 0))
