"""The error figures of the cost model."""

import math
from collections.abc import Sequence

from ..catalogue.cases import TIME_FIELDS
from .scoring import Figure, Outcome, absolute_ratios, by_study, median_error, ratio


def error_figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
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
