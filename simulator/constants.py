"""The model's constants, each with its basis. `make docs` copies them into docs/constants.md.

published: stated by the source named. fitted: `python -m benchmarks.fit` finds it from published runs.
assumed: our choice. Measured values are not here; they come from the profile.
"""

from dataclasses import dataclass, field
from typing import Literal

# Raise this whenever a change moves results, so that the page can tell the holder of an older link.
MODEL_REVISION = 1


def constant(value: float, basis: Literal["published", "fitted", "assumed"], meaning: str) -> float:
    return field(default=value, metadata={"basis": basis, "meaning": meaning})


@dataclass(frozen=True)
class TimeConstants:
    bandwidth_share: float = constant(
        0.8, "published", "Attainable share of memory bandwidth, as in aiconfigurator and InferSim"
    )
    compute_share: float = constant(
        0.75, "published", "Attainable share of peak FLOPS; ml-engineering measures 0.71 to 0.87"
    )
    layer_latency_s: float = constant(41e-6, "fitted", "Fixed time per layer of a decode iteration")
    sequence_overhead_s: float = constant(
        66e-6, "fitted", "Host time per sequence and iteration: sampling, log-probabilities, scheduling"
    )
    all_reduce_hop_s: float = constant(
        23e-6, "fitted", "Latency of an all-reduce per doubling of the replica"
    )
    quantize_launch_s: float = constant(
        5.9e-6, "fitted", "Time to quantize one product's input while decoding"
    )
    train_traffic_bytes: float = constant(
        35, "fitted", "Memory traffic per forward pass and product input, for all work outside the products"
    )
    expert_traffic_factor: float = constant(
        20, "fitted", "How many times that traffic the routed experts cost, with dispatch and imbalance"
    )
    quantize_traffic_bytes: float = constant(
        18, "fitted", "Memory traffic to quantize one value in the trainer"
    )
    update_latency_s: float = constant(0.2, "fitted", "Fixed time per layer and optimizer update")
    push_network_share: float = constant(
        0.6, "published", "A broadcast's share of one GPU's network rate; Miles and verl see 15 to 45 GB/s"
    )
    pack_bytes_per_s: float = constant(
        2.9e9,
        "published",
        "BF16 bytes that one GPU packs for a push, from NeMo RL's 17.4 s longer NVFP4 push",
    )
    extra_pass_factor: float = constant(
        1.5, "assumed", "Quantizer time under Four Over Six, and again under a per-tensor scale"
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
    moe_floor_kl: float = constant(0.001535, "published", "Engine floor of Qwen3-30B-A3B (arXiv 2510.11370)")
    replay_floor_kl: float = constant(0.00075, "published", "The same under routing replay")
    dense_floor_kl: float = constant(0.00064, "published", "Engine floor of Qwen3-8B, in the same paper")
    kl_per_squared_gap: float = constant(
        2.9, "published", "KL over the squared gap; Miles logs give 2.9 and 3.0"
    )
    shared_experts_share: float = constant(
        0.387,
        "published",
        "Share of quantization KL due to shared experts: Miles's gap of 0.0285, 0.023 without, over 0.009",
    )
    noise_kl: float = constant(
        0.0027, "fitted", "A large MoE's KL under 10% noise on its experts: its sensitivity"
    )
    stale_kl: float = constant(
        7e-5,
        "published",
        "KL from one update at the reference rate, from VCPO's rise of 0.0022 at a lag of 10",
    )
    stale_exponent: float = constant(
        1.5, "assumed", "Growth of stale KL with lag: 2 if updates point one way, 1 if they are random"
    )
    stale_cache_share: float = constant(
        0.25, "assumed", "Share of a rollout's earlier lag that stays in a KV cache that is not rebuilt"
    )
    stale_ceiling_kl: float = constant(0.01, "assumed", "Level at which stale KL saturates")
    reference_learning_rate: float = constant(
        1e-6, "assumed", "The learning rate at which the rates are stated"
    )
    weights_harm: float = constant(2.5, "assumed", "Harm of weight error, a bias that every push restores")
    activations_harm: float = constant(
        0.75, "assumed", "Harm of activation error, which is mostly fresh noise"
    )
    staleness_harm: float = constant(4, "assumed", "Harm of stale KL, which feeds back on itself")
    gradient_harm: float = constant(
        0.02, "assumed", "Mismatch that a relative squared gradient error of 1 counts as, under Adam"
    )
    sgd_exposure: float = constant(
        3, "assumed", "Gradient error and noise that reach the weights under SGD, over Adam"
    )
    muon_exposure: float = constant(1.25, "assumed", "The same under Muon, which amplifies weak directions")


@dataclass(frozen=True)
class DriftConstants:
    gain: float = constant(
        3, "assumed", "Drift per step and unit of mismatch, set so that QUADS's naive NVFP4 run collapses"
    )
    capacity: float = constant(
        0.083, "assumed", "Most drift corrected in a step, set so that the published NVFP4 recipes hold"
    )
    uncorrected_gain: float = constant(
        2.2, "assumed", "Gain with no correction: truncation about doubles the time to a published collapse"
    )
    masked_gain: float = constant(
        0.55, "assumed", "Gain under masking, over that under truncation, which it outlasts in Precision-RL"
    )
    decoupled_gain: float = constant(0.7, "assumed", "The same under the decoupled objective")
    truncated_samples: float = constant(
        0.9, "assumed", "Effective share of the samples under truncated weights"
    )
    masked_samples: float = constant(0.6, "assumed", "The same under masking")
    decoupled_samples: float = constant(0.8, "assumed", "The same under the decoupled objective")
    rate_exponent: float = constant(
        1, "published", "Growth of the gain with the learning rate; time to collapse goes as its inverse"
    )
    length_exponent: float = constant(
        0.1, "assumed", "Growth of the gain with mean length, over 4,096 tokens"
    )
    run_spread: float = constant(0.15, "assumed", "Log-normal sigma of gain and learning speed between runs")
    step_noise: float = constant(
        1.5, "assumed", "Noise of a step's drift over its mean, at 256 rollouts a batch"
    )
    spike_chance: float = constant(0.01, "assumed", "Chance of a gradient spike in a step")
    spike_size: float = constant(
        20, "assumed", "A spike, in steps' worth of drift, at a gradient variance of 1"
    )
    runaway_drift: float = constant(6, "assumed", "Drift at which half of the reward is lost")
    first_reward: float = constant(0.3, "assumed", "Reward before training")
    reward_ceiling: float = constant(0.8, "assumed", "Reward that a BF16 sampler approaches")
    sampler_damage: float = constant(
        8, "assumed", "Relative loss of that ceiling per unit of the sampler's KL"
    )
    learning_speed: float = constant(
        0.008, "assumed", "Share of the way to the ceiling made in a step, at the reference settings"
    )
    weight_window_tokens: float = constant(
        16, "assumed", "Tokens over which importance ratios compound and cost effective samples"
    )


TIME = TimeConstants()
SAMPLER = SamplerConstants()
MISMATCH = MismatchConstants()
DRIFT = DriftConstants()
