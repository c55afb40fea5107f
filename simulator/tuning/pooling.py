"""`make profile`: pool the models' own profiles, in data/measured/, into the shipped one.

Each term's ratio to its base is pooled in logarithms, by a random-effects meta-analysis (DerSimonian and Laird).
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from ..data import DATA
from ..profile.profile import MAX_RELATIVE_ERROR, PROFILE_VERSION, Z_95, Profile
from ..profile.terms import Belief, as_measured, base_of

MEASURED = DATA / "measured"


def pool(members: Sequence[Profile]) -> dict[str, Any]:
    names = sorted({term for member in members for term in member.terms})
    by_model = {term: _by_model(members, term) for term in names}
    spreads = _spreads(by_model)
    ratios = {term: _mean(by_model[term], spreads[term]) for term in names}

    def level(term: str | None) -> float:
        return 1.0 if term is None else ratios[term].value * level(base_of(term))

    def interval(term: str) -> list[float]:
        """For a model that is not among these, given the level of the term's base."""
        factor = math.exp(Z_95 * min(math.hypot(ratios[term].log_sd, spreads[term]), 1.0))
        return [_rounded(level(term) / factor), _rounded(level(term) * factor)]

    largest = max(members, key=lambda member: len(member.terms))
    plots = {name: (largest.details or {}).get(name) for name in ("by_layer", "leak", "orderings")}
    return {
        "version": PROFILE_VERSION,
        "source": largest.source.model_dump()
        | dict.fromkeys(("layers", "hidden", "vocabulary", "routed_experts"), 0)
        | {
            "model": ", ".join(sorted({member.source.model.rpartition("/")[2] for member in members})),
            "tokens": sum(member.source.tokens for member in members),
        },
        "terms": {term: _rounded(level(term)) for term in names},
        "relative_errors": {term: round(ratios[term].log_sd, 3) for term in names},
        "spread": {term: round(spreads[term], 3) for term in names},
        "details": {
            "intervals": {term: interval(term) for term in names},
            "plotted_model": largest.source.model,
        }
        | plots,
    }


def _by_model(members: Sequence[Profile], term: str) -> list[Belief]:
    """Runs on one model measure the same thing. One that found nothing above zero has no logarithm."""
    runs = defaultdict(list)
    for member in members:
        if (ratio := as_measured(member, term, base_of(term))) and ratio.value > 0:
            runs[member.source.model].append(ratio)
    return [_mean(ratios, 0.0) for ratios in runs.values()]


def _mean(ratios: Sequence[Belief], spread: float) -> Belief:
    if not ratios:
        return Belief(0.0, 0.0)
    values, sds = np.array(ratios).T
    weights = 1 / (sds**2 + spread**2)
    error = min(weights.sum() ** -0.5, MAX_RELATIVE_ERROR)
    return Belief(math.exp(np.average(np.log(values), weights=weights)), float(error))


def _excess_variance(ratios: Sequence[Belief]) -> float:
    """How much more the models differ than their errors explain."""
    values, sds = np.array(ratios).T
    weights = sds**-2.0
    scatter = weights @ np.log(values / _mean(ratios, 0.0).value) ** 2
    return max(0.0, float((scatter - len(ratios) + 1) / (weights.sum() - weights @ weights / weights.sum())))


def _spreads(by_model: dict[str, list[Belief]]) -> dict[str, float]:
    """A few models say little of a spread, so the median among terms of its kind counts as one more."""
    own = {term: _excess_variance(ratios) for term, ratios in by_model.items() if len(ratios) > 1}
    spreads = {}
    for term, ratios in by_model.items():
        usual = median([variance for other, variance in own.items() if _kind(other) == _kind(term)] or [0.0])
        if term.startswith("position.") and len(ratios) == 1:  # Another model may not grow at all.
            usual = math.log(ratios[0].value) ** 2
        spreads[term] = (
            math.sqrt((usual + own.get(term, 0.0) * (len(ratios) - 1)) / len(ratios)) if ratios else 0.0
        )
    return spreads


def _kind(term: str) -> str:
    base = base_of(term)
    if base is None:
        return term.rpartition(".")[2]
    return "format" if base.startswith("noise.") else "option"


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def read_members() -> list[Profile]:
    return [Profile.model_validate(json.loads(path.read_bytes())) for path in sorted(MEASURED.glob("*.json"))]


if __name__ == "__main__":
    (DATA / "profile.json").write_text(json.dumps(pool(read_members()), indent=1) + "\n")
