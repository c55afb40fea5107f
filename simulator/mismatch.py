"""How far the sampled policy lies from the trained one, by cause, as KL per token."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .config import Config
from .constants import MISMATCH, MismatchConstants
from .coverage import bf16_last_share
from .formats import FORMATS
from .profile import Profile, Terms
from .timing import Timing

MEASURED_LAST_PERCENTS = (15, 30, 60)


class Mismatch(NamedTuple):
    kl: NDArray[np.float64]  # By step, as a framework would log it.
    harm: dict[str, NDArray[np.float64]]  # By cause and step, weighted by how much drift it makes.
    sampler_kl: float  # Between the sampler and the unquantized model: what it costs in sample quality.
    gradient_variance: float
    borrowed_terms: list[str]


def estimate_mismatch(
    config: Config, profile: Profile, timing: Timing, constants: MismatchConstants = MISMATCH
) -> Mismatch:
    causes = Causes(config, profile, constants)
    floor, weights, activations = causes.floor_kl(), causes.weights_kl(), causes.activations_kl()
    stale = causes.stale_kl(timing.series["mean_staleness"], timing.series["mean_rollout_age"])
    gradient = causes.gradient("error") * optimizer_exposure(config, constants)
    harm = {
        "floor": np.full_like(stale, floor),
        "weights": np.full_like(stale, constants.weights_harm * weights),
        "activations": np.full_like(stale, constants.activations_harm * activations),
        "gradient": np.full_like(stale, constants.gradient_harm * gradient),
        "staleness": constants.staleness_harm * stale,
    }
    level = profile.factors.mismatch
    harm = {cause: level * values for cause, values in harm.items()}
    kl = level * (floor + weights + activations + stale)
    return Mismatch(kl, harm, causes.sampler_kl(), causes.gradient("variance"), causes.terms.borrowed)


def optimizer_exposure(config: Config, constants: MismatchConstants = MISMATCH) -> float:
    return {"adam": 1.0, "muon": constants.muon_exposure, "sgd": constants.sgd_exposure}[config.optimizer]


class Causes:
    def __init__(self, config: Config, profile: Profile, constants: MismatchConstants) -> None:
        self.config, self.constants, self.terms = config, constants, Terms(profile)
        self.model, self.source = config.model_shape, profile.source
        self.sampler, self.trainer = FORMATS[config.rollout_format], FORMATS[config.train_format]
        self.measured = profile.source.describes(self.model)
        self.replays = config.routing_replay and self.model.experts is not None

    def floor_kl(self) -> float:
        """Two engines differ even in BF16, and more so where that can flip a route."""
        if self.measured:
            replay = self.terms.ratio("floor.replay_kl", "floor.kl") if self.replays else 1.0
            return self.terms.value("floor.kl") * min(1.0, replay)
        if self.model.experts is None:
            return self.constants.dense_floor_kl
        return self.constants.replay_floor_kl if self.replays else self.constants.moe_floor_kl

    def weights_kl(self) -> float:
        """Equal weights round equally, so their error cancels. Errors of different formats add."""
        if self.sampler.weights == self.trainer.weights:
            return 0.0
        both = self._error_kl(self.sampler.weights, "weights") + self._error_kl(
            self.trainer.weights, "weights"
        )
        return both * self._kept_by_replay("nvfp4.sampler_only")

    def activations_kl(self) -> float:
        """Activations that differ slightly round to different grid points, so little of their error cancels."""
        name = self.sampler.activations
        sampler_kl = self._error_kl(name, "activations")
        if name != self.trainer.activations:
            both = sampler_kl + self._error_kl(self.trainer.activations, "activations")
            return both * self._kept_by_replay("nvfp4.sampler_only")
        if name is None:
            return 0.0
        variant = f"{name}.per_tensor" if self._per_tensor(name) else name
        together = self.terms.ratio(f"{variant}.both_sides_kl", f"{variant}.activations_kl")
        return sampler_kl * together * self._kept_by_replay(f"{name}.both_sides")

    def sampler_kl(self) -> float:
        weights_kl = self._error_kl(self.sampler.weights, "weights")
        return weights_kl + self._error_kl(self.sampler.activations, "activations")

    def stale_kl(self, staleness: NDArray[np.float64], age: NDArray[np.float64]) -> NDArray[np.float64]:
        config, constants = self.config, self.constants
        if config.sync_mode == "in_flight":  # New weights attend to keys and values from older ones.
            staleness = staleness + constants.stale_cache_share * np.maximum(age - staleness, 0)
        updates = staleness * config.minibatches + (config.minibatches - 1) / 2
        distance = updates * config.learning_rate / constants.reference_learning_rate
        kl = constants.stale_kl * distance**constants.stale_exponent
        if self.model.experts and not self.replays:
            kl *= constants.moe_floor_kl / constants.replay_floor_kl
        return kl / (1 + kl / constants.stale_ceiling_kl)

    def gradient(self, measure: str) -> float:
        """The backward mode's relative squared `error`, or its `variance`."""
        if self.trainer.weights is None:
            return 0.0
        measured = self.terms.value(f"{self.config.train_format}.backward_{self.config.backward}.{measure}")
        return measured * self._recipe_factor(self.trainer.weights, "weights")

    def _error_kl(self, name: str | None, operand: str) -> float:
        """One side's distance from BF16: the model's sensitivity, times the format's error relative to noise."""
        if name is None:
            return 0.0
        noise = f"noise.{operand}_kl"
        sensitivity_kl = self.terms.value(noise) if self.measured else self.constants.noise_kl
        if self.model.experts is None and not self.measured:
            sensitivity_kl *= self.constants.dense_floor_kl / self.constants.moe_floor_kl
        return (
            sensitivity_kl
            * self.terms.ratio(f"{name}.{operand}_kl", noise)
            * self._recipe_factor(name, operand)
        )

    def _recipe_factor(self, name: str, operand: str) -> float:
        """What the other knobs do to the error of the plain recipe, which covers the experts of every layer."""

        def variant(option: str) -> float:
            return self.terms.ratio(f"{name}.{option}.{operand}_kl", f"{name}.{operand}_kl")

        factor = self._shared_experts_factor()
        if self.config.quantized_layers == "all_linear":
            factor += max(0.0, variant("all_linear") - 1)
        if self.config.four_over_six and name == "nvfp4":
            factor *= variant("four_over_six")
        if operand == "activations" and self._per_tensor(name):
            factor *= variant("per_tensor")
        return factor * self._kept_by_last_layers()

    def _shared_experts_factor(self) -> float:
        without = 1 - self.constants.shared_experts_share
        quantizes_them = self.model.has_shared_experts and not self.config.bf16_shared_experts
        # Noise on the profile's shared experts is already part of the sensitivity, if that is used.
        included = self.measured and self.source.shared_experts
        return (1.0 if quantizes_them else without) / (1.0 if included else without)

    def _kept_by_last_layers(self) -> float:
        share = bf16_last_share(self.config)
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
