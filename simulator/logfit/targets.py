"""What the fit aims at: a log's steady-state means, as the summary's are.

The medians that are reported would do for most logs, but an asynchronous run alternates long steps
and short ones, and its median is then either kind.
"""

import math

import numpy as np

from ..config import Config
from ..factors.solving import Estimate
from ..logs.dialect import PLAIN, Values
from ..logs.logged_run import Run

TIME_FIELDS = ("step_time_s", "generation_s", "waiting_s", "train_s", "sync_s")
MAD_TO_SIGMA = 1.4826
OUTLIER_SIGMAS = 4
ORDINARY_SHARE = 0.25  # A value this near the median is no outlier, however quiet the log.


def mean(values: Values) -> Estimate | None:
    known = values[~np.isnan(values)]
    if not known.size:
        return None
    error = known.std(ddof=1) / math.sqrt(known.size) if known.size > 1 else math.nan
    return Estimate(float(known.mean()), float(error))


def spread(values: Values) -> float:
    """A standard deviation that outliers don't move."""
    return MAD_TO_SIGMA * float(np.median(np.abs(values - np.median(values))))


def typical(values: Values) -> Estimate | None:
    """The mean without outliers, such as the steps that save a checkpoint or follow a restart."""
    known = values[~np.isnan(values)]
    if not known.size:
        return None
    middle = np.median(known)
    reach = max(OUTLIER_SIGMAS * spread(known), ORDINARY_SHARE * abs(middle))
    return mean(known[np.abs(known - middle) <= reach])


def settled(run: Run, config: Config) -> slice:
    """Without the first steps, which compile kernels and fill the pipeline."""
    return slice(min(len(run.steps) // 3, 2 * config.off_policy + 1), None)


def seems_synchronous(run: Run) -> bool:
    """Nothing was stale, or the phases add up to the step and so didn't overlap."""
    if run.is_asynchronous:
        return False
    if "mean_staleness" in run.series:
        return True
    step, generation, train = (run.medians.get(field) for field in ("step_time_s", "generation_s", "train_s"))
    return bool(step and generation and train and step >= 0.98 * (generation + train))


def time_targets(run: Run, config: Config, simulated_steps_s: Values | None = None) -> dict[str, Estimate]:
    """`unexplained_s` is what a step holds besides waiting and training: weight syncs, and overhead.

    `simulated_steps_s` shows how long a step can be by the schedule alone. Longer ones are left out.
    """
    series = {field: values[settled(run, config)] for field, values in run.series.items()}
    parts = {field: np.where(series[field] > 0, series[field], np.nan) for field in series}
    targets: dict[str, Estimate | None] = {
        field: typical(parts[field]) for field in ("generation_s", "train_s", "sync_s") if field in parts
    }
    steps_s = parts.get("step_time_s", _implied_step_time(config, parts))
    waits_s = _waits(run, config, series)
    if steps_s is not None and waits_s is not None and "train_s" in series:
        accounted_s = waits_s + series["train_s"]
        rest = typical(
            _by_sync_interval(steps_s - accounted_s, 1 if run.counts_syncs else config.sync_interval)
        )
        if rest:  # The timers show exactly which steps saved a checkpoint or ran a validation.
            targets["unexplained_s"], targets["waiting_s"] = rest, mean(waits_s)
            steps_s = np.where(accounted_s + rest.value > 0, accounted_s + rest.value, np.nan)
    if steps_s is not None and not np.isnan(steps_s).all():
        if simulated_steps_s is not None:
            steps_s = np.where(steps_s <= _longest_ordinary(steps_s, simulated_steps_s), steps_s, np.nan)
        targets["step_time_s"] = mean(steps_s)
    # The frameworks count staleness too differently from us to fit to it.
    if run.framework == PLAIN and "mean_staleness" in parts:
        targets["mean_staleness"] = mean(parts["mean_staleness"])
    return {field: target for field, target in targets.items() if target}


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
    """Means over whole sync intervals, so that the steps with a weight sync don't look like outliers."""
    known = values[~np.isnan(values)]
    interval = max(1, min(interval, known.size))
    means: Values = known[: known.size // interval * interval].reshape(-1, interval).mean(axis=1)
    return means
