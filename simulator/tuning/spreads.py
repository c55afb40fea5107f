"""From the errors on runs that the fit left out: how wide ranges must be, and how far a log's fit carries."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations, permutations
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

import numpy as np

from ..catalogue.cases import Case
from ..config import Config
from ..factors.reach import distance
from ..result.time_errors import SOURCES, Exposure, Spreads, draw_errors
from .held_out import RANGE_SHARE
from .solver import Vector

TIMERS = {"sampling": "generation_s", "training": "train_s", "push": "sync_s"}
# Assumed for what no timer measures: the stack's spread and the setting's, before both are scaled to cover.
UNTIMED = {"overhead_s": (0.7, 0.4), "schedule": (0.0, 0.08)}
HALF_WIDTH = NormalDist().inv_cdf(0.5 + RANGE_SHARE / 2)
SCALES = np.arange(0.05, 3, 0.02)
# A framework's width is that of its own studies, and of so many that are like the rest.
BORROWED_STUDIES = 2


class Miss(NamedTuple):
    case: Case
    config: Config
    exposure: Exposure
    errors: dict[str, float]  # The logarithm of measured over predicted, by field.


def tune_spreads(known: Sequence[Miss], unknown: Sequence[Miss], frameworks: Sequence[str]) -> dict[str, Any]:
    """`known` were predicted with their framework's constants, and `unknown` by a fit that never saw it."""
    shape = _shape(known)
    pairs = _pairs(known)

    def pair_widths(scale: float) -> Vector:
        return np.asarray(np.sqrt(pair_variances[0] + scale**2 * pair_variances[1]))

    pair_variances = np.array(
        [
            [
                np.var(draw_errors(one.exposure, part) - draw_errors(other.exposure, part))
                for one, other in pairs
            ]
            for part in (shape._replace(setting=0 * shape.setting), shape._replace(stack=0 * shape.stack))
        ]
    )
    pair_errors = np.array([one.errors["step_time_s"] - other.errors["step_time_s"] for one, other in pairs])
    scale = _least_scale(pair_errors, _weights([one for one, _ in pairs]), pair_widths)
    shape = shape._replace(setting=scale * shape.setting)

    known, unknown = _absolute(known), _absolute(unknown)

    def stack_scale(framework: str, without: str | None = None) -> float:
        misses = [
            each for each in (known if framework in frameworks else unknown) if each.case.study != without
        ]
        weights = _weights(misses)
        if framework in frameworks:
            is_own = np.array([each.config.framework == framework for each in misses])
            weights = weights * np.where(is_own, 1, BORROWED_STUDIES / weights[~is_own].sum())
        errors = np.array([each.errors["step_time_s"] for each in misses])
        return _least_scale(errors, weights, lambda scale: _widths(misses, shape, scale))

    def coverage(misses: Sequence[Miss], framework_of: Callable[[Miss], str]) -> float:
        """With each study's range found without it."""
        scales = {
            key: stack_scale(*key) for key in {(framework_of(each), each.case.study) for each in misses}
        }
        return fmean(
            abs(each.errors["step_time_s"])
            <= HALF_WIDTH * _widths([each], shape, scales[framework_of(each), each.case.study]).item()
            for each in misses
        )

    scales = {name: stack_scale(name) for name in ("generic", *frameworks)}
    return {
        "spreads": {
            # Naming a framework adds knowledge, so it never widens the range.
            "stack": {
                name: _named(min(scale, scales["generic"]) * shape.stack) for name, scale in scales.items()
            },
            "setting": _named(shape.setting),
        },
        "coverage": {
            "with_framework": coverage(known, lambda each: each.config.framework),
            "knobs_only": coverage(unknown, lambda _: "generic"),
            "pairs": float(np.mean(np.abs(pair_errors) <= HALF_WIDTH * pair_widths(scale))),
        },
        "range_factors": {
            "time": math.exp(HALF_WIDTH * np.median(_widths(unknown, shape, scales["generic"])))
        },
    }


def tune_reach(misses: Sequence[Miss]) -> dict[str, float]:
    """The slope of one run's error on a sibling's, by how far apart they are. Each study weighs the same."""
    sums: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for study in _by_study(_absolute(misses)):
        for one, other in permutations(study, 2):
            for source in ("sampling", "training"):
                field = (
                    TIMERS[source]
                    if TIMERS[source] in one.errors.keys() & other.errors.keys()
                    else "step_time_s"
                )
                if apart := distance(other.config, one.config, source):
                    sums[apart][one.case.study].append(
                        (one.errors[field] * other.errors[field], one.errors[field] ** 2)
                    )
    totals = {
        apart: np.sum([np.mean(each, axis=0) for each in found.values()], axis=0)
        for apart, found in sums.items()
    }
    return {apart: float(np.clip(shared / total, 0, 1)) for apart, (shared, total) in sorted(totals.items())}


def length_deciles(misses: Sequence[Miss]) -> list[float]:
    """Of the stated mean length over half the horizon."""
    stated = [each for each in misses if "mean_response_tokens" in each.case.config]
    shares = np.array([2 * each.config.mean_response_tokens / each.config.horizon for each in stated])
    order = shares.argsort()
    ranks = np.cumsum(_weights(stated)[order])
    return [float(each) for each in np.interp(np.linspace(0, ranks[-1], 11), ranks, shares[order])]


def _shape(misses: Sequence[Miss]) -> Spreads:
    """Each timer's spread between studies, and within them."""
    found = dict(UNTIMED)
    for source, field in TIMERS.items():
        studies = _by_study([each for each in misses if field in each.errors and not each.case.ratios_only])
        errors = [[each.errors[field] for each in study] for study in studies]
        within = fmean(float(np.var(each, ddof=1)) for each in errors if len(each) > 1)
        found[source] = math.sqrt(fmean(fmean(each) ** 2 for each in errors)), math.sqrt(within)
    return Spreads(*np.array([found[source] for source in SOURCES]).T)


def _widths(misses: Sequence[Miss], spreads: Spreads, stack_scale: float) -> Vector:
    shares = np.array([each.exposure.shares for each in misses])
    return np.asarray(np.sqrt(shares**2 @ ((stack_scale * spreads.stack) ** 2 + spreads.setting**2)))


def _least_scale(errors: Vector, weights: Vector, widths: Callable[[float], Vector]) -> float:
    covers = (
        scale
        for scale in SCALES
        if np.average(np.abs(errors) <= HALF_WIDTH * widths(scale), weights=weights) >= RANGE_SHARE
    )
    return float(next(covers, SCALES[-1]))


def _weights(misses: Sequence[Miss]) -> Vector:
    sizes = Counter(each.case.study for each in misses)
    return np.array([1 / sizes[each.case.study] for each in misses])


def _absolute(misses: Sequence[Miss]) -> list[Miss]:
    return [each for each in misses if "step_time_s" in each.errors and not each.case.ratios_only]


def _pairs(misses: Sequence[Miss]) -> list[tuple[Miss, Miss]]:
    studies = _by_study([each for each in misses if "step_time_s" in each.errors])
    return [
        (one, other)
        for study in studies
        for one, other in combinations(study, 2)
        if one.config != other.config
    ]


def _by_study(misses: Sequence[Miss]) -> list[list[Miss]]:
    studies = defaultdict(list)
    for each in misses:
        studies[each.case.study].append(each)
    return list(studies.values())


def _named(spreads: Vector) -> dict[str, float]:
    return dict(zip(SOURCES, spreads.tolist(), strict=True))
