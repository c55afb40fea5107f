"""Cross-validation, and the record of it that ships with a model's constants."""

import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ..catalogue.cases import Case
from ..config import Config
from ..validation.scoring import Figure, Outcome

RANGE_SHARE = 0.8
# An error may grow by so much in a refit, as a median over a few studies does by chance.
REGRESSION_FACTOR = 1.1

# What a fold leaves out.
SCHEMES: dict[str, Callable[[Case], Hashable]] = {
    "by_study": lambda case: case.study,
    "by_setup": lambda case: ((config := Config(**case.config)).model, config.gpu),
}

Tuned = TypeVar("Tuned")
Summary = dict[str, Any]


def assess(
    cases: Sequence[Case],
    constants: Tuned,
    tune: Callable[[Sequence[Case]], Tuned],
    predict: Callable[[Case, Tuned], Summary],
    error_figures: Callable[[list[Outcome]], dict[str, Figure]],
    ranges: dict[str, Callable[[list[Outcome]], list[float]]],
) -> dict[str, Any]:
    """`ranges` gives, for each range factor, the ratios of which it must hold 80% under every scheme."""
    held_out = {name: cross_validate(cases, group_of, tune, predict) for name, group_of in SCHEMES.items()}
    outcomes = {"fitted": [Outcome(case, predict(case, constants)) for case in cases]} | held_out
    return {
        "range_factors": {
            name: max(_range_factor(ratios(found)) for found in held_out.values())
            for name, ratios in ranges.items()
        },
        "figures": {scheme: error_figures(found) for scheme, found in outcomes.items()},
        "predictions": [
            {"id": case.id} | {scheme: found[index].predicted for scheme, found in outcomes.items()}
            for index, case in enumerate(cases)
        ],
    }


def cross_validate(
    cases: Sequence[Case],
    group_of: Callable[[Case], Hashable],
    tune: Callable[[Sequence[Case]], Tuned],
    predict: Callable[[Case, Tuned], Summary],
) -> list[Outcome]:
    """Predict each case with constants whose tuning saw nothing of its group."""
    folds = {}
    for group in dict.fromkeys(map(group_of, cases)):
        print(f"Leaving out {group}", file=sys.stderr, flush=True)
        folds[group] = tune([case for case in cases if group_of(case) != group])
    return [Outcome(case, predict(case, folds[group_of(case)])) for case in cases]


def list_regressions(shipped: dict[str, Any], tuned: dict[str, Any]) -> Iterator[str]:
    """Between two versions of a data/tuned_MODEL.json."""
    before, after = dict(_held_out_errors(shipped)), dict(_held_out_errors(tuned))
    for label, error in after.items():
        if error > REGRESSION_FACTOR * before.get(label, math.inf):
            yield f"{label}, held out, would rise from {before[label]:.3f} to {error:.3f}."


def _held_out_errors(tuned: dict[str, Any]) -> Iterator[tuple[str, float]]:
    tables = [tuned.get("held_out", {}), tuned.get("figures", {}).get("by_study", {})]
    while tables:
        table = tables.pop()
        if "kind" not in table:
            tables += table.values()
        elif table["kind"] != "share":  # Of which some should rise, and some fall.
            value = math.inf if table["value"] is None else table["value"]
            yield table["label"], value - (table["kind"] == "factor")


def _range_factor(ratios: list[float]) -> float:
    return math.exp(np.quantile(np.abs(np.log(ratios)), RANGE_SHARE, method="higher"))
