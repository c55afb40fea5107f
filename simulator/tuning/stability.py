"""Fitting the stability constants: mismatch to the gaps, then drift to the collapses, then reward to the scores."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..catalogue.cases import Case
from ..config import Config
from ..profile import shipped_profile
from ..stability.constants import Constants, DriftConstants, MismatchConstants, RewardConstants
from ..stability.drift import reward_curve
from ..stability.dynamics import Dynamics, typical_run
from ..stability.mismatch import Mismatch, estimate_mismatch
from ..stability.weighting import weigh_mismatch
from ..throughput.timing import Timing
from .solver import Vector, solve
from .survival import excess_gain, survival_errors

# How far published runs scatter around any model, in logarithms.
GAP_SIGMA = 0.05
SCORE_SIGMA = 0.02

# Runs that hold are rarely published, and alone the cases would have the defaults collapse near step 500.
# So the fit takes it as given that BF16 with truncated weights has these margins, by lag. This is our assumption.
ASSUMED_MARGINS = {1: 0.45, 4: 0.15}
ASSUMPTION_SIGMA = 0.02


class Run(NamedTuple):
    case: Case
    config: Config
    timing: Timing


def assumed_cases() -> list[Case]:
    return [
        Case(id=f"assumed-lag-{lag}", config={"off_policy": lag}, measured={"stability_margin": margin})
        for lag, margin in ASSUMED_MARGINS.items()
    ]


def fit_stability(runs: Sequence[Run], start: Constants) -> Constants:
    constants = start._replace(mismatch=_fit_mismatch(runs, start.mismatch))
    constants = constants._replace(drift=_fit_drift(runs, constants))
    return constants._replace(reward=_fit_reward(runs, constants))


def _fit_mismatch(runs: Sequence[Run], start: MismatchConstants) -> MismatchConstants:
    logged = [run for run in runs if run.case.has("logprob_gap") or run.case.has("kl")]

    def error(run: Run, constants: MismatchConstants) -> float:
        kl = _mismatch(run, constants).kl[run.timing.steady].mean()
        gap = run.case.value("logprob_gap")
        measured_kl = constants.kl_per_squared_gap * gap**2 if gap else run.case.value("kl")
        return math.log(kl / measured_kl) / 2 / GAP_SIGMA

    return solve(start, lambda constants: np.array([error(run, constants) for run in logged]))


def _fit_drift(runs: Sequence[Run], constants: Constants) -> DriftConstants:
    known = [run for run in runs if run.case.has("collapsed") or run.case.has("score")]
    published = [(run, _mismatch(run, constants.mismatch)) for run in known]
    assumed = [(run, _mismatch(run, constants.mismatch)) for run in runs if run.case.has("stability_margin")]

    def residuals(drift: DriftConstants) -> Vector:
        trial = constants._replace(drift=drift)
        errors = survival_errors([(run.case, _typical(run, mismatch, trial)) for run, mismatch in published])
        for run, mismatch in assumed:
            excess = excess_gain(_typical(run, mismatch, trial), run.config.steps)
            shortfall = excess - math.log(1 - run.case.value("stability_margin"))
            errors.append(max(0.0, shortfall) / ASSUMPTION_SIGMA)
        return np.array(errors)

    return solve(constants.drift, residuals)


def _fit_reward(runs: Sequence[Run], constants: Constants) -> RewardConstants:
    """Within a study, rewards should differ as scores do."""
    studies: dict[str, list[tuple[Run, Mismatch]]] = {}
    for run in runs:
        if run.case.has("score"):
            studies.setdefault(run.case.study, []).append((run, _mismatch(run, constants.mismatch)))

    def lead(a: float, b: float) -> float:
        return math.asinh(2 * (a - b) / (a + b) / SCORE_SIGMA)  # So that order counts for more than size.

    def residuals(reward: RewardConstants) -> Vector:
        trial, errors = constants._replace(reward=reward), []
        for study in studies.values():
            points = [(_final_reward(_typical(*each, trial)), each[0].case.value("score")) for each in study]
            # A study of n runs has n (n - 1) / 2 pairs, but only n runs' worth of evidence.
            errors += [
                (lead(a[0], b[0]) - lead(a[1], b[1])) / math.sqrt(len(study))
                for a, b in combinations(points, 2)
            ]
        return np.array(errors)

    return solve(constants.reward, residuals)


def _mismatch(run: Run, constants: MismatchConstants) -> Mismatch:
    return estimate_mismatch(run.config, shipped_profile(), run.timing, constants)


def _typical(run: Run, mismatch: Mismatch, constants: Constants) -> Dynamics:
    weighted_kl = weigh_mismatch(run.config, mismatch, constants.drift)
    return typical_run(
        run.config, mismatch, weighted_kl, run.timing.series["mean_response_tokens"], constants
    )


def _final_reward(run: Dynamics) -> float:
    return float(reward_curve(run)[-1])
