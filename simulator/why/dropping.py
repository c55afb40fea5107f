"""What discarding stale groups does to the lengths that get trained on."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from ..errors import Changes, InputError
from ..factors.reach import factors_for
from ..profile import Profile
from ..result.prediction import Prediction
from ..throughput.engine.state import DROPPED, TRAINED
from ..throughput.timing import time_run


class Lengths(TypedDict):
    bin_tokens: int  # Bin i counts lengths above i times this, up to the next. The last has no upper end.
    trained: list[int]  # Rollouts in the steady state.
    dropped: list[int]
    mean_trained_tokens: float
    mean_generated_tokens: float
    dropped_of_shortest: float  # The share of the shortest quarter of rollouts that is dropped.
    dropped_of_longest: float
    throughput_ratio: float  # Over that of the run as it is.


class Dropping(TypedDict):
    sentence: str
    what_if: Changes  # For a run under `admit`, the rule that stands in. Otherwise empty.
    lengths: Lengths | None  # None where that run is past the size limit.


def describe_dropping(run: Prediction, profile: Profile) -> Dropping:
    what_if: Changes = {"staleness_rule": "drop"} if run.config.staleness_rule == "admit" else {}
    config = run.config.replace(**what_if)
    try:
        timing = time_run(config, factors_for(config, profile)) if what_if else run.timing
    except InputError:
        sentence = (
            "Admit drops nothing. Drop would start so many more rollouts that it is too large to simulate."
        )
        return {"sentence": sentence, "what_if": {}, "lengths": None}

    counts = timing.usage.length_counts
    mean_trained = timing.series["mean_response_tokens"][timing.steady].mean()
    lengths = Lengths(
        bin_tokens=timing.usage.bin_tokens,
        trained=counts[TRAINED].tolist(),
        dropped=counts[DROPPED].tolist(),
        mean_trained_tokens=float(mean_trained),
        mean_generated_tokens=float(
            (mean_trained * counts[TRAINED].sum() + timing.usage.dropped_tokens) / counts.sum()
        ),
        dropped_of_shortest=_dropped_of_first_quarter(counts),
        dropped_of_longest=_dropped_of_first_quarter(counts[:, ::-1]),
        throughput_ratio=timing.summary["tokens_per_s"] / run.summary["tokens_per_s"],
    )
    return {
        "sentence": _tell(config.staleness_rule, bool(what_if), lengths),
        "what_if": what_if,
        "lengths": lengths,
    }


def _dropped_of_first_quarter(counts: NDArray[np.int64]) -> float:
    quarter = counts.sum() / 4
    generated, dropped = (np.append(0, row.cumsum()) for row in (counts.sum(axis=0), counts[DROPPED]))
    return float(np.interp(quarter, generated, dropped) / quarter)


def _tell(rule: str, is_what_if: bool, lengths: Lengths) -> str:
    discards = "Admit drops nothing. Drop would discard" if is_what_if else f"{rule.capitalize()} discards"
    be = "would be" if is_what_if else "is"
    if max(lengths["dropped_of_longest"], lengths["dropped_of_shortest"]) >= 0.01:
        told = (
            f"{discards} {lengths['dropped_of_longest']:.0%} of the longest quarter of rollouts and "
            f"{lengths['dropped_of_shortest']:.0%} of the shortest. The mean length trained {be} "
            f"{lengths['mean_trained_tokens']:,.0f} tokens, against {lengths['mean_generated_tokens']:,.0f} generated."
        )
    else:
        told = f"{discards} {'next to nothing' if any(lengths['dropped']) else 'nothing'} here."
    return (
        f"{told} Throughput would change by {lengths['throughput_ratio'] - 1:+.0%}." if is_what_if else told
    )
