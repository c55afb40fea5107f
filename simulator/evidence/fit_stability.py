"""Fitting the stability constants: mismatch to the published gaps, and then drift to the outcomes and scores."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from ..config import Config
from ..constants import DriftConstants, MismatchConstants
from ..drift import empty_ensemble, evolve
from ..dynamics import Dynamics, typical_run
from ..harm import weigh_harm
from ..mismatch import Mismatch, estimate_mismatch
from ..profile import shipped_profile
from ..timing import Timing
from .cases import Case
from .solver import Vector, solve

# How far published runs scatter around any model, in logarithms.
GAP_SIGMA = 0.05
GAIN_SIGMA = 0.35
SCORE_SIGMA = 0.02


class Run(NamedTuple):
    case: Case
    config: Config
    timing: Timing


def fit_mismatch(runs: Sequence[Run], start: MismatchConstants) -> MismatchConstants:
    logged = [run for run in runs if run.case.has("logprob_gap") or run.case.has("kl")]

    def error(run: Run, constants: MismatchConstants) -> float:
        kl = _mismatch(run, constants).kl[run.timing.steady].mean()
        gap = run.case.value("logprob_gap")
        measured_kl = constants.kl_per_squared_gap * gap**2 if gap else run.case.value("kl")
        return math.log(kl / measured_kl) / 2 / GAP_SIGMA

    return solve(start, lambda constants: np.array([error(run, constants) for run in logged]))


def fit_drift(runs: Sequence[Run], mismatch: MismatchConstants, start: DriftConstants) -> DriftConstants:
    runs = [run for run in runs if run.case.has("collapsed") or run.case.has("score")]
    cases, mismatches = [run.case for run in runs], [_mismatch(run, mismatch) for run in runs]

    def residuals(constants: DriftConstants) -> Vector:
        typical = [_typical(run, each, constants) for run, each in zip(runs, mismatches, strict=True)]
        return np.array(_survival_errors(cases, typical) + _score_errors(cases, typical))

    return solve(start, residuals)


def _mismatch(run: Run, constants: MismatchConstants) -> Mismatch:
    return estimate_mismatch(run.config, shipped_profile(), run.timing, constants)


def _typical(run: Run, mismatch: Mismatch, constants: DriftConstants) -> Dynamics:
    harm = weigh_harm(run.config, mismatch, constants)
    return typical_run(run.config, mismatch, harm, run.timing.series["mean_response_tokens"], constants)


def _survival_errors(cases: list[Case], typical: list[Dynamics]) -> list[float]:
    """A run's true gain is log-normal around the model's. One that held says only that its gain was low enough."""
    outcomes = [bool(case.measured["collapsed"]) for case in cases if case.has("collapsed")]
    errors = []
    for case, run in zip(cases, typical, strict=True):
        if not case.has("collapsed"):
            continue
        collapsed = bool(case.measured["collapsed"])
        balance = len(outcomes) / 2 / outcomes.count(collapsed)  # Collapses are rare, and matter as much.
        excess = _excess_gain(run, len(run.gain))
        errors.append(math.sqrt(-2 * balance * log_ndtr(excess if collapsed else -excess)))
        if case.has("collapse_step"):
            errors.append(_excess_gain(run, int(case.value("collapse_step"))))
    return errors


def _excess_gain(run: Dynamics, steps: int) -> float:
    """By how many deviations the gain exceeds the one that collapses just at `steps`."""
    critical = _critical_gain(steps, run.capacity, run.runaway_drift, round(float(run.noise[0, 0]), 2))
    return math.log(run.gain[:steps].mean() / critical) / GAIN_SIGMA


@lru_cache(maxsize=256)
def _critical_gain(steps: int, capacity: float, runaway_drift: float, noise: float) -> float:
    ones, flat = np.ones(1), np.ones(steps)
    run = Dynamics(
        flat, flat, ones, ones, np.full((steps, 1), noise, np.float32), capacity, runaway_drift, 1.0, 1.0
    )
    ensemble = empty_ensemble(run)

    def overshoot(log_gain: float) -> float:
        evolve(run, math.exp(log_gain), ensemble)
        return math.log(ensemble.latest[0, 0] / runaway_drift)

    return math.exp(brentq(overshoot, -20, 5, xtol=1e-6))


def _score_errors(cases: list[Case], typical: list[Dynamics]) -> list[float]:
    """Within a study, rewards should differ as scores do. The squashing makes order count more than size."""
    studies: dict[str, list[tuple[float, float]]] = {}
    for case, run in zip(cases, typical, strict=True):
        if case.has("score"):
            ensemble = empty_ensemble(run)
            evolve(run, 1.0, ensemble)
            studies.setdefault(case.study, []).append((case.value("score"), float(ensemble.reward[-1, 0])))

    def lead(a: float, b: float) -> float:
        return math.asinh(2 * (a - b) / (a + b) / SCORE_SIGMA)

    # A study of n runs has n (n - 1) / 2 pairs, but only n runs' worth of evidence.
    return [
        (lead(a[1], b[1]) - lead(a[0], b[0])) / math.sqrt(len(study))
        for study in studies.values()
        for a, b in combinations(study, 2)
    ]
