"""The error figures of the stability model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

from .scoring import Figure, Outcome, absolute_ratios, by_study, make_figure, median_factor


def error_figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
    orders = [float(right) for right in score_orders(outcomes)]
    return {
        "gap": median_factor("Gap, median factor", gap_ratios(outcomes)),
        "collapsed": _balanced_accuracy(outcomes),
        "collapse_step": median_factor(
            "Collapse step, median factor", absolute_ratios(outcomes, "collapse_step")
        ),
        "score_order": make_figure("Scores within a study, pairs in order", "share", orders, fmean),
    }


def gap_ratios(outcomes: Sequence[Outcome]) -> list[float]:
    """The gap goes as the square root of KL, which stands in where only that is given."""
    only_kl = [outcome for outcome in outcomes if not outcome.case.has("logprob_gap")]
    return absolute_ratios(outcomes, "logprob_gap") + [math.sqrt(kl) for kl in absolute_ratios(only_kl, "kl")]


def score_orders(outcomes: Sequence[Outcome]) -> list[bool]:
    """For each pair with different scores, whether the final rewards agree. A tie doesn't."""
    return [
        a.predicted is not None
        and b.predicted is not None
        and (a.predicted["final_reward"] - b.predicted["final_reward"]) * difference > 0
        for study in by_study(outcomes, "score")
        for a, b in combinations(study, 2)
        if (difference := a.case.value("score") - b.case.value("score"))
    ]


def calls_collapse_right(outcome: Outcome) -> bool:
    if outcome.predicted is None:
        return False
    return (outcome.predicted["collapse_step"] is not None) == bool(outcome.case.measured["collapsed"])


def _balanced_accuracy(outcomes: Sequence[Outcome]) -> Figure:
    calls = defaultdict(list)
    for outcome in outcomes:
        if outcome.case.has("collapsed"):
            calls[bool(outcome.case.measured["collapsed"])].append(calls_collapse_right(outcome))
    rates = [fmean(hits) for hits in calls.values()]
    figure = make_figure("Collapsed or not, balanced accuracy", "share", rates, fmean)
    figure["count"] = sum(map(len, calls.values()))
    return figure
