"""The constants of the cost model."""

from dataclasses import dataclass

from ..catalogue.constants import constant, tuned
from ..catalogue.gpus import BANDWIDTH_SHARE, COMPUTE_SHARE
from ..data import TUNED_TIME


@dataclass(frozen=True)
class TimeConstants:
    bandwidth_share: float = constant(
        BANDWIDTH_SHARE,
        "published",
        "Attainable share of memory bandwidth, as in aiconfigurator and InferSim",
    )
    compute_share: float = constant(
        COMPUTE_SHARE, "published", "Attainable share of peak FLOPS; ml-engineering measures 0.71 to 0.87"
    )
    traffic_bytes: float = tuned(
        40, 3, "Memory traffic per pass and matmul input, for all work outside the matmuls"
    )
    dispatch_traffic_bytes: float = tuned(
        200, 3, "More of it for a routed expert's input in the trainer: permuting, exchanging, imbalance"
    )
    routing_host_s: float = tuned(
        2e-6, 3, "Trainer time per token and MoE layer that no GPU shortens: launches and waits for counts"
    )
    expert_update_s: float = tuned(
        0.2, 3, "Fixed time per MoE layer and update, which dominates at small batches per GPU"
    )
    quantize_traffic_bytes: float = constant(
        3, "assumed", "Memory traffic to quantize one value: two bytes read and one written"
    )
    outer_scale_traffic_bytes: float = tuned(
        30,
        3,
        "More of it for a trainer's NVFP4 input, whose outer scale keeps the quantizer from being fused",
    )
    eager_layer_s: float = tuned(
        5e-4, 2, "Host time to launch a layer's kernels without CUDA graphs, and again for its routed experts"
    )
    switch_s: float = tuned(5, 3, "Fixed time per step to hand colocated GPUs from one side to the other")
    switch_s_per_parameter: float = tuned(2e-11, 3, "More of it for offloading and reloading each parameter")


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


SAMPLER = SamplerConstants()
TIME = TimeConstants(**TUNED_TIME["constants"])
