"""How far the sampled policy lies from the trained one, by cause, as KL per token."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..profile import Profile, Terms, shipped_profile
from ..throughput.timing import Timing
from .constants import MISMATCH, MismatchConstants

MEASURED_LAST_PERCENTS = (15, 30, 60)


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
    causes, level = Causes(config, profile, constants), profile.factors.mismatch
    engine_kl, routing_kl = (level * kl for kl in causes.floor_kl())
    sampler_weights_kl, trainer_weights_kl = (level * kl for kl in causes.weights_kl())
    sampler_activations_kl, trainer_activations_kl = (level * kl for kl in causes.activations_kl())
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
        sampler_kl=causes.sampler_kl(),
        gradient_error=causes.gradient("error"),
        gradient_variance=causes.gradient("variance"),
        borrowed_terms=causes.terms.borrowed,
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
    def __init__(self, config: Config, profile: Profile, constants: MismatchConstants) -> None:
        self.config, self.constants, self.terms = config, constants, Terms(profile)
        self.model, self.source = config.model_shape, profile.source
        self.sampler, self.trainer = config.sampler_precision, config.trainer_precision
        self.measured = profile.source.describes(self.model)
        self.replays = config.routing_replay and self.model.experts is not None
        self.flips_routes = self.model.experts is not None and not self.replays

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

    def weights_kl(self) -> tuple[float, float]:
        """Equal weights round equally, so their error cancels. Errors of different formats add."""
        if self.sampler.weights == self.trainer.weights:
            return 0.0, 0.0
        kept = self._kept_by_replay("nvfp4.sampler_only")
        return (
            kept * self._error_kl(self.sampler.weights, "weights"),
            kept * self._error_kl(self.trainer.weights, "weights"),
        )

    def activations_kl(self) -> tuple[float, float]:
        """Activations that differ slightly round to different grid points, so little of their error cancels."""
        name = self.sampler.activations
        sampler_kl = self._corrected_activations_kl()
        trainer_kl = self._error_kl(self.trainer.activations, "activations")
        if name is None or name != self.trainer.activations:
            kept = self._kept_by_replay("nvfp4.sampler_only")
        else:
            variants = [name, f"{name}.per_tensor"] if self._per_tensor(name) else [name]
            together = max(
                self.terms.ratio(f"{each}.both_sides_kl", f"{each}.activations_kl") for each in variants
            )
            kept = together / 2 * self._kept_by_replay(f"{name}.both_sides")
        return kept * sampler_kl + self._cache_kl(), kept * trainer_kl

    def sampler_kl(self) -> float:
        weights_kl = self._error_kl(self.sampler.weights, "weights")
        return weights_kl + self._corrected_activations_kl() + self._cache_kl()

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

    def gradient(self, measure: str) -> float:
        """The backward mode's relative squared `error`, or its `variance`."""
        if self.trainer.weights is None:
            return 0.0
        measured = self.terms.value(f"{self.config.train_format}.backward_{self.config.backward}.{measure}")
        return measured * self._recipe_factor(self.trainer.weights, "weights")

    def _corrected_activations_kl(self) -> float:
        name, correction = self.sampler.activations, self.config.active_correction
        kl = self._error_kl(name, "activations")
        if correction == "none":
            return kl
        return kl * self.terms.ratio(f"{name}.{correction}.activations_kl", f"{name}.activations_kl")

    def _cache_kl(self) -> float:
        if self.config.kv_format != "fp8":
            return 0.0
        return self._scaled_kl("kv_fp8.kl", "noise.activations_kl")

    def _error_kl(self, name: str | None, operand: str) -> float:
        """One side's distance from BF16."""
        if name is None:
            return 0.0
        plain_kl = self._scaled_kl(f"{name}.{operand}_kl", f"noise.{operand}_kl")
        return plain_kl * self._recipe_factor(name, operand)

    def _scaled_kl(self, term: str, noise: str) -> float:
        """The model's sensitivity to noise, times the profile's error relative to that noise."""
        fitted_kl = self.constants.noise_kl * fragility(self.config, self.constants)
        sensitivity_kl = self.terms.value(noise) if self.measured else fitted_kl
        return sensitivity_kl * self.terms.ratio(term, noise)

    def _recipe_factor(self, name: str, operand: str) -> float:
        """What the other knobs do to the error of the plain recipe, which covers the experts of every layer."""

        def variant(option: str) -> float:
            return self.terms.ratio(f"{name}.{option}.{operand}_kl", f"{name}.{operand}_kl")

        factor = self._shared_experts_factor()
        if self.config.quantized_layers == "all_linear":
            factor += max(0.0, variant("all_linear") - 1)
        if self.config.four_over_six and name == "nvfp4":
            factor *= variant("four_over_six")
        if self.config.macro_block_scaling and name == "mxfp4":
            factor *= variant("macro_block_scaling")
        if operand == "activations" and self._per_tensor(name):
            factor *= max(1.0, variant("per_tensor"))  # A coarser scale can't help, whatever the noise says.
        return factor * self._kept_by_last_layers()

    def _shared_experts_factor(self) -> float:
        without = 1 - self.constants.shared_experts_share
        quantizes_them = self.model.has_shared_experts and not self.config.bf16_shared_experts
        # Noise on the profile's shared experts is already part of the sensitivity, if that is used.
        included = self.measured and self.source.shared_experts
        return (1.0 if quantizes_them else without) / (1.0 if included else without)

    def _kept_by_last_layers(self) -> float:
        share = self.config.bf16_last_share
        if share == 0:
            return 1.0
        kept = [
            self.terms.ratio(f"nvfp4.bf16_last_{percent}.sampler_only_kl", "nvfp4.sampler_only_kl")
            for percent in MEASURED_LAST_PERCENTS
        ]
        shares = [0, *(percent / 100 for percent in MEASURED_LAST_PERCENTS), 1]
        # Sparing a layer can't add error, whatever a noisy measurement says.
        return float(np.interp(share, shares, np.minimum.accumulate([1, *kept, 0])))

    def _kept_by_replay(self, setting: str) -> float:
        return min(1.0, self.terms.ratio(f"{setting}_replay_kl", f"{setting}_kl")) if self.replays else 1.0

    def _per_tensor(self, name: str) -> bool:
        return name == "nvfp4" and self.config.activation_scale == "per_tensor"
