"""Cases that measure one part of a step alone: their predictions, and their errors by study."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from ...catalogue.cases import Case, part_cases
from ...errors import InputError
from ...profile import Profile
from ..scoring import Figure, Outcome, make_figure, ratio
from . import decode, sync, train

PARTS = {"decode": decode.PART, "train": train.PART, "sync": sync.PART}


class Score(Figure):
    """The median over studies of the median within each, so that one long table doesn't decide it."""

    studies: dict[str, Figure]


def shipped_part_cases() -> list[Case]:
    return [case for name in PARTS for case in part_cases(name)]


def predict_part(case: Case, profile: Profile | None = None) -> dict[str, float]:
    if case.part not in PARTS:
        raise InputError(f"part is {case.part}. Choose from {', '.join(PARTS)}.")
    part = PARTS[case.part]
    return part.prepare(case, profile)(part.constants)


def score_parts(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Score]]:
    """By part and field, for those that some case measures."""
    scores: dict[str, dict[str, Score]] = {}
    for name, part in PARTS.items():
        for field, label in part.labels.items():
            if found := [each for each in outcomes if each.case.part == name and each.case.has(field)]:
                scores.setdefault(name, {})[field] = score_by_study(found, field, label, part.kind)
    return scores


def score_by_study(outcomes: Sequence[Outcome], field: str, label: str, kind: str) -> Score:
    errors = defaultdict(list)
    for outcome in outcomes:
        times = ratio(outcome, field)
        errors[outcome.case.study].append(abs(times - 1) if kind == "error" else max(times, 1 / times))
    overall = make_figure(f"{label}, median {kind}", kind, [median(each) for each in errors.values()], median)
    studies = {study: make_figure(study, kind, each, median) for study, each in errors.items()}
    return {**overall, "count": len(outcomes), "studies": studies}
