"""A quick prediction: the engine times a short window, and drift runs over all the steps on top of that."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import STABILITY_KNOBS, Config
from ..config.conflicts import check_conflicts, rollout_turns
from ..profile import Profile
from ..profile.factors import Factors
from ..result.prediction import Prediction, predict
from ..throughput.costs import estimate_costs
from ..throughput.layout import plan_layout
from ..throughput.timing import Timing, steady_steps, time_with_costs

# The pipeline fills in two lags and rings for two more. So many groups then average out their lengths.
SETTLING_LAGS = 4
AVERAGED_GROUPS = 768
MIN_AVERAGED_STEPS = 4
MIN_GROUPS, MIN_ROLLOUTS = 32, 512  # In a batch that was scaled down, so that it still has its stragglers.
LEAST_LAG_TO_SCALE = 2  # Below it, a step waits for the longest rollout of the whole batch.


class Window(NamedTuple):
    """Fewer steps, and for a large run also a like share of its batch and of its replicas."""

    steps: int
    batch_size: int
    replicas: int

    def turns(self, config: Config) -> float:
        return rollout_turns(config) * self.steps / config.steps * self.batch_size / config.batch_size

    def is_all_of(self, config: Config) -> bool:
        return (self.steps, self.batch_size) == (config.steps, config.batch_size)


def plan_window(config: Config, spare_turns: float = 0) -> Window:
    """Enough to reach the steady state and measure it, or as much more as `spare_turns` pays for."""
    check_conflicts(config)
    layout = plan_layout(config)
    if rollout_turns(config) <= spare_turns:
        return Window(config.steps, config.batch_size, layout.replicas)
    lag = float(max(config.off_policy, config.sync_interval - 1))
    if config.staleness_rule != "admit":  # Rollouts start freely, and age by as many batches as run at once.
        cached = layout.kv_capacity_tokens / (config.prompt_tokens + config.mean_response_tokens / 2)
        running = layout.replicas * min(config.max_concurrent, cached)
        lag += running / (config.batch_size * config.group_size * config.oversampling) / 2

    whole = Window(1, config.batch_size, layout.replicas)
    step = _scale_down(whole, config.group_size) if lag >= LEAST_LAG_TO_SCALE else whole
    needed = SETTLING_LAGS * (lag + 1) + max(MIN_AVERAGED_STEPS, AVERAGED_GROUPS / step.batch_size)
    return step._replace(steps=min(config.steps, math.ceil(max(needed, spare_turns / step.turns(config)))))


def _scale_down(whole: Window, group_size: int) -> Window:
    """To the fewest replicas that will do, or a few more if their share of the batch is nearer to whole groups."""
    groups_each = whole.batch_size / whole.replicas
    fewest = math.ceil(max(MIN_GROUPS, MIN_ROLLOUTS / group_size) / groups_each)
    if 2 * fewest > whole.replicas:
        return whole
    kept = min(
        range(fewest, 2 * fewest), key=lambda count: abs(math.remainder(count * groups_each, 1)) / count
    )
    return Window(1, round(kept * groups_each), kept)


def predict_from_window(config: Config, profile: Profile, window: Window) -> Prediction:
    if window.is_all_of(config):
        return predict(config, profile)
    timed = Config(**config.model_dump(exclude=STABILITY_KNOBS))
    return predict(config, profile, _extend(_time_window(timed, window, profile.factors), config))


@lru_cache(maxsize=32)  # Apart from the cache of whole runs, which serves the sliders.
def _time_window(config: Config, window: Window, factors: Factors) -> Timing:
    """Each replica has the load that it has in the whole run, and the trainer takes as long for a batch."""
    layout, scale = plan_layout(config), config.batch_size / window.batch_size
    costs = estimate_costs(config, layout, factors)
    timing = time_with_costs(
        config.replace(steps=window.steps, batch_size=window.batch_size),
        layout._replace(replicas=window.replicas),
        costs._replace(
            train_s_per_token=scale * costs.train_s_per_token, train_s_per_pair=scale * costs.train_s_per_pair
        ),
    )
    rates = {name: scale * timing.summary[name] for name in ("tokens_per_s", "tokens_per_s_per_gpu")}
    return timing._replace(summary=timing.summary | rates)


def _extend(window: Timing, config: Config) -> Timing:
    """The ramp as it was, then the steady state. Lengths grow as much in the window as in the run."""
    steady = window.steady

    def extend(values: NDArray[np.float64]) -> NDArray[np.float64]:
        settled = values[steady]
        extended = np.full(config.steps, settled.mean())
        if config.length_growth != 1 and len(settled) > 1:
            trend = np.polyfit(np.linspace(0, 1, len(values))[steady], settled, 1)
            extended = np.polyval(trend, np.linspace(0, 1, config.steps)).clip(values.min(), values.max())
        extended[: steady.start] = values[: steady.start]
        return extended

    series = {name: extend(values) for name, values in window.series.items()}
    series["time_s"] = np.cumsum(series["step_time_s"])
    summary = window.summary | {"gpu_hours": float(series["time_s"][-1]) * config.gpus / 3600}
    return window._replace(summary=summary, series=series, steady=steady_steps(config))
