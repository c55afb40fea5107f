"""Forecasts of stability against outcomes, by proper scores. A case with no prediction counts as sure and wrong."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations, pairwise, product
from statistics import fmean
from typing import TypedDict

from ..catalogue.cases import Case
from . import rivals
from .scoring import Figure, Outcome, absolute_ratios, by_study, gap_ratios, make_figure, median_factor

SURE = 0.95
BIN_EDGES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)


class Bin(TypedDict):
    risks: list[float]  # From and to.
    count: int
    predicted: float  # The mean risk.
    observed: float  # The share that collapsed.


def stability_figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
    stated = [outcome for outcome in outcomes if outcome.case.has("collapsed")]
    misses = [abs(_risk(each) - each.case.value("collapsed")) for each in stated]
    step_ratios = absolute_ratios(outcomes, "collapse_step")
    knowing = [
        (each, risk)
        for each in stated
        if each.predicted
        for risk in each.predicted.get("risks_given_others", [])
    ]

    def brier(label: str, forecasts: list[tuple[Outcome, float]]) -> Figure:
        squares = [(risk - each.case.value("collapsed")) ** 2 for each, risk in forecasts]
        return make_figure(label, "score", squares, fmean)

    def by_rival(forecast: Callable[[Case], float]) -> list[tuple[Outcome, float]]:
        return [(each, forecast(each.case)) for each in stated if each.predicted]

    return {
        "gap": median_factor("Gap, median factor", gap_ratios(outcomes)),
        "brier": brier("Collapse, Brier score", [(each, _risk(each)) for each in stated]),
        "brier_base_rate": brier("The same for the base rate", by_rival(rivals.base_rate)),
        "brier_logistic": brier("The same for a logistic regression", by_rival(rivals.logistic)),
        "sure_and_wrong": _share("Over 95% sure and wrong", [miss > SURE for miss in misses]),
        "collapse_order": _share("Collapses within a study, pairs in order", _collapse_orders(stated)),
        "brier_knowing_none": brier(
            "Pairs within a study: Brier score on one", [(each, _risk(each)) for each, _ in knowing]
        ),
        "brier_knowing_one": brier("The same, knowing the other's outcome", knowing),
        "collapsed": _balanced_accuracy(stated),
        "collapse_step": median_factor("Collapse step, median factor", step_ratios),
        "collapse_step_given": median_factor(
            "Collapse step where we give one, median factor", list(filter(math.isfinite, step_ratios))
        ),
        "score_order": _share("Scores within a study, pairs in order", score_orders(outcomes)),
    }


def reliability(outcomes: Sequence[Outcome]) -> list[Bin]:
    """Of the runs that were given some risk, how many collapsed."""
    stated = [each for each in outcomes if each.predicted and each.case.has("collapsed")]
    return [
        {
            "risks": [low, high],
            "count": len(members),
            "predicted": fmean(map(_risk, members)),
            "observed": fmean(each.case.value("collapsed") for each in members),
        }
        for low, high in pairwise(BIN_EDGES)
        if (members := [each for each in stated if low <= _risk(each) < high or _risk(each) == high == 1])
    ]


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


def _risk(outcome: Outcome) -> float:
    if outcome.predicted is None:
        return 1 - outcome.case.value("collapsed")
    return float(outcome.predicted["collapse_risk"])


def _collapse_orders(stated: Sequence[Outcome]) -> list[float]:
    """Whether the run that collapsed had the higher risk. A tie counts as a half, as a coin would."""
    return [
        0.5 if _risk(fell) == _risk(held) else float(_risk(fell) > _risk(held))
        for study in by_study(stated, "collapsed")
        for fell, held in product(study, repeat=2)
        if fell.case.value("collapsed") > held.case.value("collapsed")
    ]


def _share(label: str, hits: Sequence[float]) -> Figure:
    return make_figure(label, "share", list(hits), fmean)


def _balanced_accuracy(stated: Sequence[Outcome]) -> Figure:
    rates = [
        fmean(hits)
        for collapsed in (0, 1)
        if (
            hits := [
                (_risk(each) >= 0.5) == collapsed
                for each in stated
                if each.case.value("collapsed") == collapsed
            ]
        )
    ]
    figure = _share("Collapsed or not, balanced accuracy", rates)
    figure["count"] = len(stated)
    return figure
