"""How far the sampled policy lies from the trained one, by cause, as KL per token."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..profile import Profile, Terms, shipped_profile
from ..profile.factors import Factors
from ..throughput.timing import Timing, time_run
from .constants import CONSTANTS, Constants, MismatchConstants
from .rounding import Rounding

Numbers = Any  # A float, or an array of them by step, by case or by draw of the constants.


class Lag(NamedTuple):
    """In steps, as reached and not as allowed."""

    by_step: NDArray[np.float64]
    steady: float
    oldest: float  # Of any token, within `off_policy`.


class Mismatch(NamedTuple):
    """Before any drift. A side's error counts only as far as the other side doesn't share it."""

    lag: Lag
    level: float  # What a fit to a log multiplies each KL here by.
    engine_kl: float
    routing_kl: float
    weights_kl: float
    activations_kl: float  # With the KV cache's.
    trainer_shares: tuple[float, float]  # The trainer's part of each of those two.
    weights_log_sd: float  # How well the profile knows each.
    activations_log_sd: float
    stale_kl: float  # In the steady state, like the next.
    steady_kl: float  # The sum, as a framework would log it.
    kl: NDArray[np.float64]  # By step.
    sampler_kl: float  # Between the sampler and the unquantized model: what it costs in sample quality.
    gradient_error: float
    borrowed_terms: list[str]


def lag_of(config: Config, timing: Timing) -> Lag:
    lag = timing.series["mean_staleness"]
    if config.sync_mode == "in_flight":  # New weights attend to keys and values from older ones.
        earlier = np.maximum(timing.series["mean_rollout_age"] - lag, 0)
        lag = lag + CONSTANTS.mismatch.stale_cache_share * earlier
    return Lag(lag, float(lag[timing.steady].mean()), min(timing.summary["max_staleness"], config.off_policy))


def no_lag(config: Config) -> Lag:
    return Lag(np.zeros(config.steps), 0.0, 0.0)


@lru_cache(maxsize=64)
def find_lag(config: Config, factors: Factors) -> Lag:
    """For a caller that needs no times. A synchronous run then needs no engine."""
    return lag_of(config, time_run(config, factors)) if config.off_policy else no_lag(config)


def estimate_mismatch(
    config: Config, profile: Profile, lag: Lag, constants: Constants = CONSTANTS
) -> Mismatch:
    known, level = constants.mismatch, profile.factors.mismatch
    # A small model has less redundancy, so the same error moves it further.
    smallness = max(1.0, known.large_parameters / config.model_shape.parameters)
    noise_kl = known.noise_kl * smallness**known.size_exponent
    rounding = Rounding(config, Terms(profile), noise_kl, known.shared_experts_share)
    engine_kl, routing_kl = (level * kl for kl in _floor_kl(config, known))
    weights, activations = rounding.weights_kl(), rounding.activations_kl()
    weights_kl, activations_kl = level * sum(weights), level * sum(activations)
    fresh_kl = engine_kl + routing_kl + weights_kl + activations_kl
    stride = relative_rate(config, constants) * math.sqrt(config.minibatches)
    steady_stale_kl = level * float(stale_kl(lag.steady, stride, constants))
    return Mismatch(
        lag=lag,
        level=level,
        engine_kl=engine_kl,
        routing_kl=routing_kl,
        weights_kl=weights_kl,
        activations_kl=activations_kl,
        trainer_shares=(weights[1] / (sum(weights) or 1), activations[1] / (sum(activations) or 1)),
        weights_log_sd=rounding.log_sd(Rounding.weights_kl) if weights_kl else 0.0,
        activations_log_sd=rounding.log_sd(Rounding.activations_kl) if activations_kl else 0.0,
        stale_kl=steady_stale_kl,
        steady_kl=fresh_kl + steady_stale_kl,
        kl=fresh_kl + level * stale_kl(lag.by_step, stride, constants),
        sampler_kl=rounding.sampler_kl(),
        gradient_error=rounding.gradient("error"),
        borrowed_terms=rounding.terms.borrowed,
    )


def relative_rate(config: Config, constants: Constants) -> float:
    rate = config.learning_rate / constants.mismatch.reference_learning_rate
    return rate * constants.drift.lora_rate if config.lora_rank else rate


def stale_kl(lag_steps: Numbers, stride: Numbers, constants: Constants) -> Numbers:
    """`stride` is how far a step would move the weights unclipped, in updates at the reference rate."""
    distance = lag_steps * stride / np.hypot(1, stride / constants.drift.stride_limit)
    kl = constants.mismatch.stale_kl * distance**constants.mismatch.stale_exponent
    return kl / (1 + kl / constants.mismatch.stale_ceiling_kl)


def _floor_kl(config: Config, constants: MismatchConstants) -> tuple[float, float]:
    """Two engines differ even in 16 bits, and in an MoE that flips routes. Each side has half of it.

    A calibration's floor compares two attention paths of transformers, and says nothing of a user's
    engines. So only a fit to their log moves this.
    """
    fp16_share = Terms(shipped_profile()).ratio("fp16.floor_kl", "floor.kl")
    formats = (config.rollout_format, config.train_format)
    share = sum(fp16_share if name == "fp16" else 1.0 for name in formats) / 2
    flips_routes = config.model_shape.experts is not None and not config.routing_replay
    return share * constants.engine_kl, share * constants.routing_kl * flips_routes
