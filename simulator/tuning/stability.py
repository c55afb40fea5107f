"""Tuning the stability constants: mismatch to the gaps, then drift to the collapses, then reward to the scores."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..catalogue.cases import Case
from ..config import Config
from ..data.rows import shorten
from ..profile import shipped_profile
from ..result.prediction import predict
from ..stability.constants import Constants, DriftConstants, MismatchConstants, RewardConstants
from ..stability.drift import reward_curve
from ..stability.dynamics import Dynamics, typical_run
from ..stability.mismatch import Mismatch, estimate_mismatch
from ..stability.weighting import weigh_mismatch
from ..throughput.timing import Timing
from ..validation.scoring import gap_ratios, stability_figures
from .held_out import assess
from .lab_effects import measure_effects
from .lab_scale import tune_lab
from .solver import Vector, solve
from .survival import excess_gain, survival_errors

# How far published runs scatter around any model, in logarithms.
GAP_SIGMA = 0.05
SCORE_SIGMA = 0.02
STORED_FIELDS = ("logprob_gap", "kl", "stability_margin", "collapse_risk", "collapse_step", "final_reward")

# Runs that hold are rarely published, and alone the cases would have the defaults collapse near step 500.
# So tuning takes it as given that BF16 with truncated weights has these margins, by lag. This is our assumption.
ASSUMED_MARGINS = {1: 0.45, 4: 0.15}
ASSUMPTION_SIGMA = 0.02


class Run(NamedTuple):
    case: Case
    config: Config
    timing: Timing


def retune(cases: Sequence[Case]) -> dict[str, Any]:
    """The content of data/tuned_stability.json."""
    published, assumed = [case for case in cases if not case.is_timed], assumed_cases()
    runs = {
        case.id: Run(case, config := Config(**case.config), predict(config).timing)
        for case in (*published, *assumed)
    }
    priors = _rounded(measure_effects(Constants()))

    def tune(kept: Sequence[Case]) -> Constants:
        return tune_stability([runs[case.id] for case in (*kept, *assumed)], priors)

    def predict_case(case: Case, constants: Constants) -> dict[str, Any]:
        summary = predict(runs[case.id].config, None, runs[case.id].timing, constants).summary
        return {name: summary[name] for name in STORED_FIELDS}

    shipped = _rounded(tune(published))
    record = assess(published, shipped, tune, predict_case, stability_figures, {"gap": gap_ratios})
    return {"constants": shipped.values("tuned", "lab"), "lab": tune_lab(shipped)} | record


def _rounded(constants: Constants) -> Constants:
    """As the file will hold them, so that its predictions are those of the shipped model."""
    return constants.with_values(
        {name: shorten(value) for name, value in constants.values("tuned", "lab").items()}
    )


def assumed_cases() -> list[Case]:
    return [
        Case(id=f"assumed-lag-{lag}", config={"off_policy": lag}, measured={"stability_margin": margin})
        for lag, margin in ASSUMED_MARGINS.items()
    ]


def tune_stability(runs: Sequence[Run], start: Constants) -> Constants:
    constants = start._replace(mismatch=_tune_mismatch(runs, start.mismatch))
    constants = constants._replace(drift=_tune_drift(runs, constants))
    return constants._replace(reward=_tune_reward(runs, constants))


def _tune_mismatch(runs: Sequence[Run], start: MismatchConstants) -> MismatchConstants:
    logged = [run for run in runs if run.case.has("logprob_gap") or run.case.has("kl")]

    def error(run: Run, constants: MismatchConstants) -> float:
        kl = _mismatch(run, constants).kl[run.timing.steady].mean()
        gap = run.case.value("logprob_gap")
        measured_kl = constants.kl_per_squared_gap * gap**2 if gap else run.case.value("kl")
        return math.log(kl / measured_kl) / 2 / GAP_SIGMA

    return solve(start, lambda constants: np.array([error(run, constants) for run in logged]))


def _tune_drift(runs: Sequence[Run], constants: Constants) -> DriftConstants:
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


def _tune_reward(runs: Sequence[Run], constants: Constants) -> RewardConstants:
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
            rewards = [float(reward_curve(_typical(*each, trial))[-1]) for each in study]
            points = zip(rewards, (run.case.value("score") for run, _ in study), strict=True)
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
