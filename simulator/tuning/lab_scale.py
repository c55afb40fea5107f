"""Bring the model to the lab's scale on a third of the study's settings, and score it on the rest."""

from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.stats import spearmanr

from ..config import Config
from ..lab.comparison import at_lab_scale, forecast_in_lab, is_held_out, shipped_study
from ..lab.results import FINAL_STEPS, by_window
from ..lab.setup import lab_config
from ..stability.constants import Constants
from ..stability.drift import grow
from ..stability.forecast import Forecast
from ..stability.load import log_load, pace
from ..stability.mismatch import estimate_mismatch
from ..stability.reward import reward_curve

# Where each search starts. The model's KL is that before drift builds up, so it is tuned to the first windows.
LEVELS = {"engine_kl": 1e-5, "noise_kl": 5e-3, "stale_kl": 1e-4, "stale_ceiling_kl": 0.05}
DYNAMICS = {"staleness_harm": 1.0, "sampler_damage": 7.0, "clipping_damage": 5.0}
DYNAMICS |= {"first_reward": 0.45, "reward_ceiling": 0.85, "learning_speed": 0.05}
# Collapse is a cliff, so one search can end on the wrong side of it. So short a study can't tell the capacity
# from the response, so that stays.
FIRST_RESPONSES = (1e-4, 3e-3)
EARLY_WINDOWS = 3
REWARD_SIGMA = 0.05


class Measured(NamedTuple):
    config: Config
    curves: dict[str, list[float]]
    final_reward: float


def tune_lab(constants: Constants) -> dict[str, Any]:
    settings = list(map(_measured, shipped_study()["settings"]))
    seen = [each for index, each in enumerate(settings) if not is_held_out(index)]
    unseen = [each for index, each in enumerate(settings) if is_held_out(index)]

    def with_routing(levels: dict[str, float]) -> dict[str, float]:
        """The study has too few settings with replay to tell the floor's two parts apart."""
        published = constants.mismatch
        return levels | {"routing_kl": levels["engine_kl"] * published.routing_kl / published.engine_kl}

    unscaled = [forecast_in_lab(each.config, constants) for each in seen]

    def kl_errors(trial: dict[str, float]) -> list[float]:
        scaled = at_lab_scale(constants, with_routing(trial))
        return [_kl_error(*each, scaled) for each in zip(seen, unscaled, strict=True)]

    levels = with_routing(_solve([LEVELS], kl_errors))
    forecasts = [forecast_in_lab(each.config, at_lab_scale(constants, levels)) for each in seen]

    def reward_errors(trial: dict[str, float]) -> NDArray[np.float64]:
        scaled = at_lab_scale(constants, levels | trial)
        errors = [
            by_window(_rewards(forecast, scaled)) - setting.curves["reward"]
            for setting, forecast in zip(seen, forecasts, strict=True)
        ]
        return np.concatenate(errors) / REWARD_SIGMA

    scale = levels | _solve([DYNAMICS | {"response": each} for each in FIRST_RESPONSES], reward_errors)
    scaled = at_lab_scale(constants, scale)
    predicted = [forecast_in_lab(each.config, scaled).reward[-FINAL_STEPS:].mean() for each in unseen]
    correlation = spearmanr(predicted, [each.final_reward for each in unseen]).statistic
    return {"scale": scale, "rank_correlation": float(correlation)}


def _measured(setting: dict[str, Any]) -> Measured:
    config = lab_config(Config(**setting["knobs"]))
    return Measured(config, setting["curves"], median(setting["seeds"]["final_reward"]))


def _kl_error(setting: Measured, forecast: Forecast, constants: Constants) -> float:
    kl = estimate_mismatch(forecast.config, forecast.profile, forecast.mismatch.lag, constants).kl
    return float(np.log(by_window(kl)[:EARLY_WINDOWS].mean() / np.mean(setting.curves["kl"][:EARLY_WINDOWS])))


def _rewards(forecast: Forecast, constants: Constants) -> NDArray[np.float64]:
    """Of the typical run, under other constants of drift and reward."""
    times = pace(forecast.exposure, constants) * np.arange(1, forecast.config.steps + 1)
    load = log_load(forecast.exposure, constants)
    return reward_curve(forecast.config, forecast.mismatch, load, grow(load, times), constants)


def _solve(starts: list[dict[str, float]], errors: Callable[[dict[str, float]], Any]) -> dict[str, float]:
    def values(logs: NDArray[np.float64]) -> dict[str, float]:
        return dict(zip(starts[0], np.exp(logs).tolist(), strict=True))

    def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        # The weak pull toward the starts holds what the data leave open.
        return np.append(errors(values(logs)), (logs - firsts.mean(axis=0)) / 3)

    firsts = np.log([list(start.values()) for start in starts])
    searches = (
        least_squares(residuals, first, loss="soft_l1", diff_step=1e-3, ftol=1e-4) for first in firsts
    )
    return values(min(searches, key=lambda search: search.cost).x)
