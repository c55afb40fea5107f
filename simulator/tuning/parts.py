"""Tuning one part's constants to measurements of that part, and predicting each study without it.

Log predictions are nearly linear in the log constants, so tuning linearises, solves on that, and repeats.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..catalogue.cases import Case, part_cases
from ..catalogue.constants import tuned_names
from ..data.rows import shorten
from ..validation.parts import PARTS, score_parts
from ..validation.parts.benchmark import Part
from ..validation.scoring import Outcome, ratio
from .held_out import RANGE_SHARE, cross_validate
from .solver import Vector, as_vector, solve, with_values

NUDGE = 0.02  # Of a constant, in logarithms.


def retune(name: str) -> dict[str, Any]:
    """The content of data/tuned_PART.json."""
    part, cases = PARTS[name], part_cases(name)
    tuner = Tuner(part, cases)
    found = tuner.tune(cases, type(part.constants)(), rounds=5)
    # The optimum doesn't depend on the start, which only saves rounds.
    held_out = cross_validate(
        cases, lambda case: case.study, lambda kept: tuner.tune(kept, found, rounds=3), tuner.predict
    )
    return {
        "constants": {constant: shorten(getattr(found, constant)) for constant in tuned_names(found)},
        "range_factor": _range_factor(held_out, next(iter(part.labels))),
        "held_out": score_parts(held_out)[name],
        "predictions": [{"id": case.id, "by_study": predicted} for case, predicted, _ in held_out],
    }


class Tuner:
    def __init__(self, part: Part, cases: Sequence[Case]) -> None:
        self.part = part
        self.benchmarks = {case.id: part.prepare(case, None) for case in cases}
        self._predict = cache(lambda id_, constants: self.benchmarks[id_](constants))

    def predict(self, case: Case, constants: Any) -> dict[str, float]:
        return self._predict(case.id, constants)

    def tune(self, cases: Sequence[Case], start: Any, rounds: int) -> Any:
        trusted = [case for case in cases if "doubtful" not in case.extra]
        rows = [(case, field) for case in trusted for field in self.part.tuned_fields if case.has(field)]
        for _ in range(rounds):
            start = self._improve(rows, start)
        return start

    def _improve(self, rows: list[tuple[Case, str]], around: Any) -> Any:
        def log_errors(constants: Any) -> Vector:
            return np.log([self.predict(case, constants)[field] / case.value(field) for case, field in rows])

        values, base = as_vector(around), log_errors(around)
        nudged = values * np.exp(NUDGE * np.eye(len(values)))
        slopes = np.array([log_errors(with_values(around, row)) - base for row in nudged]) / NUDGE

        # A study's cases share a stack, and so an error. Whitening keeps a long table from counting it many times.
        _, studies, sizes = np.unique(
            [case.study for case, _ in rows], return_inverse=True, return_counts=True
        )
        shared = (1 - 1 / np.sqrt(1 + sizes)) / sizes

        def residuals(constants: Any) -> Vector:
            errors = base + np.log(as_vector(constants) / values) @ slopes
            return np.asarray((errors - (shared * np.bincount(studies, errors))[studies]) / self.part.scatter)

        return solve(around, residuals)


def _range_factor(outcomes: list[Outcome], field: str) -> float:
    """The factor that holds 80% of held-out cases, with each study weighing the same."""
    measured = [outcome for outcome in outcomes if outcome.case.has(field)]
    studies = [outcome.case.study for outcome in measured]
    errors = np.abs(np.log([ratio(outcome, field) for outcome in measured]))
    order = errors.argsort()
    weights = np.cumsum([1 / studies.count(studies[index]) for index in order])
    return math.exp(errors[order[np.searchsorted(weights, RANGE_SHARE * weights[-1])]])
