"""A quick prediction: the engine times a short window, and drift runs over all the steps on top of that."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..conflicts import check_conflicts, rollout_turns
from ..costs import estimate_costs
from ..factors import Factors
from ..layout import plan_layout
from ..prediction import Prediction, predict
from ..profile import Profile
from ..timing import STABILITY_KNOBS, Timing, steady_steps, time_with_costs

# The pipeline fills in two lags and rings for two more. So many groups then average out their lengths.
SETTLING_LAGS = 4
AVERAGED_GROUPS = 768
MIN_AVERAGED_STEPS = 4


def turns_per_step(config: Config) -> float:
    return rollout_turns(config) / config.steps


def window_steps(config: Config) -> int:
    """Enough to reach the steady state and measure it. Raises InputError if the run is refused."""
    check_conflicts(config)
    lag = float(max(config.off_policy, config.sync_interval - 1))
    if config.staleness_rule != "admit":  # Rollouts start freely, and age by as many batches as run at once.
        layout = plan_layout(config)
        cached = layout.kv_capacity_tokens / (config.prompt_tokens + config.mean_response_tokens / 2)
        running = layout.replicas * min(config.max_concurrent, cached)
        lag += running / (config.batch_size * config.group_size * config.oversampling) / 2
    averaged = max(MIN_AVERAGED_STEPS, AVERAGED_GROUPS / config.batch_size)
    return min(config.steps, math.ceil(SETTLING_LAGS * (lag + 1) + averaged))


def predict_from_window(config: Config, profile: Profile, steps: int) -> Prediction:
    """With `steps` at the run's own, this is `predict`."""
    if steps >= config.steps:
        return predict(config, profile)
    window = Config(**config.model_dump(exclude=set(STABILITY_KNOBS)) | {"steps": steps})
    return predict(config, profile, _extend(_time_window(window, profile.factors), config))


@lru_cache(maxsize=32)  # Apart from the cache of whole runs, which serves the sliders.
def _time_window(window: Config, factors: Factors) -> Timing:
    layout = plan_layout(window)
    return time_with_costs(window, layout, estimate_costs(window, layout, factors))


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
