"""The constants that rest on the lab: what the optimizer, the backward mode and adaptive noise do.

The measure is the mean reward that a quantized setting loses against BF16, paired by seed. The model of it is

    loss = base * exposure * (1 + gradient_harm * sqrt(gradient error)) * (1 - noise_relief)

with a free base for each format and rate. Five seeds are noisy, so each constant is also held near its prior,
which is our reading of the published runs.
"""

import math
from dataclasses import fields, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from ..config import Config
from ..lab.comparison import shipped_study
from ..lab.setup import lab_config
from ..profile import shipped_profile
from ..stability.constants import Constants
from ..stability.weighting import optimizer_exposure

EFFECT_KNOBS = {"optimizer", "backward", "adaptive_noise"}


class Loss(NamedTuple):
    config: Config
    family: str  # Settings that differ only in EFFECT_KNOBS.
    mean: float
    standard_error: float


def measure_effects(start: Constants) -> Constants:
    settings = {lab_config(Config(**each["knobs"])): each["seeds"] for each in shipped_study()["settings"]}
    losses = _losses(settings)
    free = {
        item.name: (item.default, item.metadata["doubt"])
        for group in start
        for item in fields(group)
        if item.metadata["basis"] == "lab" and "doubt" in item.metadata
    }

    def constants_at(deviations: NDArray[np.float64]) -> Constants:
        priors, doubts = np.array(list(free.values())).T
        return start.with_values(dict(zip(free, (priors * doubts**deviations).tolist(), strict=True)))

    def residuals(deviations: NDArray[np.float64]) -> NDArray[np.float64]:
        constants, errors = constants_at(deviations), [deviations]
        for family in dict.fromkeys(loss.family for loss in losses):
            members = [loss for loss in losses if loss.family == family]
            shape = np.array(
                [_relative_loss(each.config, constants) / each.standard_error for each in members]
            )
            measured = np.array([each.mean / each.standard_error for each in members])
            errors.append(measured - shape * (shape @ measured) / (shape @ shape))  # At the best base.
        return np.concatenate(errors)

    found = constants_at(least_squares(residuals, np.zeros(len(free))).x)
    spikes = [
        fmean(seeds["spike_share"]) for config, seeds in settings.items() if config.train_format != "bf16"
    ]
    return found._replace(drift=replace(found.drift, spike_chance=fmean(spikes)))


def _losses(settings: dict[Config, dict[str, Any]]) -> list[Loss]:
    controls = {
        _training(config): seeds["mean_reward"]
        for config, seeds in settings.items()
        if config.off_policy == 0 and config.rollout_format == config.train_format == "bf16"
    }
    found = []
    for config, seeds in settings.items():
        if config.rollout_format != "bf16":
            lost = np.subtract(controls[_training(config)], seeds["mean_reward"])
            family = str(config.model_dump(exclude=EFFECT_KNOBS))
            found.append(Loss(config, family, lost.mean(), lost.std(ddof=1) / math.sqrt(len(lost))))
    return found


def _training(config: Config) -> tuple[str, float, int, int]:
    """What a setting must share with its BF16 control."""
    return config.optimizer, config.learning_rate, config.batch_size, config.steps


def _relative_loss(config: Config, constants: Constants) -> float:
    error = shipped_profile().terms.get(f"{config.train_format}.backward_{config.backward}.error", 0.0)
    gradient = 1 + constants.drift.gradient_harm * math.sqrt(error)
    relief = constants.reward.noise_relief * config.adaptive_noise
    return optimizer_exposure(config, constants.drift) * gradient * (1 - relief)
