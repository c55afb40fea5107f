"""The constants of the cost model."""

from dataclasses import dataclass

from ..catalogue.constants import constant, tuned
from ..data import TUNED_TIME


@dataclass(frozen=True)
class TimeConstants:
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
