"""Simulate a list of cases, and report each beside its measurement, with the error figures."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..catalogue.cases import Case, parse_cases, shipped_cases
from ..config import Config
from ..config.files import read_bytes
from ..data import TUNED_STABILITY, TUNED_TIME, tuned_part
from ..errors import InputError, closest, quote
from ..profile import Profile
from ..result.simulation import simulate
from ..search.parallel import in_parallel
from .parts import PARTS, predict_part, score_parts, shipped_part_cases
from .scoring import Figure, Outcome, error_figures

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
            return Outcome(case, simulate(Config(**case.config), profile)["summary"])
        except InputError as error:
            return Outcome(case, None, str(error))
        finally:
            progress()

    outcomes = list(in_parallel(run, cases or shipped_cases() + shipped_part_cases()))
    report = {
        "cases": [
            case.model_dump() | {"predicted": predicted, "refusal": refusal}
            for case, predicted, refusal in outcomes
        ],
        "figures": error_figures([outcome for outcome in outcomes if not outcome.case.part]),
        "parts": score_parts(outcomes),
        "refused": sum(outcome.predicted is None for outcome in outcomes),
        "warnings": _list_warnings(outcomes),
    }
    if not cases and profile is None:
        report["cross_validated"] = {scheme: _stored_figures(scheme) for scheme in ("by_study", "by_setup")}
        report["parts_held_out"] = _stored_parts()
    return report


def stored_evidence() -> dict[str, Any]:
    """The shipped cases with their predictions, as tuning stored them."""
    cases = sorted(shipped_cases(), key=lambda case: not case.is_timed)
    rows = zip(cases, TUNED_TIME["predictions"] + TUNED_STABILITY["predictions"], strict=True)
    return {
        "cases": [case.model_dump() | predictions for case, predictions in rows],
        "figures": {scheme: _stored_figures(scheme) for scheme in TUNED_TIME["figures"]},
        "parts": _stored_parts(),
        "range_factors": TUNED_TIME["range_factors"] | TUNED_STABILITY["range_factors"],
    }


def _stored_parts() -> dict[str, Any]:
    return {name: tuned_part(name)["held_out"] for name in PARTS}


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
