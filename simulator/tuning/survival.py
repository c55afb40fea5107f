"""The likelihood of published collapses, as residuals for least squares.

A run's true gain is taken as log-normal around the model's. A run that held says only that its gain was too low
to collapse it in time. One that collapsed at a known step had exactly the gain that does so.
"""

import math
from collections import Counter
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from ..catalogue.cases import Case
from ..stability.drift import empty_ensemble, evolve
from ..stability.dynamics import Dynamics

GAIN_SIGMA = 0.35
# A run that scored this share of its study's best didn't collapse. Its length is unknown, so it counts for less.
HELD_SCORE_SHARE = 0.9
HELD_SCORE_WEIGHT = 0.3


def survival_errors(runs: list[tuple[Case, Dynamics]]) -> list[float]:
    errors = []
    for weight, (case, run) in zip(_weights([case for case, _ in runs]), runs, strict=True):
        excess = excess_gain(run, len(run.gain)) / GAIN_SIGMA
        errors.append(math.sqrt(-2 * weight * log_ndtr(excess if case.value("collapsed") else -excess)))
        if step := int(case.value("collapse_step")):
            # The density of the step also holds the slope of gain against step. Without it, tuning would
            # put every run right at the threshold, where any step fits.
            slope = math.log(_critical_gain(run, step) / _critical_gain(run, 2 * step), 2)
            errors += [excess_gain(run, step) / GAIN_SIGMA, math.sqrt(-2 * math.log(min(slope, 1.0)))]
    return errors


def _weights(cases: list[Case]) -> list[float]:
    outcomes = Counter(case.value("collapsed") for case in cases if case.has("collapsed"))
    best_scores = {
        case.study: case.value("score") for case in sorted(cases, key=lambda case: case.value("score"))
    }
    return [
        outcomes.total() / 2 / outcomes[case.value("collapsed")]  # Collapses are rarer, and matter as much.
        if case.has("collapsed")
        else HELD_SCORE_WEIGHT * (case.value("score") >= HELD_SCORE_SHARE * best_scores[case.study])
        for case in cases
    ]


def excess_gain(run: Dynamics, steps: int) -> float:
    """The logarithm of the run's gain over the one that would collapse it just at `steps`."""
    return math.log(run.gain[:steps].mean() / _critical_gain(run, steps))


def _critical_gain(run: Dynamics, steps: int) -> float:
    return _solve_gain(steps, run.capacity, run.runaway_drift, round(float(run.noise[0, 0]), 2))


@lru_cache(maxsize=256)
def _solve_gain(steps: int, capacity: float, runaway_drift: float, noise: float) -> float:
    one, flat = np.ones(1), np.ones(steps)
    run = Dynamics(
        flat, flat, one, one, np.full((steps, 1), noise, np.float32), capacity, runaway_drift, 1.0, 1.0
    )
    ensemble = empty_ensemble(run)

    def overshoot(log_gain: float) -> float:
        evolve(run, math.exp(log_gain), ensemble)
        return math.log(ensemble.latest[0, 0] / runaway_drift)

    return math.exp(brentq(overshoot, -20, 5, xtol=1e-6))
