"""The constants of mismatch, drift and reward."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..catalogue.constants import constant, tuned, tuned_names
from ..data import TUNED_STABILITY


@dataclass(frozen=True)
class MismatchConstants:
    engine_kl: float = tuned(5e-4, 3, "KL between two BF16 engines that take the same routes")
    routing_kl: float = tuned(1e-3, 3, "KL added in an MoE where they don't")
    noise_kl: float = tuned(3e-3, 3, "A large model's KL under 10% noise on its experts: its sensitivity")
    large_parameters: float = constant(30e9, "assumed", "Size from which a model counts as large")
    size_exponent: float = tuned(
        0.4, 2, "Growth of sensitivity below that size; the prior is from SmolLM2-135M and Granite-1B"
    )
    kl_per_squared_gap: float = constant(
        2.9, "published", "KL over the squared gap; Miles logs give 2.9 and 3.0"
    )
    shared_experts_share: float = constant(
        0.387,
        "published",
        "Share of quantization KL due to shared experts: Miles's gap of 0.0285, 0.023 without, over 0.009",
    )
    stale_kl: float = tuned(7e-5, 3, "KL from a lag of one update at the reference rate")
    stale_exponent: float = constant(
        1.5, "assumed", "Growth of stale KL with lag: 2 if updates point one way, 1 if they are random"
    )
    stale_cache_share: float = constant(
        0.25, "assumed", "Share of a rollout's earlier lag that stays in a KV cache that is not rebuilt"
    )
    oldest_share: float = constant(
        1 / 3, "assumed", "Weight of the oldest token's lag in the harm of staleness, against the mean's"
    )
    stale_ceiling_kl: float = constant(0.03, "assumed", "Level at which stale KL saturates")
    reference_learning_rate: float = constant(
        1e-6, "assumed", "The learning rate at which the rates are stated"
    )


@dataclass(frozen=True)
class DriftConstants:
    """All are positive, so a harm or an exponent can shrink but never change its sign.

    A factor multiplies the load, against clipped GRPO with truncated token weights under Adam.
    """

    capacity_kl: float = tuned(0.01, 10, "The mismatch that the typical stack's optimizer can just correct")
    response: float = tuned(0.01, 2, "Drift per step at the reference rate, at a load of 1")
    later_update_share: float = tuned(0.3, 4, "Share of that added by each update after a step's first")
    stack_spread: float = tuned(0.7, 1.5, "Log-normal sigma of the capacity between stacks")
    run_spread: float = tuned(1, 1.5, "The same between runs on one stack: luck, and what the model misses")

    background_kl: float = tuned(
        2e-4, 10, "Harm that remains between identical engines, added to the floor's"
    )
    routing_harm: float = tuned(1, 2.5, "Harm of KL from flipped routes, where the engine floor's is 1")
    weights_harm: float = tuned(1, 2.5, "The same for weight error")
    activations_harm: float = tuned(1, 2.5, "The same for activation and cache error")
    trainer_share: float = tuned(
        0.3, 2.5, "Harm of the trainer's rounding over the sampler's, which drift follows"
    )
    staleness_harm: float = tuned(1, 2.5, "The same for stale KL, at 256 rollouts an update")
    gradient_harm: float = tuned(1, 2.5, "Share that a relative squared gradient error of 1 adds to those")
    step_kl: float = tuned(1e-6, 5, "Harm of an update's own noise, at that batch and the reference rate")
    stride_limit: float = tuned(6, 2.5, "Most that clipping lets a step move, in updates at that rate")
    lora_rate: float = tuned(0.1, 2.5, "Full training's learning rate over the equivalent one under LoRA")

    rate_exponent: float = tuned(0.2, 2, "Growth of the load with the learning rate")
    batch_exponent: float = tuned(0.2, 2, "Its fall with the rollouts in an update")
    updates_exponent: float = tuned(0.1, 4, "Its growth with the updates in a step, which age its tokens")
    length_exponent: float = tuned(0.1, 2, "Its growth with the mean length")
    turns_exponent: float = tuned(1.5, 2, "The logarithm of the factor on it that many turns approach")
    penalty_exponent: float = tuned(0.1, 2, "Its fall with 1 + kl_coef / 0.001")

    none_factor: float = tuned(2, 2, "Factor without an importance correction")
    masked_factor: float = tuned(0.7, 2, "Factor under masking")
    decoupled_factor: float = tuned(0.7, 2, "Factor under the decoupled objective")
    sequence_factor: float = tuned(1, 2, "Factor if the correction acts on whole sequences")
    gspo_factor: float = tuned(1, 2, "Factor under GSPO")
    cispo_factor: float = tuned(1, 2, "Factor under CISPO")
    soft_factor: float = tuned(1, 2, "Factor under a soft gate")
    unclipped_factor: float = tuned(2, 2, "Factor without any clipping")
    base_factor: float = tuned(1, 1.5, "Factor from a base checkpoint")
    instruct_factor: float = tuned(1, 1.5, "Factor from an instruction-tuned one")
    distilled_factor: float = tuned(1, 1.5, "Factor from a distilled one")
    sgd_factor: float = tuned(1, 2, "Factor under SGD")
    muon_factor: float = tuned(1, 2, "Factor under Muon")


@dataclass(frozen=True)
class RewardConstants:
    first_reward: float = constant(0.3, "assumed", "Reward before training")
    reward_ceiling: float = constant(0.8, "assumed", "Reward that a fresh BF16 sampler approaches")
    sampler_damage: float = tuned(5, 3, "Relative loss of that rise per unit of the sampler's KL")
    noise_relief: float = tuned(0.15, 2, "Fall of that loss under adaptive noise, in logarithms")
    clipping_damage: float = tuned(10, 3, "The same loss per unit of stale KL")
    reweighted_share: float = tuned(0.3, 2, "Share of that loss left under an importance correction")
    load_damage: float = tuned(0.2, 3, "The same loss at a load of 1, as its updates are biased")
    half_horizon_tokens: float = constant(256, "assumed", "The horizon that leaves room for half the rise")
    learning_speed: float = constant(
        0.008, "assumed", "Share of the way to the ceiling made in a step, at the reference settings"
    )
    speed_band: float = constant(1.2, "assumed", "Factor on that speed at the edges of the reward's band")
    truncated_samples: float = constant(
        0.9, "assumed", "Effective share of the samples under truncated weights"
    )
    masked_samples: float = constant(0.6, "assumed", "The same under masking")
    decoupled_samples: float = constant(0.8, "assumed", "The same under the decoupled objective")


DRIFT_NAMES = tuned_names(DriftConstants)


class Constants(NamedTuple):
    mismatch: MismatchConstants = MismatchConstants()
    drift: DriftConstants = DriftConstants()  # The posterior's mode.
    reward: RewardConstants = RewardConstants()
    # The Cholesky factor of the posterior's covariance, in logarithms and in the order of DRIFT_NAMES.
    scatter: NDArray[np.float64] = np.zeros((len(DRIFT_NAMES), len(DRIFT_NAMES)))

    def with_values(self, values: dict[str, float]) -> "Constants":
        """Each value goes to the group that has its name."""
        groups: list[Any] = [
            replace(group, **{name: value for name, value in values.items() if hasattr(group, name)})
            for group in self._groups
        ]
        return Constants._make([*groups, self.scatter])

    def values(self) -> dict[str, float]:
        """Those that are tuned."""
        return {name: getattr(group, name) for group in self._groups for name in tuned_names(group)}

    @property
    def _groups(self) -> tuple[Any, ...]:
        return self.mismatch, self.drift, self.reward


CONSTANTS = Constants(scatter=np.array(TUNED_STABILITY["scatter"])).with_values(TUNED_STABILITY["constants"])
