"""What quantization adds to the mismatch, as KL per token: a profile's measurements, carried over to a run."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..profile import Terms

MEASURED_LAST_PERCENTS = (15, 30, 60)
MEASURED_POSITION = 80  # About where a calibration's tokens lie.
SHARED_TERM = "nvfp4.bf16_shared.sampler_only_kl"


class Rounding:
    """`noise_kl` is the model's sensitivity, for when the profile was measured on another."""

    def __init__(self, config: Config, terms: Terms, noise_kl: float, shared_experts_share: float) -> None:
        self.config, self.terms = config, terms
        self.noise_kl, self.shared_experts_share = noise_kl, shared_experts_share
        self.model, self.source = config.model_shape, terms.source
        self.sampler, self.trainer = config.sampler_precision, config.trainer_precision
        self.measured = self.source.describes(self.model)
        self.replays = config.routing_replay and self.model.experts is not None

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
            together = self.terms.ratio(f"{name}.both_sides_kl", f"{name}.activations_kl")
            if self._per_tensor(name):  # The two sides' scales differ too, which has a term of its own.
                together *= self._coarseness("both_sides") / self._coarseness("activations")
            kept = together / 2 * self._kept_by_replay(f"{name}.both_sides")
        return kept * sampler_kl + self._cache_kl(), kept * trainer_kl

    def sampler_kl(self) -> float:
        weights_kl = self._error_kl(self.sampler.weights, "weights")
        return weights_kl + self._corrected_activations_kl() + self._cache_kl()

    def log_sd(self, cause: Callable[["Rounding"], object]) -> float:
        """The log-normal sigma of a cause, such as `Rounding.weights_kl`, from the terms that it reads."""
        terms = Terms(self.terms.profile)
        cause(Rounding(self.config, terms, self.noise_kl, self.shared_experts_share))
        powers = {term: self._doublings if term.startswith("position.") else 1.0 for term in terms.read}
        return math.hypot(*(powers[term] * belief.log_sd for term, belief in terms.read.items()))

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
        return self._scaled_kl("kv_fp8.kl", "noise.activations_kl") * self._at_length("position.kv_growth")

    def _error_kl(self, name: str | None, operand: str) -> float:
        """One side's distance from BF16."""
        if name is None:
            return 0.0
        plain_kl = self._scaled_kl(f"{name}.{operand}_kl", f"noise.{operand}_kl")
        return plain_kl * self._recipe_factor(name, operand) * self._at_length("position.rounding_growth")

    @property
    def _doublings(self) -> float:
        """From a calibration's positions to the middle of a completion."""
        position = self.config.prompt_tokens + self.config.mean_response_tokens / 2
        return math.log2(max(position / MEASURED_POSITION, 1.0))

    def _at_length(self, term: str) -> float:
        return math.pow(self.terms.value(term), self._doublings)

    def _scaled_kl(self, term: str, noise: str) -> float:
        """The model's sensitivity to noise, times the profile's error relative to that noise."""
        sensitivity_kl = self.terms.value(noise) if self.measured else self.noise_kl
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
            factor *= self._coarseness("activations")
        return factor * self._kept_by_layers(name)

    def _coarseness(self, measure: str) -> float:
        """A coarser scale can't help, whatever the noise says."""
        return max(1.0, self.terms.ratio(f"nvfp4.per_tensor.{measure}_kl", f"nvfp4.{measure}_kl"))

    def _shared_experts_factor(self) -> float:
        # Noise on the profile's shared experts is already part of the sensitivity, if that is used.
        included = self.measured and self.source.shared_experts
        without = 1 - self.shared_experts_share
        if included and SHARED_TERM in self.terms.profile.terms:
            without = min(1.0, self.terms.ratio(SHARED_TERM, "nvfp4.sampler_only_kl"))
        quantizes_them = self.model.has_shared_experts and not self.config.bf16_shared_experts
        return (1.0 if quantizes_them else without) / (1.0 if included else without)

    def _kept_by_layers(self, name: str) -> float:
        if not (spared := self.config.layers_in_bf16):
            return 1.0
        shares = self._layer_shares(name)
        return float(np.delete(shares, spared).sum() / shares.sum())

    def _layer_shares(self, name: str) -> NDArray[np.float64]:
        """The measured model's own, under this format or another. In any other model, a layer's depth decides."""
        if self.measured and (ranked := self.terms.profile.layers):
            closest = (self.config.rollout_format, name, "nvfp4", *ranked)
            return np.array(next(ranked[each] for each in closest if each in ranked))
        kept = [
            self.terms.ratio(f"nvfp4.bf16_last_{percent}.sampler_only_kl", "nvfp4.sampler_only_kl")
            for percent in MEASURED_LAST_PERCENTS
        ]
        spared = [0, *(percent / 100 for percent in MEASURED_LAST_PERCENTS), 1]
        # Sparing a layer can't add error, whatever a noisy measurement says.
        curve = np.minimum.accumulate([1, *kept, 0])
        return np.diff(np.interp(np.linspace(1, 0, self.model.layers + 1), spared, curve))

    def _kept_by_replay(self, setting: str) -> float:
        return min(1.0, self.terms.ratio(f"{setting}_replay_kl", f"{setting}_kl")) if self.replays else 1.0

    def _per_tensor(self, name: str) -> bool:
        return name == "nvfp4" and self.config.activation_scale == "per_tensor"
