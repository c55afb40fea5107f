"""The model's constants, each with its basis. `make docs` copies them into docs/constants.md.

published: stated by the source named. assumed: our choice. fitted: `make fit` finds it from published runs, and
lab: from the lab's study; for those two, the value written here is only a prior. Measured values are not here;
they come from the profile.
"""

import json
from dataclasses import dataclass, field, fields, replace
from importlib.resources import files
from typing import Any, Literal, NamedTuple

# Raise this whenever a change moves results, so that the page can tell the holder of an older link.
MODEL_REVISION = 2


def constant(value: float, basis: Literal["published", "assumed", "lab"], meaning: str) -> float:
    return field(default=value, metadata={"basis": basis, "meaning": meaning})


def fitted(prior: float, doubt: float, meaning: str, basis: Literal["fitted", "lab"] = "fitted") -> float:
    """`doubt` is the factor by which the prior may well be off: one standard deviation, in logarithms."""
    return field(default=prior, metadata={"basis": basis, "meaning": meaning, "doubt": doubt})


@dataclass(frozen=True)
class TimeConstants:
    bandwidth_share: float = constant(
        0.8, "published", "Attainable share of memory bandwidth, as in aiconfigurator and InferSim"
    )
    compute_share: float = constant(
        0.75, "published", "Attainable share of peak FLOPS; ml-engineering measures 0.71 to 0.87"
    )
    layer_latency_s: float = fitted(60e-6, 2, "Fixed time per layer of a decode iteration")
    sequence_overhead_s: float = fitted(
        40e-6, 3, "Host time per sequence and iteration: sampling, log-probabilities, scheduling"
    )
    all_reduce_hop_s: float = fitted(10e-6, 3, "Latency of an all-reduce per doubling of the replica")
    quantize_launch_s: float = fitted(5e-6, 3, "Time to quantize one product's input while decoding")
    traffic_bytes: float = fitted(
        40, 3, "Memory traffic per pass and product input, for all work outside the products"
    )
    dispatch_traffic_bytes: float = fitted(
        200, 3, "More of it for a routed expert's input in the trainer: permuting, exchanging, imbalance"
    )
    routing_host_s: float = fitted(
        2e-6, 3, "Trainer time per token and MoE layer that no GPU shortens: launches and waits for counts"
    )
    expert_update_s: float = fitted(
        0.2, 3, "Fixed time per MoE layer and update, which dominates at small batches per GPU"
    )
    quantize_traffic_bytes: float = constant(
        3, "assumed", "Memory traffic to quantize one value: two bytes read and one written"
    )
    outer_scale_traffic_bytes: float = fitted(
        30,
        3,
        "More of it for a trainer's NVFP4 input, whose outer scale keeps the quantizer from being fused",
    )
    switch_s: float = fitted(5, 3, "Fixed time per step to hand colocated GPUs from one side to the other")
    switch_s_per_parameter: float = fitted(2e-11, 3, "More of it for offloading and reloading each parameter")
    push_network_share: float = constant(
        0.6, "published", "A broadcast's share of one GPU's network rate; Miles and verl see 15 to 45 GB/s"
    )
    pack_s_per_byte: float = fitted(3e-10, 3, "Time for one GPU to pack and load a BF16 byte in a push")
    extra_pass_factor: float = constant(
        1.5, "assumed", "Quantizer time under Four Over Six, a per-tensor scale or macro-block scaling"
    )
    replay_overhead: float = constant(
        0.02, "assumed", "Share of decode time added by recording expert choices"
    )


@dataclass(frozen=True)
class SamplerConstants:
    workspace_bytes: float = constant(
        3.0 * 2**30,
        "published",
        "Memory per GPU that holds neither weights nor KV; NeMo RL's logs imply 0 to 6 GiB",
    )
    useful_sequences: float = constant(
        32, "assumed", "A KV cache is useful when it holds this many sequences of mean length"
    )
    headroom_tokens: float = constant(
        256, "assumed", "Room for growth that each rollout must have before a replica takes another"
    )
    group_correlation: float = constant(
        0.6, "assumed", "Share of log-length variance that a group has in common"
    )


@dataclass(frozen=True)
class MismatchConstants:
    engine_kl: float = fitted(5e-4, 3, "KL between two BF16 engines that take the same routes")
    routing_kl: float = fitted(1e-3, 3, "KL added in an MoE where they don't")
    noise_kl: float = fitted(3e-3, 3, "A large model's KL under 10% noise on its experts: its sensitivity")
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
    routing_harm: float = fitted(2, 3, "Harm of KL from flipped routes, where the engine floor's is 1")
    weights_harm: float = fitted(2, 3, "Harm of the sampler's weight error, a bias that every push restores")
    activations_harm: float = fitted(0.5, 3, "Harm of its activation error, which is mostly fresh noise")
    staleness_harm: float = fitted(4, 3, "Harm of stale KL, which feeds back on itself")
    trainer_harm: float = constant(
        0.003, "assumed", "Harm of the trainer's own rounding, which drift pulls toward a cleaner sampler"
    )
    gradient_harm: float = fitted(
        1.3, 1.15, "Share by which a relative gradient error of 1 adds to the other causes", "lab"
    )
    sgd_exposure: float = fitted(2, 2, "Harm of rounding and noise under SGD, over that under Adam", "lab")
    muon_exposure: float = fitted(1, 2, "The same under Muon", "lab")
    gain: float = fitted(1, 3, "Drift per step and unit of mismatch")
    capacity: float = fitted(0.02, 3, "Most drift corrected in a step")
    uncorrected_gain: float = fitted(
        1.5, 1.5, "Gain with no importance correction, over that under truncation"
    )
    masked_gain: float = constant(
        0.5, "assumed", "The same under masking, which outlasts truncation in Precision-RL"
    )
    decoupled_gain: float = constant(0.7, "assumed", "The same under the decoupled objective")
    rate_exponent: float = fitted(
        1.3, 1.3, "Growth of the gain with the learning rate: 1 for a steady pull, 2 for a random walk"
    )
    updates_exponent: float = fitted(0.7, 1.5, "Growth of the gain with the updates in a step")
    pace_limit: float = fitted(10, 3, "Most that rate and updates can multiply the gain by, given clipping")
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
    sampler_damage: float = fitted(5, 3, "Relative loss of that rise per unit of the sampler's KL")
    noise_relief: float = fitted(0.15, 2, "Share of that loss that adaptive noise wins back", "lab")
    clipping_damage: float = fitted(10, 3, "The same loss per unit of the stale KL that off_policy allows")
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
    time: TimeConstants = TimeConstants()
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
            for name in fitted_names(group, basis)
        }


def fitted_names(group: Any, basis: str = "fitted") -> list[str]:
    return [item.name for item in fields(group) if item.metadata["basis"] == basis]


FIT: dict[str, Any] = json.loads(files("halfbyte.simulator.data").joinpath("fit.json").read_bytes())
SAMPLER = SamplerConstants()
CONSTANTS = Constants().with_values(FIT["constants"])
TIME, MISMATCH, DRIFT, REWARD = CONSTANTS
