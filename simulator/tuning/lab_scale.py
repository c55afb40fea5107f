"""Bring the model to the lab's scale on a third of the study's settings, and score it on the rest."""

from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.stats import spearmanr

from ..config import Config
from ..lab.comparison import at_lab_scale, in_lab_shape, is_held_out, predict_in_lab, shipped_study
from ..lab.results import FINAL_STEPS, by_window
from ..lab.setup import lab_config, lab_timing
from ..profile import shipped_profile
from ..stability.constants import Constants
from ..stability.drift import reward_curve
from ..stability.dynamics import typical_run
from ..stability.mismatch import Mismatch, estimate_mismatch
from ..stability.weighting import weigh_mismatch
from ..throughput.timing import Timing

# Where each search starts. The model's KL is that before drift builds up, so it is tuned to the first windows.
LEVELS = {"engine_kl": 1e-5, "noise_kl": 5e-3, "stale_kl": 1e-4, "stale_ceiling_kl": 0.05}
DYNAMICS = {"gain": 0.1, "capacity": 0.03, "staleness_harm": 3.0}
DYNAMICS |= {"first_reward": 0.45, "reward_ceiling": 0.85, "learning_speed": 0.05, "jitter_damage": 0.01}
FIRST_GAINS = (0.01, 0.03, 0.1, 0.3)  # Collapse is a cliff, so one search can end on the wrong side of it.
EARLY_WINDOWS = 3
REWARD_SIGMA = 0.05


class Measured(NamedTuple):
    config: Config
    timing: Timing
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

    def kl_errors(trial: dict[str, float]) -> list[float]:
        return [_kl_error(each, at_lab_scale(constants, with_routing(trial))) for each in seen]

    levels = with_routing(_solve([LEVELS], kl_errors))
    leveled = at_lab_scale(constants, levels)
    mismatches = [_mismatch(each, leveled) for each in seen]

    def reward_errors(trial: dict[str, float]) -> NDArray[np.float64]:
        scaled = at_lab_scale(leveled, trial)
        errors = [
            by_window(_rewards(*each, scaled)) - each[0].curves["reward"]
            for each in zip(seen, mismatches, strict=True)
        ]
        return np.concatenate(errors) / REWARD_SIGMA

    scale = levels | _solve([DYNAMICS | {"gain": gain} for gain in FIRST_GAINS], reward_errors)
    scaled = at_lab_scale(constants, scale)
    predicted = [
        predict_in_lab(each.config, scaled).stability.series["reward"][-FINAL_STEPS:].mean()
        for each in unseen
    ]
    correlation = spearmanr(predicted, [each.final_reward for each in unseen]).statistic
    return {"scale": scale, "rank_correlation": float(correlation)}


def _measured(setting: dict[str, Any]) -> Measured:
    config = lab_config(Config(**setting["knobs"]))
    return Measured(config, lab_timing(config), setting["curves"], median(setting["seeds"]["final_reward"]))


def _mismatch(setting: Measured, constants: Constants) -> Mismatch:
    return estimate_mismatch(
        in_lab_shape(setting.config), shipped_profile(), setting.timing, constants.mismatch
    )


def _kl_error(setting: Measured, constants: Constants) -> float:
    predicted = by_window(_mismatch(setting, constants).kl)[:EARLY_WINDOWS].mean()
    return float(np.log(predicted / np.mean(setting.curves["kl"][:EARLY_WINDOWS])))


def _rewards(setting: Measured, mismatch: Mismatch, constants: Constants) -> NDArray[np.float32]:
    weighted_kl = weigh_mismatch(setting.config, mismatch, constants.drift)
    run = typical_run(
        setting.config, mismatch, weighted_kl, setting.timing.series["mean_response_tokens"], constants
    )
    return reward_curve(run)


def _solve(starts: list[dict[str, float]], errors: Callable[[dict[str, float]], Any]) -> dict[str, float]:
    def values(logs: NDArray[np.float64]) -> dict[str, float]:
        return dict(zip(starts[0], np.exp(logs).tolist(), strict=True))

    def residuals(logs: NDArray[np.float64]) -> NDArray[np.float64]:
        # The weak pull toward the starts holds what the data leave open.
        return np.append(errors(values(logs)), (logs - firsts.mean(axis=0)) / 3)

    firsts = np.log([list(start.values()) for start in starts])
    searches = (least_squares(residuals, first, loss="soft_l1", diff_step=1e-3) for first in firsts)
    return values(min(searches, key=lambda search: search.cost).x)
