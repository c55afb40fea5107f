"""Tuning the time constants.

Each is a cost, so while the same side stays the bottleneck, times are linear in them. Tuning therefore
linearises the engine, solves on that, and repeats: a few dozen engine runs a case, not thousands.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..catalogue.cases import TIME_FIELDS, Case
from ..catalogue.constants import tuned_names
from ..config import Config
from ..data.rows import shorten
from ..throughput.constants import TimeConstants
from ..throughput.costs import estimate_costs
from ..throughput.layout import plan_layout
from ..throughput.timing import Timing, time_with_costs
from ..validation.scoring import absolute_ratios, study_ratios, time_figures
from .held_out import assess
from .solver import Vector, as_vector, solve, with_values

# How far runs scatter, in logarithms: between software releases, and on one stack.
ABSOLUTE_SIGMA = 0.15
RATIO_SIGMA = 0.1
SECANT_SHARE = 0.25  # Wide enough to step over the engine's own jitter.
WINDOW_ROLLOUTS = 16_384


class Observation(NamedTuple):
    case: Case
    field: str
    seconds: float


def retune(cases: Sequence[Case]) -> dict[str, Any]:
    """The content of data/tuned_time.json."""
    timed = [case for case in cases if case.is_timed]
    found = tune_time(timed, TimeConstants(), rounds=4)
    values = {name: shorten(getattr(found, name)) for name in tuned_names(found)}
    shipped = TimeConstants(**values)
    # The optimum doesn't depend on the start, which only saves rounds of the engine.
    tune = partial(tune_time, start=shipped, rounds=2)
    ranges = {"time": lambda found: absolute_ratios(found, "step_time_s"), "time_on_one_stack": study_ratios}
    return {"constants": values} | assess(timed, shipped, tune, _predict, time_figures, ranges)


def _predict(case: Case, constants: TimeConstants) -> dict[str, Any]:
    summary = time_under(Config(**case.config), constants).summary
    return {name: summary[name] for name in TIME_FIELDS if case.has(name)}


def tune_time(cases: Sequence[Case], start: TimeConstants, rounds: int) -> TimeConstants:
    observations = [each for case in cases for each in _observations(case)]
    for _ in range(rounds if observations else 0):
        start = _improve(observations, start)
    return start


def time_under(config: Config, constants: TimeConstants) -> Timing:
    layout = plan_layout(config)
    return time_with_costs(config, layout, estimate_costs(config, layout, constants=constants))


def _observations(case: Case) -> list[Observation]:
    fields = filter(case.has, ("step_time_s", "generation_s", "train_s", "sync_s"))
    found = [Observation(case, field, case.value(field)) for field in fields]
    if case.has("tokens_per_s") and not case.has("step_time_s"):
        config = Config(**case.config)
        tokens = config.batch_size * config.group_size * config.mean_response_tokens
        found.append(Observation(case, "step_time_s", tokens / case.value("tokens_per_s")))
    return found


def _improve(observations: list[Observation], around: TimeConstants) -> TimeConstants:
    def seconds(constants: TimeConstants) -> Vector:
        return np.array([_window(Config(**each.case.config), constants)[each.field] for each in observations])

    values, base_s = as_vector(around), seconds(around)
    nudges = np.diag(SECANT_SHARE * values)
    slopes = np.array([(seconds(with_values(around, values + row)) - base_s) / row.sum() for row in nudges])

    measured_s = np.array([each.seconds for each in observations])
    keys = [(each.case.study, each.field) for each in observations]
    firsts = np.array([keys.index(key) for key in keys])
    relative = np.array([each.case.ratios_only for each in observations])

    def residuals(constants: TimeConstants) -> Vector:
        predicted_s = np.maximum(base_s + (as_vector(constants) - values) @ slopes, base_s / 10)
        errors = np.log(predicted_s / measured_s)
        errors[relative] = (errors - errors[firsts])[relative]
        return np.asarray(errors / np.where(relative, RATIO_SIGMA, ABSOLUTE_SIGMA))

    return solve(around, residuals)


@lru_cache(maxsize=4096)  # Every fold starts from the same point.
def _window(config: Config, constants: TimeConstants) -> dict[str, float]:
    """Long enough for the lag to settle and the stragglers to average out."""
    steps = max(4 * config.off_policy + 4, WINDOW_ROLLOUTS // (config.batch_size * config.group_size))
    return time_under(config.replace(steps=min(steps, config.steps)), constants).summary
