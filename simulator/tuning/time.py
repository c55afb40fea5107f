"""Tuning what an RL stack adds to whole runs, with the three parts frozen.

While the same side stays the bottleneck, times are nearly linear in these constants. So tuning linearises the
engine, solves on that, and repeats; and a fold solves on the last linearisation, with no engine run.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..catalogue.cases import TIME_FIELDS, Case
from ..catalogue.constants import tuned_names
from ..catalogue.frameworks import FRAMEWORKS
from ..config import Config
from ..result.time_errors import find_exposure
from ..throughput.costs import estimate_costs
from ..throughput.layout import plan_layout
from ..throughput.stack import StackConstants, stack_constants
from ..throughput.timing import Timing, time_with_costs
from ..validation.scoring import Outcome, time_figures
from ..validation.steps import CASE_TURNS, score_steps
from .held_out import SCHEMES
from .solver import Vector, as_vector, doubts, solve, with_values
from .spreads import Miss, length_deciles, tune_reach, tune_spreads

# How far each figure scatters within a study, in logarithms, and as much again between studies.
SCATTER = {"step_time_s": 0.15, "generation_s": 0.25, "train_s": 0.25, "sync_s": 0.6}
ROUNDS = 2
LEAST_STUDIES = 3  # For a framework to have constants of its own.
FRAMEWORK_DOUBT = 1 / 3  # How far those may lie from the shared ones, as a share of the priors' doubt.

Stacks = dict[str, StackConstants]  # By framework.


class Row(NamedTuple):
    """One measured figure, and the engine's at `values` of the constants, with its slopes."""

    case: Case
    field: str
    measured_s: float
    values: Vector
    seconds: float
    slopes: Vector


def retune(cases: Sequence[Case]) -> dict[str, Any]:
    """The content of data/tuned_time.json."""
    timed = [case for case in cases if case.is_timed]
    # The optimum hardly depends on the start, which only saves rounds of the engine.
    stacks, rows = tune_stacks(timed, {name: stack_constants(name) for name in FRAMEWORKS}, ROUNDS)

    def tune(kept: Sequence[Case]) -> Stacks:
        ids = {case.id for case in kept}
        return solve_stacks([row for row in rows if row.case.id in ids], stacks["generic"])

    folds = {"fitted": [stacks] * len(timed)}
    for scheme, group_of in SCHEMES.items():
        found = {
            group: tune([case for case in timed if group_of(case) != group])
            for group in set(map(group_of, timed))
        }
        folds[scheme] = [found[group_of(case)] for case in timed]
    checks = {
        scheme: [_check(case, stack_of(case, fold)) for case, fold in zip(timed, each, strict=True)]
        for scheme, each in folds.items()
    }
    outcomes = {scheme: [outcome for outcome, _ in each] for scheme, each in checks.items()}
    known = [miss for _, miss in checks["by_study"]]
    # A stack that isn't named may be one that no case ran on.
    others = {
        name: tune([case for case in timed if _framework(case) != name])["generic"]
        for name in stacks
        if name != "generic"
    }
    unknown = [
        _check(case, others.get(_framework(case), fold["generic"]))[1]
        for case, fold in zip(timed, folds["by_study"], strict=True)
    ]
    return {
        "constants": {
            framework: {name: getattr(stack, name) for name in tuned_names(stack)}
            for framework, stack in stacks.items()
        },
        **tune_spreads(known, unknown, [name for name in stacks if name != "generic"]),
        "length_deciles": length_deciles(known),
        "reach": tune_reach(known),
        "held_out": score_steps(outcomes["by_study"]),
        "figures": {scheme: time_figures(each) for scheme, each in outcomes.items()},
        "predictions": [
            {"id": case.id} | {scheme: each[index].predicted for scheme, each in outcomes.items()}
            for index, case in enumerate(timed)
        ],
    }


def _check(case: Case, stack: StackConstants) -> tuple[Outcome, Miss]:
    config = Config(**case.config)
    timing = time_under(config, stack)
    predicted = {name: timing.summary[name] for name in filter(case.has, TIME_FIELDS)}
    errors = {
        name: math.log(value / timing.summary[name])
        for name, value in _measured_s(case, timing.summary).items()
    }
    return Outcome(case, predicted), Miss(case, config, find_exposure(config, timing), errors)


def time_under(config: Config, stack: StackConstants) -> Timing:
    layout = plan_layout(config)
    return time_with_costs(
        config, layout, estimate_costs(config, layout, stack=stack), budget_turns=CASE_TURNS
    )


def _measured_s(case: Case, summary: dict[str, float]) -> dict[str, float]:
    found = {field: case.value(field) for field in filter(case.has, SCATTER)}
    if case.has("tokens_per_s"):
        found.setdefault(
            "step_time_s", summary["step_time_s"] * summary["tokens_per_s"] / case.value("tokens_per_s")
        )
    return found


def tune_stacks(cases: Sequence[Case], start: Stacks, rounds: int) -> tuple[Stacks, list[Row]]:
    for _ in range(rounds):
        rows = [row for case in cases for row in _linearise(case, stack_of(case, start))]
        start = solve_stacks(rows, start["generic"])
    return start, rows


def stack_of(case: Case, stacks: Stacks) -> StackConstants:
    return stacks.get(_framework(case), stacks["generic"])


def _framework(case: Case) -> str:
    return str(case.config.get("framework", "generic"))


def _linearise(case: Case, around: StackConstants) -> list[Row]:
    config, values = Config(**case.config), as_vector(around)
    # As wide as each constant's doubt. In a narrower secant the engine's jitter would pass for a slope.
    nudges = values * (doubts(around) - 1)
    layout = plan_layout(config)
    timed: dict[bytes, dict[str, float]] = {}

    def summary(values: Vector) -> dict[str, float]:
        stack = with_values(around, values)
        # Many constants don't bear on a given case.
        key = np.hstack(estimate_costs(config, layout, stack=stack)).tobytes()
        if key not in timed:
            timed[key] = time_under(config, stack).summary
        return timed[key]

    base, nudged = summary(values), [summary(values + row) for row in np.diag(nudges)]
    return [
        Row(
            case,
            field,
            seconds,
            values,
            base[field],
            np.array([each[field] - base[field] for each in nudged]) / nudges,
        )
        for field, seconds in _measured_s(case, base).items()
    ]


def solve_stacks(rows: Sequence[Row], start: StackConstants) -> Stacks:
    """The constants that all runs share, and then each framework's, held near those."""
    shared = _solve(rows, start)
    studies = {(_framework(row.case), row.case.study) for row in rows if not row.case.ratios_only}
    counts = Counter(framework for framework, _ in studies)
    return {
        name: _solve([row for row in rows if _framework(row.case) == name], shared, FRAMEWORK_DOUBT)
        for name in sorted(counts)
        if counts[name] >= LEAST_STUDIES
    } | {"generic": shared}


def _solve(rows: Sequence[Row], start: StackConstants, doubt_share: float | None = None) -> StackConstants:
    cases, fields, *numbers = zip(*rows, strict=True)
    measured_s, values, seconds, slopes = map(np.array, numbers)
    keys = [f"{case.study} {field}" for case, field in zip(cases, fields, strict=True)]
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # Whitening keeps a study's shared error from counting once a row. Where only ratios count, all of it goes.
    shared = (
        np.where([case.ratios_only for case in cases], 1, 1 - 1 / np.sqrt(1 + sizes[groups])) / sizes[groups]
    )
    scatter = np.array([SCATTER[field] for field in fields])

    def residuals(stack: StackConstants) -> Vector:
        predicted_s = np.maximum(seconds + ((as_vector(stack) - values) * slopes).sum(axis=1), seconds / 10)
        errors = np.log(predicted_s / measured_s)
        return np.asarray((errors - shared * np.bincount(groups, errors)[groups]) / scatter)

    return solve(start, residuals, doubt_share)
