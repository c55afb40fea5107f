"""The trainer's constants. The tuned ones come from training benchmarks alone."""

from dataclasses import dataclass

from ...catalogue.constants import constant, tuned
from ...catalogue.gpus import BANDWIDTH_SHARE, GIB
from ...data import tuned_part


@dataclass(frozen=True)
class TrainerConstants:
    bandwidth_share: float = constant(
        BANDWIDTH_SHARE,
        "published",
        "Attainable share of memory bandwidth, as in aiconfigurator and InferSim",
    )
    compute_share: float = tuned(0.75, 1.1, "Share of peak FLOPS in a large matmul")
    softmax_s_per_flop: float = tuned(
        1e-15, 2, "Attention's time outside the tensor cores, alike on every GPU"
    )
    link_share: float = constant(0.8, "assumed", "Share of a link's rate that a large collective attains")
    traffic_bytes: float = tuned(10, 2, "Memory traffic per pass and matmul input, outside the matmuls")
    unfused_bytes: float = tuned(20, 3, "More of it in all but tuned Megatron pretraining, which fuses more")
    dispatch_bytes: float = tuned(12, 3, "Memory traffic per pass to bring one value to an expert and back")
    logit_bytes: float = tuned(30, 2, "Traffic per pass and logit, for log-probabilities and entropy in FP32")
    layer_host_s: float = tuned(1e-3, 3, "Host time to launch one pass through a layer in an RL trainer")
    expert_host_s: float = tuned(3e-3, 3, "More of it in an MoE layer, which waits for its experts' counts")
    quantize_bytes: float = constant(
        3, "assumed", "Memory traffic to quantize one value: two bytes read and one written"
    )
    interleaving: float = constant(4, "assumed", "Virtual stages, by which pretraining shrinks its bubble")
    micro_batch_tokens: float = constant(8192, "assumed", "Tokens that are packed into a micro-batch")
    host_bytes_per_s: float = constant(10e9, "assumed", "One GPU's rate to host memory, while all offload")
    host_bytes: float = constant(256 * GIB, "assumed", "Host memory per GPU")
    activation_bytes: float = constant(
        6, "assumed", "Memory kept for the backward pass per matmul input: three BF16 tensors"
    )
    selective_share: float = constant(0.5, "assumed", "The share of it that selective recomputation keeps")
    workspace_bytes: float = constant(4 * GIB, "assumed", "Memory per GPU for the runtime and its buffers")


TRAINER = TrainerConstants(**tuned_part("train")["constants"])
