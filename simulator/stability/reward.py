"""The reward of a typical run. It ranks settings, and forecasts no benchmark."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from ..config import Config
from .constants import Constants
from .drift import health, learning_share
from .load import REFERENCE_ROLLOUTS
from .mismatch import Mismatch, relative_rate


def reward_curve(
    config: Config,
    mismatch: Mismatch,
    log_load: float,
    level: NDArray[np.float64],
    constants: Constants,
    luck: float = 1.0,
) -> NDArray[np.float64]:
    """By step, at the levels of drift that this load leads to. `luck` multiplies the speed of learning."""
    progress = -np.expm1(-luck * _speed(config, constants) * np.cumsum(learning_share(level)))
    rise = _rise(config, mismatch, constants) * math.exp(
        -constants.reward.load_damage * min(math.exp(log_load), 1)
    )
    return (constants.reward.first_reward + rise * progress) * health(level)


def _speed(config: Config, constants: Constants) -> float:
    reward = constants.reward
    kept = {
        "none": 1.0,
        "truncated": reward.truncated_samples,
        "masked": reward.masked_samples,
        "decoupled": reward.decoupled_samples,
    }[config.importance_correction]
    # Without a critic, a group's mean is the baseline, and that uses up one of its completions.
    informative = config.group_size if config.critic else config.group_size - 1
    samples = kept * config.batch_size * informative / REFERENCE_ROLLOUTS
    updates = 2 * samples / (1 + samples / config.minibatches)
    return reward.learning_speed * relative_rate(config, constants) * updates


def _rise(config: Config, mismatch: Mismatch, constants: Constants) -> float:
    """Worse samples teach less, and so do stale ones, which get clipped, and those with no room to reason."""
    reward = constants.reward
    rounding = reward.sampler_damage * mismatch.sampler_kl
    rounding *= math.exp(-reward.noise_relief) if config.adaptive_noise else 1
    clipping = reward.clipping_damage * mismatch.stale_kl
    clipping *= 1 if config.importance_correction == "none" else reward.reweighted_share
    room = config.horizon / (config.horizon + reward.half_horizon_tokens)
    # The best policy under a KL penalty has the reference's odds of success, times exp(1 / kl_coef).
    allowed = expit(logit(reward.first_reward) + 1 / config.kl_coef) if config.kl_coef else 1.0
    ceiling = min(reward.reward_ceiling, float(allowed))
    return (ceiling - reward.first_reward) * room * math.exp(-rounding - clipping)
