"""Simulate a list of cases, and report each beside its measurement, with the error figures."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..catalogue.cases import Case, parse_cases, part_cases, shipped_cases
from ..config.files import read_bytes
from ..data import TUNED_STABILITY, TUNED_TIME, tuned_part
from ..errors import InputError, closest, quote
from ..factors.refit import refitted
from ..profile import Profile, shipped_profile
from ..result.simulation import simulate
from ..search.parallel import in_parallel
from ..throughput.window import BUDGET_TURNS
from .collapse import reliability, stability_figures
from .ledger import check_claims, shipped_ledger
from .parts import PARTS, predict_part, score_parts, shipped_part_cases
from .published import case_config, read_run, risks_given_others
from .scoring import Figure, Outcome, time_figures
from .steps import CASE_TURNS, score_steps

NOT_IN_SUMMARY = ("collapsed", "score")


def load_cases(path: str | Path) -> list[Case]:
    return parse_cases(read_bytes(Path(path)), str(path))


def validate(
    cases: Sequence[Case] | None = None,
    profile: Profile | None = None,
    progress: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Without cases, the shipped ones. The model was tuned to those, so their held-out figures come too."""

    def run(case: Case) -> Outcome:
        try:
            if case.part:
                return Outcome(case, predict_part(case, profile))
            budget_turns = BUDGET_TURNS if cases else CASE_TURNS
            return Outcome(case, simulate(case_config(case), profile, budget_turns=budget_turns)["summary"])
        except InputError as error:
            return Outcome(case, None, str(error))
        finally:
            progress()

    outcomes = list(in_parallel(run, cases or shipped_cases() + shipped_part_cases()))
    outcomes = _with_known_runs(outcomes, refitted(profile or shipped_profile()))
    report = {
        "cases": [
            case.model_dump() | {"predicted": predicted, "refusal": refusal}
            for case, predicted, refusal in outcomes
        ],
        "figures": error_figures([outcome for outcome in outcomes if not outcome.case.part]),
        "parts": score_parts(outcomes) | score_steps(outcomes),
        "reliability": reliability(outcomes),
        "refused": sum(outcome.predicted is None for outcome in outcomes),
        "warnings": _list_warnings(outcomes),
    }
    if not cases and profile is None:
        report["cross_validated"] = {scheme: _stored_figures(scheme) for scheme in ("by_study", "by_setup")}
        report["parts_held_out"] = _stored_parts()
        report["range_coverage"] = TUNED_TIME["coverage"]
        report["reliability_held_out"] = TUNED_STABILITY["reliability"]
    if not cases:
        report["ledger"] = check_claims(profile) if profile else shipped_ledger()
    return report


def error_figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
    return time_figures(outcomes) | stability_figures(outcomes)


def _with_known_runs(outcomes: list[Outcome], profile: Profile) -> list[Outcome]:
    runs = {
        index: read_run(case, profile)
        for index, (case, predicted, _) in enumerate(outcomes)
        if predicted and case.study and case.has("collapsed")
    }
    return [
        each._replace(predicted=each.predicted | risks_given_others(runs[index], runs.values()))
        if each.predicted and index in runs
        else each
        for index, each in enumerate(outcomes)
    ]


def stored_predictions() -> list[dict[str, Any]]:
    """The shipped cases with their predictions, as tuning stored them."""
    cases = sorted(shipped_cases(), key=lambda case: not case.is_timed)
    rows = zip(cases, TUNED_TIME["predictions"] + TUNED_STABILITY["predictions"], strict=True)
    return [case.model_dump() | predictions for case, predictions in rows]


def stored_evidence() -> dict[str, Any]:
    return {
        "cases": stored_predictions(),
        "figures": {scheme: _stored_figures(scheme) for scheme in TUNED_TIME["figures"]},
        "parts": _stored_parts(),
        "reliability": TUNED_STABILITY["reliability"],
        "part_cases": [
            case.model_dump() | predictions
            for name in PARTS
            for case, predictions in zip(part_cases(name), tuned_part(name)["predictions"], strict=True)
        ],
        "range_coverage": TUNED_TIME["coverage"],
        "range_factors": TUNED_TIME["range_factors"] | TUNED_STABILITY["range_factors"],
    }


def _stored_parts() -> dict[str, Any]:
    return {name: tuned_part(name)["held_out"] for name in PARTS} | dict(TUNED_TIME["held_out"])


def _stored_figures(scheme: str) -> dict[str, Figure]:
    return {**TUNED_TIME["figures"][scheme], **TUNED_STABILITY["figures"][scheme]}


def _list_warnings(outcomes: list[Outcome]) -> list[str]:
    found = []
    for case, predicted, _ in outcomes:
        known = [*(predicted or case.measured), *NOT_IN_SUMMARY]
        for name in case.measured:
            if name not in known:
                way_out = f"Did you mean {guess}?" if (guess := closest(name, known)) else "Remove it."
                found.append(f"No result has {quote(name)}, so nothing is compared with it. {way_out}")
        if not case.study and (case.ratios_only or case.has("score")):
            found.append("Ratios and scores compare only within a study. Give those cases a `study`.")
    return list(dict.fromkeys(found))
