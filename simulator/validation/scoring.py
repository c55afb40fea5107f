"""Predictions against measurements, as a few error figures. A case with no prediction counts as a miss in each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple, TypedDict

from ..catalogue.cases import TIME_FIELDS, Case


class Outcome(NamedTuple):
    case: Case
    predicted: dict[str, Any] | None  # A result's summary.
    refusal: str | None = None


class Figure(TypedDict):
    label: str
    # error: a share of the measured value. factor: the larger over the smaller. share: of hits.
    # score: Brier's.
    kind: str
    value: float | None  # None without cases, or where the median case is a miss.
    count: int


def ratio(outcome: Outcome, field: str) -> float:
    """Predicted over measured, and infinite for a miss."""
    predicted = outcome.predicted and outcome.predicted[field]
    return predicted / outcome.case.value(field) if predicted else math.inf


def absolute_ratios(outcomes: Iterable[Outcome], field: str) -> list[float]:
    return [ratio(each, field) for each in outcomes if each.case.has(field) and not each.case.ratios_only]


def by_study(outcomes: Iterable[Outcome], field: str) -> list[list[Outcome]]:
    studies = defaultdict(list)
    for outcome in outcomes:
        if outcome.case.study and outcome.case.has(field):
            studies[outcome.case.study].append(outcome)
    return list(studies.values())


def median_error(label: str, ratios: list[float]) -> Figure:
    return make_figure(label, "error", [abs(each - 1) for each in ratios], median)


def median_factor(label: str, ratios: list[float]) -> Figure:
    return make_figure(label, "factor", [max(each, 1 / each) for each in ratios], median)


def make_figure(label: str, kind: str, values: list[float], middle: Callable[[list[float]], float]) -> Figure:
    value = middle(values) if values else math.inf
    return {"label": label, "kind": kind, "value": value if value < math.inf else None, "count": len(values)}


def time_figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
    only_ratios = [outcome for outcome in outcomes if outcome.case.ratios_only]
    return {
        "step_time": median_error("Step time, median error", absolute_ratios(outcomes, "step_time_s")),
        "ratios": median_error("Ratios within a ratios-only study, median error", study_ratios(only_ratios)),
        "all_ratios": median_error("Ratios within any study, median error", study_ratios(outcomes)),
    }


def study_ratios(outcomes: Sequence[Outcome]) -> list[float]:
    """Each case's time relative to the first of its study, predicted over measured."""
    found = []
    for field in TIME_FIELDS:
        for first, *others in by_study(outcomes, field):
            base = ratio(first, field)
            found += [ratio(other, field) / base if base < math.inf else math.inf for other in others]
    return found


def gap_ratios(outcomes: Sequence[Outcome]) -> list[float]:
    """The gap goes as the square root of KL, which stands in where only that is given."""
    only_kl = [outcome for outcome in outcomes if not outcome.case.has("logprob_gap")]
    return absolute_ratios(outcomes, "logprob_gap") + [math.sqrt(kl) for kl in absolute_ratios(only_kl, "kl")]
