"""A run's load: its harmful mismatch over the capacity to correct it. Above 1, drift runs away.

Each function broadcasts, so that tuning and the ensemble share them: an exposure may hold many cases, and the
constants many draws.
"""

from typing import NamedTuple

import numpy as np

from ..config import Config
from .constants import DRIFT_NAMES, Constants
from .drift import DAMPING
from .mismatch import Mismatch, Numbers, stale_kl

REFERENCE_ROLLOUTS = 256
REFERENCE_TOKENS = 4096
REFERENCE_KL_COEF = 1e-3
# The knobs' values that have a factor of their own.
CHOICES = [name.removesuffix("_factor") for name in DRIFT_NAMES if name.endswith("_factor")]


class Exposure(NamedTuple):
    """All that the load depends on, apart from the constants."""

    engine_kl: Numbers
    routing_kl: Numbers
    weights_kl: Numbers
    activations_kl: Numbers
    weights_by_trainer: Numbers  # A share of each.
    activations_by_trainer: Numbers
    weights_log_sd: Numbers
    activations_log_sd: Numbers
    gradient_error: Numbers
    level: Numbers
    lag_steps: Numbers
    tail: Numbers  # By what share the oldest token's lag exceeds that mean.
    learning_rate: Numbers
    lora: Numbers  # 0 or 1.
    updates: Numbers  # In a step.
    batch: Numbers  # Of an update, over the reference, like the next two.
    length: Numbers
    penalty: Numbers
    turns: Numbers
    chosen: Numbers  # 0 or 1 for each of CHOICES.


def describe_exposure(config: Config, mismatch: Mismatch) -> Exposure:
    chosen = {config.importance_correction, config.loss, config.start, config.optimizer}
    if config.importance_correction != "none":
        chosen.add(config.ratio_level)
    lag = mismatch.lag
    tokens = min(config.mean_response_tokens * (1 + config.length_growth) / 2, config.horizon)
    return Exposure(
        engine_kl=mismatch.engine_kl,
        routing_kl=mismatch.routing_kl,
        weights_kl=mismatch.weights_kl,
        activations_kl=mismatch.activations_kl,
        weights_by_trainer=mismatch.trainer_shares[0],
        activations_by_trainer=mismatch.trainer_shares[1],
        weights_log_sd=mismatch.weights_log_sd,
        activations_log_sd=mismatch.activations_log_sd,
        gradient_error=mismatch.gradient_error,
        level=mismatch.level,
        lag_steps=lag.steady,
        tail=max(lag.oldest / lag.steady - 1, 0) if lag.steady else 0.0,
        learning_rate=config.learning_rate,
        lora=float(config.lora_rank > 0),
        updates=config.minibatches,
        batch=config.batch_size * config.group_size / config.minibatches / REFERENCE_ROLLOUTS,
        length=tokens / REFERENCE_TOKENS,
        penalty=1 + config.kl_coef / REFERENCE_KL_COEF,
        turns=config.turns,
        chosen=tuple(float(choice in chosen) for choice in CHOICES),
    )


def weigh_causes(exposure: Exposure, constants: Constants) -> dict[str, Numbers]:
    """Each cause's KL, times the drift that a unit of it makes."""
    drift, stride = constants.drift, _rate(exposure, constants) * np.sqrt(exposure.updates)
    # The oldest tokens have the largest importance weights, so a wide spread of lags harms more than its mean.
    lag_steps = exposure.lag_steps * (1 + constants.mismatch.oldest_share * exposure.tail)
    stale = exposure.level * stale_kl(lag_steps, stride, constants)
    relief = 1 - drift.trainer_share
    causes = {
        "floor": drift.background_kl + exposure.engine_kl + drift.routing_harm * exposure.routing_kl,
        "weights": drift.weights_harm * exposure.weights_kl * (1 - relief * exposure.weights_by_trainer),
        "activations": drift.activations_harm
        * exposure.activations_kl
        * (1 - relief * exposure.activations_by_trainer),
        # These two are the variance of an update, which its batch averages out.
        "staleness": drift.staleness_harm * stale / exposure.batch,
        "step_size": drift.step_kl * stride**2 / exposure.batch,
    }
    # A wrong gradient makes no mismatch of its own. It corrects less of the rest.
    return causes | {"gradient": drift.gradient_harm * exposure.gradient_error * sum(causes.values())}


def log_load(exposure: Exposure, constants: Constants) -> Numbers:
    """Of the typical run on the typical stack."""
    drift = constants.drift
    factors = np.log([getattr(drift, f"{choice}_factor") for choice in CHOICES])
    return (
        np.log(sum(weigh_causes(exposure, constants).values()) / drift.capacity_kl)
        + drift.rate_exponent * np.log(_rate(exposure, constants))
        - drift.batch_exponent * np.log(exposure.batch)
        + drift.updates_exponent * np.log(exposure.updates)
        + drift.length_exponent * np.log(exposure.length)
        + drift.turns_exponent * (1 - 1 / exposure.turns)
        - drift.penalty_exponent * np.log(exposure.penalty)
        + np.einsum("c...,...c->...", factors, exposure.chosen)
    )


def pace(exposure: Exposure, constants: Constants) -> Numbers:
    """Drift's own time that passes in a step."""
    return undamped_pace(exposure, constants) * np.exp(-DAMPING * log_load(exposure, constants))


def undamped_pace(exposure: Exposure, constants: Constants) -> Numbers:
    """Drift feeds on itself through the sampler, which gets new weights once a step and not once an update."""
    updates = 1 + constants.drift.later_update_share * (exposure.updates - 1)
    return constants.drift.response * _rate(exposure, constants) * updates


def _rate(exposure: Exposure, constants: Constants) -> Numbers:
    rate = exposure.learning_rate / constants.mismatch.reference_learning_rate
    return rate * constants.drift.lora_rate**exposure.lora
