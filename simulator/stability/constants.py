"""The constants of mismatch, drift and reward."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..catalogue.constants import constant, tuned, tuned_names
from ..data import TUNED_STABILITY


@dataclass(frozen=True)
class MismatchConstants:
    engine_kl: float = tuned(5e-4, 3, "KL between two BF16 engines that take the same routes")
    routing_kl: float = tuned(1e-3, 3, "KL added in an MoE where they don't")
    noise_kl: float = tuned(3e-3, 3, "A large model's KL under 10% noise on its experts: its sensitivity")
    large_parameters: float = constant(30e9, "assumed", "Size from which a model counts as large")
    size_exponent: float = constant(
        0.4,
        "assumed",
        "Growth of sensitivity and gain below that size, as between SmolLM2-135M and Granite-1B",
    )
    kl_per_squared_gap: float = constant(
        2.9, "published", "KL over the squared gap; Miles logs give 2.9 and 3.0"
    )
    shared_experts_share: float = constant(
        0.387,
        "published",
        "Share of quantization KL due to shared experts: Miles's gap of 0.0285, 0.023 without, over 0.009",
    )
    stale_kl: float = constant(
        7e-5,
        "published",
        "KL from one update at the reference rate, from VCPO's rise of 0.0022 at a lag of 10",
    )
    stale_exponent: float = constant(
        1.5, "assumed", "Growth of stale KL with lag: 2 if updates point one way, 1 if they are random"
    )
    step_updates_limit: float = constant(
        6, "assumed", "Most that clipping lets a step move, in such updates; AReaL holds at a nominal 80"
    )
    stale_cache_share: float = constant(
        0.25, "assumed", "Share of a rollout's earlier lag that stays in a KV cache that is not rebuilt"
    )
    stale_ceiling_kl: float = constant(0.01, "assumed", "Level at which stale KL saturates")
    reference_learning_rate: float = constant(
        1e-6, "assumed", "The learning rate at which the rates are stated"
    )


@dataclass(frozen=True)
class DriftConstants:
    routing_harm: float = tuned(2, 3, "Harm of KL from flipped routes, where the engine floor's is 1")
    weights_harm: float = tuned(
        2, 3, "Harm of the sampler's weight error, a bias that every weight sync restores"
    )
    activations_harm: float = tuned(0.5, 3, "Harm of its activation error, which is mostly fresh noise")
    staleness_harm: float = tuned(4, 3, "Harm of stale KL, which feeds back on itself")
    trainer_harm: float = constant(
        0.003, "assumed", "Harm of the trainer's own rounding, which drift pulls toward a cleaner sampler"
    )
    gradient_harm: float = tuned(
        1.3, 1.15, "Share by which a relative gradient error of 1 adds to the other causes", "lab"
    )
    sgd_exposure: float = tuned(2, 2, "Harm of rounding and noise under SGD, over that under Adam", "lab")
    muon_exposure: float = tuned(1, 2, "The same under Muon", "lab")
    gain: float = tuned(1, 3, "Drift per step and unit of mismatch")
    capacity: float = tuned(0.02, 3, "Most drift corrected in a step")
    uncorrected_gain: float = tuned(
        1.5, 1.5, "Gain with no importance correction, over that under truncation"
    )
    masked_gain: float = constant(
        0.5, "assumed", "The same under masking, which outlasts truncation in Precision-RL"
    )
    decoupled_gain: float = constant(0.7, "assumed", "The same under the decoupled objective")
    rate_exponent: float = tuned(
        1.3, 1.3, "Growth of the gain with the learning rate: 1 for a steady pull, 2 for a random walk"
    )
    updates_exponent: float = tuned(0.7, 1.5, "Growth of the gain with the updates in a step")
    pace_limit: float = tuned(10, 3, "Most that rate and updates can multiply the gain by, given clipping")
    length_exponent: float = constant(
        0.25, "assumed", "Growth of the gain with mean length, over 4,096 tokens"
    )
    run_spread: float = constant(0.15, "assumed", "Log-normal sigma of gain and learning speed between runs")
    step_noise: float = constant(
        1.5, "assumed", "Noise of a step's drift over its mean, at 256 rollouts a batch"
    )
    spike_chance: float = constant(0.01, "lab", "Share of a quantized trainer's steps with a gradient spike")
    spike_size: float = constant(
        10, "assumed", "A spike, in steps' worth of drift, at a gradient variance of 1"
    )
    runaway_drift: float = constant(6, "assumed", "Drift at which half of the reward is lost")


@dataclass(frozen=True)
class RewardConstants:
    first_reward: float = constant(0.3, "assumed", "Reward before training")
    reward_ceiling: float = constant(0.8, "assumed", "Reward that a fresh BF16 sampler approaches")
    sampler_damage: float = tuned(5, 3, "Relative loss of that rise per unit of the sampler's KL")
    noise_relief: float = tuned(0.15, 2, "Share of that loss that adaptive noise wins back", "lab")
    clipping_damage: float = tuned(10, 3, "The same loss per unit of the stale KL that off_policy allows")
    reweighted_share: float = constant(
        0.2, "assumed", "Share of that loss left under an importance correction"
    )
    jitter_damage: float = constant(
        0.004,
        "assumed",
        "The same loss from noisy updates, at the reference rate and batch; we scale up the lab's",
    )
    learning_speed: float = constant(
        0.008, "assumed", "Share of the way to the ceiling made in a step, at the reference settings"
    )
    truncated_samples: float = constant(
        0.9, "assumed", "Effective share of the samples under truncated weights"
    )
    masked_samples: float = constant(0.6, "assumed", "The same under masking")
    decoupled_samples: float = constant(0.8, "assumed", "The same under the decoupled objective")
    weight_window_tokens: float = constant(
        4, "assumed", "Tokens over which importance ratios compound and cost effective samples"
    )


class Constants(NamedTuple):
    mismatch: MismatchConstants = MismatchConstants()
    drift: DriftConstants = DriftConstants()
    reward: RewardConstants = RewardConstants()

    def with_values(self, values: dict[str, float]) -> "Constants":
        """Each value goes to the group that has its name."""
        groups: tuple[Any, ...] = self
        return Constants._make(
            replace(group, **{name: value for name, value in values.items() if hasattr(group, name)})
            for group in groups
        )

    def values(self, *bases: str) -> dict[str, float]:
        return {
            name: getattr(group, name)
            for group in self
            for basis in bases
            for name in tuned_names(group, basis)
        }


CONSTANTS = Constants().with_values(TUNED_STABILITY["constants"])
MISMATCH, DRIFT, REWARD = CONSTANTS
