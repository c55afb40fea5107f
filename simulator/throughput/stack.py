"""What an RL stack adds to its parts' benchmarks. These constants alone are tuned to whole runs."""

from dataclasses import dataclass

from ..catalogue.constants import constant, tuned
from ..data import TUNED_TIME


@dataclass(frozen=True)
class StackConstants:
    sampling: float = tuned(1.1, 1.2, "An engine's time as RL sets it up, over that of a tuned server")
    token_host_s: float = tuned(20e-6, 3, "Host time per sampled token, for its log-probability and its text")
    layer_s: float = tuned(20e-6, 3, "More latency per layer of a decode iteration")
    collective_s: float = tuned(
        10e-6, 3, "More of it per doubling of the replica, without a fused all-reduce"
    )
    expert_excess: float = tuned(
        0.3, 2, "Share added to routed experts' time: real text touches more of them, in untuned kernels"
    )
    eager_layer_s: float = tuned(5e-4, 2, "Host time to launch a layer's kernels without CUDA graphs")
    lora_launches: float = tuned(2, 1.5, "A layer's launches with LoRA's kernels, over those without")
    training: float = tuned(1.1, 1.2, "A trainer's time with padding and uneven ranks, over a benchmark's")
    routing_s: float = tuned(1e-6, 3, "Trainer time per token and MoE layer, with experts out of balance")
    phase_s_per_parameter: float = tuned(
        2e-10,
        3,
        "Time around each scoring pass and update, per parameter of a GPU's shard: clipping, casts, frees",
    )
    expert_nvfp4_s: float = constant(
        0.48e-6,
        "published",
        "Trainer time per token, pass and MoE layer to quantize to NVFP4, expert by expert. NeMo RL's update falls "
        "from 3,196 to 2,681 tokens/s/GPU, over 3 passes of 42 layers",
    )
    sync: float = tuned(1, 1.4, "A weight transfer's time within a run, over a benchmark's")
    rollout_s: float = tuned(1e-3, 3, "The driver's time per rollout, to collect, score and dispatch it")
    switch_s: float = tuned(1, 3, "Fixed time per step to hand colocated GPUs from one side to the other")
    switch_s_per_parameter: float = tuned(2e-11, 3, "More of it for each parameter")


def stack_constants(framework: str) -> StackConstants:
    """A framework with too few published runs has the constants that all runs share."""
    return _SHIPPED.get(framework, _SHIPPED["generic"])


_SHIPPED = {name: StackConstants(**values) for name, values in TUNED_TIME["constants"].items()}
