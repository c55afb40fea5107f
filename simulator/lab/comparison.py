"""The simulator at the lab's scale, beside what the lab measured."""

import json
import math
from functools import cache
from typing import Any

import numpy as np

from ..config import Config
from ..data import DATA, TUNED_STABILITY
from ..profile import shipped_profile
from ..stability.constants import CONSTANTS, Constants
from ..stability.forecast import Forecast
from ..stability.mismatch import lag_of
from .results import FINAL_STEPS, by_window
from .setup import LAB_RATE, lab_config, lab_timing

LAYERS = 2
LAB_MODEL = {"layers": LAYERS, "hidden": 64, "heads": 4, "vocabulary": 11}
LAB_MODEL |= {"experts": 4, "top_k": 2, "expert_ffn": 64, "shared_ffn": 64}


@cache
def shipped_study() -> dict[str, Any]:
    study: dict[str, Any] = json.loads((DATA / "lab.json").read_bytes())
    return study


def is_held_out(index: int) -> bool:
    """Tuning sees every third setting, starting with the first."""
    return index % 3 != 0


@cache
def compare_study() -> dict[str, Any]:
    study = shipped_study()
    settings = [
        each
        | {"held_out": is_held_out(index), "simulated": simulate_in_lab(lab_config(Config(**each["knobs"])))}
        for index, each in enumerate(study["settings"])
    ]
    return study | {"rank_correlation": TUNED_STABILITY["lab"]["rank_correlation"], "settings": settings}


def simulate_in_lab(config: Config) -> dict[str, Any]:
    """The simulator's curves for a lab run, by the study's windows."""
    series = forecast_in_lab(config, at_lab_scale(CONSTANTS, TUNED_STABILITY["lab"]["scale"])).series
    curves = {name: series[name] for name in ("reward", "reward_low", "reward_high", "kl")}
    curves["step"] = np.arange(1.0, config.steps + 1)
    final_reward = float(series["reward"][-FINAL_STEPS:].mean())
    return {name: by_window(values).tolist() for name, values in curves.items()} | {
        "final_reward": final_reward
    }


def forecast_in_lab(config: Config, constants: Constants) -> Forecast:
    """The configured cluster gives the lags, and the lab's shape the mismatch."""
    spared = math.ceil(config.bf16_last_fraction * LAYERS) / LAYERS  # The lab rounds up to whole layers.
    shaped = config.replace(
        model="custom", custom_model=LAB_MODEL, bf16_last_fraction=spared, assume_bf16_holds=False
    )
    return Forecast(shaped, shipped_profile(), lag_of(config, lab_timing(config)), constants)


def at_lab_scale(constants: Constants, scale: dict[str, float]) -> Constants:
    """The lab is one known stack, so only its runs' luck is drawn."""
    fixed = {"reference_learning_rate": LAB_RATE, "size_exponent": 0.0, "stack_spread": 0.0}
    return constants.with_values(fixed | scale)._replace(scatter=Constants().scatter)
