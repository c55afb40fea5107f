"""What the fit aims at: a log's steady-state means, as the summary's are.

The medians that are reported would do for most logs, but an asynchronous run alternates long steps
and short ones, and its median is then either kind.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..factors.solving import Estimate
from ..logs.dialect import PLAIN, Values
from ..logs.logged_run import Run

TIME_FIELDS = ("step_time_s", "generation_s", "waiting_s", "train_s", "sync_s")
MAD_TO_SIGMA = 1.4826
OUTLIER_SIGMAS = 4
ORDINARY_SHARE = 0.25  # A value this near the median is no outlier, however quiet the log.
NOTABLE_SHARE = 0.1  # Of a step. A part that is off by less doesn't make its step an outlier.
LEAST_TREND_STEPS, TREND_SIGMAS = 8, 4


def mean(values: Values) -> Estimate | None:
    known = values[~np.isnan(values)]
    if not known.size:
        return None
    error = known.std(ddof=1) / math.sqrt(known.size) if known.size > 1 else math.nan
    return Estimate(float(known.mean()), float(error))


def spread(values: Values) -> float:
    """A standard deviation that outliers don't move."""
    return MAD_TO_SIGMA * float(np.median(np.abs(values - np.median(values))))


def outlying(values: Values, least: float = 0.0) -> NDArray[np.bool_]:
    known = values[~np.isnan(values)]
    if not known.size:
        return np.zeros(len(values), bool)
    middle = float(np.median(known))
    return np.abs(values - middle) > max(OUTLIER_SIGMAS * spread(known), ORDINARY_SHARE * abs(middle), least)


def typical(values: Values) -> Estimate | None:
    """The mean without outliers."""
    return mean(values[~outlying(values)])


def trend(steps: NDArray[np.int64], values: Values) -> tuple[float, float] | None:
    """The line's value at step 0 and its slope, if that is no chance."""
    steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    if len(values) < LEAST_TREND_STEPS:
        return None
    (slope, first), covariance = np.polyfit(steps - steps[0], values, 1, cov=True)
    is_clear = slope**2 > TREND_SIGMAS**2 * covariance[0, 0]
    return (float(first - slope * steps[0]), float(slope)) if is_clear else None


def grown_by(run: Run, config: Config) -> Values:
    """How much longer than at the first step `length_growth` makes responses, at each step that is fitted."""
    steps = run.trainer_steps[settled(run, config)]
    return 1 + (config.length_growth - 1) * np.clip((steps - 1) / max(1, config.steps - 1), 0, 1)


def settled(run: Run, config: Config) -> slice:
    """Without the first steps, which compile kernels and fill the pipeline."""
    return slice(min(len(run.steps) // 3, 2 * config.off_policy + 1), None)


def seems_synchronous(run: Run) -> bool:
    """Nothing was stale, or the phases add up to the step and so didn't overlap."""
    if run.is_asynchronous:
        return False
    if run.is_synchronous or "mean_staleness" in run.series:
        return True
    step, generation, train = (run.medians.get(field) for field in ("step_time_s", "generation_s", "train_s"))
    return bool(step and generation and train and step >= 0.98 * (generation + train))


class Targets(NamedTuple):
    estimates: dict[str, Estimate]
    left_out: list[int]  # The outlying steps.


def time_targets(run: Run, config: Config, simulated_steps_s: Values | None = None) -> Targets:
    """A step with an outlier in any part is left out of every mean, so that the parts still sum to the step.

    `unexplained_s` is what a step holds besides waiting and training: weight syncs, scoring and overhead.
    `simulated_steps_s` shows how long a step can be by the schedule alone.
    """
    series = {field: values[settled(run, config)] for field, values in run.series.items()}
    parts = {field: np.where(series[field] > 0, series[field], np.nan) for field in series}
    growth, timers = (
        grown_by(run, config),
        [field for field in ("generation_s", "train_s", "sync_s") if field in parts],
    )
    steps_s, waits_s = (
        parts.get("step_time_s", _implied_step_time(config, parts)),
        _waits(run, config, series),
    )
    if steps_s is not None and np.isnan(steps_s).all():
        steps_s = None
    notable_s = 0.0 if steps_s is None else NOTABLE_SHARE * float(np.nanmedian(steps_s))

    is_outlier = np.zeros(len(growth), bool)
    for field in timers:
        is_outlier |= outlying(parts[field], notable_s) & outlying(parts[field] / growth)
    means: dict[str, Values] = {field: parts[field] for field in timers}
    if (
        steps_s is not None
        and waits_s is not None
        and "train_s" in series
        and not np.isnan(steps_s - waits_s - series["train_s"]).all()
    ):
        accounted_s = waits_s + series["train_s"]
        rest_s = _by_sync_interval(steps_s - accounted_s, config.sync_interval // run.stride)
        is_outlier |= outlying(rest_s, notable_s)
        steps_s = np.where(accounted_s + rest_s > 0, accounted_s + rest_s, np.nan)
        means |= {"unexplained_s": rest_s, "waiting_s": waits_s}
    elif steps_s is not None and simulated_steps_s is not None:
        is_outlier |= steps_s > _longest_ordinary(steps_s, simulated_steps_s)
    if steps_s is not None:
        means["step_time_s"] = steps_s
    is_outlier &= not is_outlier.all()
    targets = {field: mean(values[~is_outlier]) for field, values in means.items()}
    # The frameworks count staleness too differently from us to fit to it.
    if run.framework == PLAIN and "mean_staleness" in parts:
        targets["mean_staleness"] = mean(parts["mean_staleness"])
    left_out = run.trainer_steps[settled(run, config)][is_outlier].tolist()
    return Targets({field: target for field, target in targets.items() if target}, left_out)


def _implied_step_time(config: Config, parts: dict[str, Values]) -> Values | None:
    tokens = (
        config.batch_size * config.group_size * parts.get("mean_response_tokens", config.mean_response_tokens)
    )
    for field, gpus in (("tokens_per_s", 1), ("tokens_per_s_per_gpu", config.gpus)):
        if field in parts:
            return tokens / np.maximum(parts[field] * gpus, 1e-9)
    return None


def _waits(run: Run, config: Config, series: dict[str, Values]) -> Values | None:
    if "waiting_s" in series and run.dialect.wait_is_idle:
        return series["waiting_s"]
    is_in_turns = config.off_policy == 0 or (seems_synchronous(run) and run.framework != PLAIN)
    return series.get("generation_s") if is_in_turns and not run.is_asynchronous else None


def _longest_ordinary(steps_s: Values, simulated_s: Values) -> float:
    """Measured from the upper quartile, which stays among the long steps where long and short alternate."""
    known = steps_s[~np.isnan(steps_s)]
    by_schedule = 1.1 * simulated_s.max() / np.quantile(simulated_s, 0.75)
    by_noise = math.exp(min(3 * spread(np.log(known)), 10))
    return float(np.quantile(known, 0.75) * max(by_schedule, by_noise))


def _by_sync_interval(values: Values, interval: int) -> Values:
    """Each step gets its sync interval's mean, so that those with a weight sync don't look like outliers."""
    known, evened = np.flatnonzero(~np.isnan(values)), np.full(len(values), np.nan)
    interval = max(1, min(interval, known.size))
    whole = known[: known.size // interval * interval].reshape(-1, interval)
    evened[whole] = values[whole].mean(axis=1, keepdims=True)
    return evened
