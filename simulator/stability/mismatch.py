"""How far the sampled policy lies from the trained one, by cause, as KL per token."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..profile import Profile, Terms, shipped_profile
from ..throughput.timing import Timing
from .constants import MISMATCH, MismatchConstants
from .rounding import Rounding


class Mismatch(NamedTuple):
    """A side's error counts only as far as the other side doesn't share it."""

    engine_kl: float
    routing_kl: float
    sampler_weights_kl: float
    trainer_weights_kl: float
    sampler_activations_kl: float  # With the KV cache's.
    trainer_activations_kl: float
    stale_kl: NDArray[np.float64]  # By step.
    allowed_stale_kl: NDArray[np.float64]  # If the samplers ran as far ahead as they may.
    kl: NDArray[np.float64]  # The sum, as a framework would log it.
    sampler_kl: float  # Between the sampler and the unquantized model: what it costs in sample quality.
    gradient_error: float
    gradient_variance: float
    borrowed_terms: list[str]


def estimate_mismatch(
    config: Config, profile: Profile, timing: Timing, constants: MismatchConstants = MISMATCH
) -> Mismatch:
    causes, level = Causes(config, constants), profile.factors.mismatch
    noise_kl = constants.noise_kl * fragility(config, constants)
    rounding = Rounding(config, Terms(profile), noise_kl, constants.shared_experts_share)
    engine_kl, routing_kl = (level * kl for kl in causes.floor_kl())
    sampler_weights_kl, trainer_weights_kl = (level * kl for kl in rounding.weights_kl())
    sampler_activations_kl, trainer_activations_kl = (level * kl for kl in rounding.activations_kl())
    rounding_kl = sampler_weights_kl + trainer_weights_kl + sampler_activations_kl + trainer_activations_kl
    staleness, age = timing.series["mean_staleness"], timing.series["mean_rollout_age"]
    unused_lag = max(0, config.off_policy - timing.summary["max_staleness"])
    stale, allowed = (level * causes.stale_kl(staleness + more, age + more) for more in (0, unused_lag))
    return Mismatch(
        engine_kl=engine_kl,
        routing_kl=routing_kl,
        sampler_weights_kl=sampler_weights_kl,
        trainer_weights_kl=trainer_weights_kl,
        sampler_activations_kl=sampler_activations_kl,
        trainer_activations_kl=trainer_activations_kl,
        stale_kl=stale,
        allowed_stale_kl=allowed,
        kl=engine_kl + routing_kl + rounding_kl + stale,
        sampler_kl=rounding.sampler_kl(),
        gradient_error=rounding.gradient("error"),
        gradient_variance=rounding.gradient("variance"),
        borrowed_terms=rounding.terms.borrowed,
    )


def fragility(config: Config, constants: MismatchConstants) -> float:
    """A small model has less redundancy, so the same error moves it further."""
    smallness = max(1.0, constants.large_parameters / config.model_shape.parameters)
    return math.pow(smallness, constants.size_exponent)


def relative_rate(config: Config, constants: MismatchConstants) -> float:
    return config.learning_rate / constants.reference_learning_rate


def soft_minimum(value: float, limit: float) -> float:
    return value / math.hypot(1, value / limit)


class Causes:
    def __init__(self, config: Config, constants: MismatchConstants) -> None:
        self.config, self.constants = config, constants
        self.flips_routes = config.model_shape.experts is not None and not config.routing_replay

    def floor_kl(self) -> tuple[float, float]:
        """Two engines differ even in 16 bits, and in an MoE that flips routes. Each side has half of it.

        A calibration's floor compares two attention paths of transformers, and says nothing of a user's
        engines. So only a fit to their log moves this.
        """
        engine_kl, routing_kl = self.constants.engine_kl, self.constants.routing_kl
        fp16_share = Terms(shipped_profile()).ratio("fp16.floor_kl", "floor.kl")
        formats = (self.config.rollout_format, self.config.train_format)
        share = sum(fp16_share if name == "fp16" else 1.0 for name in formats) / 2
        return share * engine_kl, share * routing_kl if self.flips_routes else 0.0

    def stale_kl(self, staleness: NDArray[np.float64], age: NDArray[np.float64]) -> NDArray[np.float64]:
        config, constants = self.config, self.constants
        if config.sync_mode == "in_flight":  # New weights attend to keys and values from older ones.
            staleness = staleness + constants.stale_cache_share * np.maximum(age - staleness, 0)
        steps = staleness + (config.minibatches - 1) / 2 / config.minibatches
        updates = config.minibatches * relative_rate(config, constants)
        distance = steps * soft_minimum(updates, constants.step_updates_limit)
        kl = constants.stale_kl * distance**constants.stale_exponent
        if self.flips_routes:
            kl *= 1 + constants.routing_kl / constants.engine_kl
        return kl / (1 + kl / constants.stale_ceiling_kl)
