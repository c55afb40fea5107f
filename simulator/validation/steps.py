"""The error of whole steps, by study. Real users' runs are scored apart from vendors' benchmarks."""

from collections import defaultdict
from collections.abc import Sequence

from ..catalogue.cases import part_cases
from .parts import Score, score_by_study
from .scoring import Outcome

CASE_TURNS = 50_000  # The window in which a shipped run is timed, so that all of them take seconds.
LABELS = {"runs": "Step time of users' runs", "throughput": "Step time of vendors' benchmarks"}


def score_steps(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Score]]:
    """In the shape of `score_parts`. Cases that don't ship with halfbyte are under `steps`."""
    files = {case.id: name for name in LABELS for case in part_cases(name)}
    groups = defaultdict(list)
    for each in outcomes:
        if each.case.has("step_time_s") and not (each.case.ratios_only or each.case.part):
            groups[files.get(each.case.id, "steps")].append(each)
    return {
        name: {"step_time_s": score_by_study(found, "step_time_s", LABELS.get(name, "Step time"), "error")}
        for name, found in groups.items()
    }
