"""Tuning the stability constants: mismatch to the gaps, then drift to the outcomes, then reward to the scores."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..catalogue.cases import Case
from ..data.rows import shorten
from ..profile import shipped_profile
from ..stability.constants import Constants, MismatchConstants, RewardConstants
from ..stability.forecast import Forecast
from ..stability.load import describe_exposure, log_load
from ..stability.mismatch import Mismatch, estimate_mismatch
from ..stability.reward import reward_curve
from ..validation.collapse import reliability, stability_figures
from ..validation.published import Run, read_run, risks_given_others
from ..validation.scoring import Outcome, gap_ratios
from .held_out import assess
from .lab_scale import tune_lab
from .posterior import Evidence, fit_posterior
from .solver import Vector, solve

# How far published runs scatter around any model, in logarithms.
GAP_SIGMA = 0.1
SCORE_SIGMA = 0.02
# A run with no stated outcome that kept half of its study's best score has not collapsed, by our definition.
# Its length is unknown, so it counts for less.
SCORE_ONLY_WEIGHT = 0.3
STORED_FIELDS = ("logprob_gap", "kl", "stability_margin", "collapse_risk", "collapse_step", "final_reward")


def retune(cases: Sequence[Case]) -> dict[str, Any]:
    """The content of data/tuned_stability.json."""
    published = [case for case in cases if not case.is_timed]
    runs = {case.id: read_run(case, shipped_profile()) for case in published}
    shipped = _rounded(tune_stability(list(runs.values()), Constants()))

    def tune(kept: Sequence[Case]) -> Constants:
        # The optimum doesn't depend on the start, which only saves time.
        return tune_stability([runs[case.id] for case in kept], shipped)

    def predict_case(case: Case, constants: Constants) -> dict[str, Any]:
        run = runs[case.id]
        summary = Forecast(run.config, run.profile, run.lag, constants).summary
        knowing = risks_given_others(run, runs.values(), constants)
        return {name: summary[name] for name in STORED_FIELDS} | knowing

    record = assess(published, shipped, tune, predict_case, stability_figures, {"gap": gap_ratios})
    held_out = [
        Outcome(case, row["by_study"]) for case, row in zip(published, record["predictions"], strict=True)
    ]
    return {
        "constants": shipped.values(),
        "scatter": shipped.scatter.tolist(),
        "lab": tune_lab(shipped),
        "reliability": reliability(held_out),
    } | record


def _rounded(constants: Constants) -> Constants:
    """As the file will hold them, so that its predictions are those of the shipped model."""
    values = {name: shorten(value) for name, value in constants.values().items()}
    return constants.with_values(values)._replace(scatter=constants.scatter.round(3) + 0.0)


def tune_stability(runs: Sequence[Run], start: Constants) -> Constants:
    constants = start._replace(mismatch=_tune_mismatch(runs, start))
    constants = fit_posterior(_list_evidence(runs, constants), constants)
    return constants._replace(reward=_tune_reward(runs, constants))


def _tune_mismatch(runs: Sequence[Run], start: Constants) -> MismatchConstants:
    # A cache format that has no knob says nothing of the one that stands in for it.
    exact = [run for run in runs if "true_kv_format" not in run.case.extra]
    logged = [run for run in exact if run.case.has("logprob_gap") or run.case.has("kl")]
    sizes = Counter(run.case.study for run in logged)

    def error(run: Run, constants: MismatchConstants) -> float:
        # With the drift constants at their priors, so that no fold takes anything from its start.
        kl = _mismatch(run, Constants(constants)).steady_kl
        gap = run.case.value("logprob_gap")
        measured_kl = constants.kl_per_squared_gap * gap**2 if gap else run.case.value("kl")
        # A study's rows share a stack, and often one reading, so they count as the root of their number.
        return math.log(kl / measured_kl) / 2 / GAP_SIGMA / math.pow(sizes[run.case.study], 0.25)

    return solve(start.mismatch, lambda constants: np.array([error(run, constants) for run in logged]))


def _list_evidence(runs: Sequence[Run], constants: Constants) -> list[Evidence]:
    by_score = sorted((run.case for run in runs), key=lambda case: case.value("score"))
    best_scores = {case.study: case.value("score") for case in by_score}
    return [
        Evidence(
            case.study,
            run.observe(constants),
            weight=1.0 if case.has("collapsed") else SCORE_ONLY_WEIGHT,
            is_exact=case.has("collapse_step"),
        )
        for run in runs
        if (case := run.case).has("collapsed") or case.value("score") > best_scores[case.study] / 2
    ]


def _tune_reward(runs: Sequence[Run], constants: Constants) -> RewardConstants:
    """Within a study, the rewards of the runs that held should differ as their scores do."""
    studies: dict[str, list[tuple[Run, Mismatch, float]]] = {}
    for run in runs:
        if run.case.has("score") and not run.case.value("collapsed"):
            mismatch = _mismatch(run, constants)
            load = log_load(describe_exposure(run.config, mismatch), constants)
            studies.setdefault(run.case.study, []).append((run, mismatch, load))

    def lead(a: float, b: float) -> float:
        return math.asinh(2 * (a - b) / (a + b) / SCORE_SIGMA)  # So that order counts for more than size.

    def residuals(reward: RewardConstants) -> Vector:
        trial, errors = constants._replace(reward=reward), []
        for study in studies.values():
            points = [
                (
                    reward_curve(run.config, mismatch, load, np.zeros(run.config.steps), trial)[-1],
                    run.case.value("score"),
                )
                for run, mismatch, load in study
            ]
            # A study of n runs has n (n - 1) / 2 pairs, but only n runs' worth of evidence.
            errors += [
                (lead(a[0], b[0]) - lead(a[1], b[1])) / math.sqrt(len(study))
                for a, b in combinations(points, 2)
            ]
        return np.array(errors)

    return solve(constants.reward, residuals)


def _mismatch(run: Run, constants: Constants) -> Mismatch:
    return estimate_mismatch(run.config, run.profile, run.lag, constants)
