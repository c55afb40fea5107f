"""`make fit`: fit every free constant to the shipped cases, cross-validate, and write data/fit.json."""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..catalogue.cases import TIME_FIELDS, Case, shipped_cases
from ..config import Config
from ..data import DATA
from ..data.rows import as_rows_of_json, shorten
from ..result.prediction import predict
from ..stability.constants import Constants
from ..validation.scoring import Outcome, absolute_ratios, error_figures, gap_ratios, study_ratios
from ..writing import write_atomically
from .lab_effects import measure_effects
from .lab_scale import fit_lab
from .stability import Run, assumed_cases, fit_stability
from .step_time import fit_time, time_under

RANGE_SHARE = 0.8

# What a fold leaves out.
SCHEMES: dict[str, Callable[[Case], Hashable]] = {
    "by_study": lambda case: case.study,
    "by_setup": lambda case: ((config := Config(**case.config)).model, config.gpu),
}

Fit = Callable[[Sequence[Case]], Constants]
Predict = Callable[[Case, Constants], dict[str, Any]]


def refit(cases: Sequence[Case]) -> dict[str, Any]:
    timed = [case for case in cases if case.is_timed]
    others = [case for case in cases if not case.is_timed]
    _say("Fitting the time constants")
    priors = _rounded(measure_effects(Constants(time=fit_time(timed, Constants().time, rounds=4))))

    def refit_time(kept: Sequence[Case]) -> Constants:
        # The optimum doesn't depend on the start, which only saves rounds of the engine.
        return priors._replace(time=fit_time(kept, priors.time, rounds=2))

    def predict_time(case: Case, constants: Constants) -> dict[str, Any]:
        return time_under(Config(**case.config), constants.time).summary

    _say("Fitting the stability constants")
    runs = {case.id: _run(case, priors) for case in (*others, *assumed_cases())}

    def refit_stability(kept: Sequence[Case]) -> Constants:
        return fit_stability([runs[case.id] for case in (*kept, *assumed_cases())], priors)

    def predict_stability(case: Case, constants: Constants) -> dict[str, Any]:
        return predict(runs[case.id].config, None, runs[case.id].timing, constants).summary

    constants = _rounded(refit_stability(others))
    outcomes = {
        "fitted": [Outcome(case, predict_time(case, constants)) for case in timed]
        + [Outcome(case, predict_stability(case, constants)) for case in others]
    }
    for scheme, group_of in SCHEMES.items():
        outcomes[scheme] = cross_validate(timed, group_of, refit_time, predict_time)
        outcomes[scheme] += cross_validate(others, group_of, refit_stability, predict_stability)
    return {
        "constants": constants.values("fitted", "lab"),
        "lab": fit_lab(constants),
        "range_factors": _range_factors([outcomes[scheme] for scheme in SCHEMES]),
        "figures": {scheme: error_figures(found) for scheme, found in outcomes.items()},
        "predictions": [
            {"id": row[0].case.id, **dict(zip(outcomes, map(_compared_fields, row), strict=True))}
            for row in zip(*outcomes.values(), strict=True)
        ],
    }


def cross_validate(
    cases: Sequence[Case], group_of: Callable[[Case], Hashable], fit: Fit, predict_case: Predict
) -> list[Outcome]:
    """Predict each case with constants from a fit that saw nothing of its group."""
    folds = {}
    for group in dict.fromkeys(map(group_of, cases)):
        _say(f"Leaving out {group}")
        folds[group] = fit([case for case in cases if group_of(case) != group])
    return [Outcome(case, predict_case(case, folds[group_of(case)])) for case in cases]


def _run(case: Case, constants: Constants) -> Run:
    config = Config(**case.config)
    return Run(case, config, time_under(config, constants.time))


def _range_factors(held_out: list[list[Outcome]]) -> dict[str, float]:
    """The factor that 80% of the held-out cases fall within, under the scheme where that is widest."""

    def factor(ratios: Callable[[list[Outcome]], list[float]]) -> float:
        errors = (np.abs(np.log(ratios(outcomes))) for outcomes in held_out)
        return math.exp(max(np.quantile(each, RANGE_SHARE, method="higher") for each in errors))

    return {
        "time": factor(lambda outcomes: absolute_ratios(outcomes, "step_time_s")),
        "time_on_one_stack": factor(study_ratios),
        "gap": factor(gap_ratios),
    }


def _compared_fields(outcome: Outcome) -> dict[str, Any]:
    stability = ("logprob_gap", "kl", "stability_margin", "collapse_risk", "collapse_step", "final_reward")
    names = filter(outcome.case.has, TIME_FIELDS) if outcome.case.is_timed else stability
    return {name: (outcome.predicted or {})[name] for name in names}


def _rounded(constants: Constants) -> Constants:
    """As the file will hold them, so that its predictions are those of the shipped model."""
    return constants.with_values(
        {name: shorten(value) for name, value in constants.values("fitted", "lab").items()}
    )


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    write_atomically(DATA / "fit.json", as_rows_of_json(refit(shipped_cases()), "predictions"))
