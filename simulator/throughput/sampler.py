"""What decoding and prefill take on one replica. The constants are tuned to data/decode.json alone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..catalogue.constants import constant, tuned
from ..catalogue.formats import BF16_BYTES, FORMATS, Format
from ..catalogue.gpus import BANDWIDTH_SHARE, COMPUTE_SHARE
from ..catalogue.models import Matrices
from ..config import Config
from ..config.coverage import quantized_share
from ..data import tuned_part
from .replica import attention_ranks, expert_ranks, kv_value_bytes, weight_shards
from .roofline import Roofline, quantizer_passes

Vector = NDArray[np.float64]

# A correction's matmul, over the main one: half of the channels, 2:4 sparsity, a quarter of the blocks.
RESIDUAL_SHARES = {"none": 0.0, "quads": 0.5, "resq": 0.5, "outlier_fallback": 0.25}
# The fewest rows that tensor cores multiply: Hopper's wgmma, and the older instruction that unpacking kernels use.
TILE_ROWS, UNPACKING_TILE_ROWS = 64, 16


@dataclass(frozen=True)
class DecodeConstants:
    weights_bandwidth_share: float = tuned(
        BANDWIDTH_SHARE, 1.1, "Share of memory bandwidth in reading weights"
    )
    cache_bandwidth_share: float = tuned(BANDWIDTH_SHARE, 1.1, "The same in reading the KV cache")
    matmul_share: float = tuned(COMPUTE_SHARE, 1.15, "Share of peak FLOPS in a dense matmul")
    expert_matmul_share: float = tuned(0.5, 1.5, "The same in routed experts' grouped matmuls")
    attention_share: float = tuned(0.6, 1.3, "The same in attention")
    unpack_s_per_weight: float = tuned(2e-13, 2, "Time to expand a weight to BF16: some integer instructions")
    rows_per_unpack: float = constant(256, "assumed", "Rows that a kernel multiplies before it unpacks again")
    routing_diversity: float = tuned(0.7, 1.4, "Tokens with independent routes that one real token is worth")
    expert_imbalance: float = tuned(
        0.1, 2, "What each doubling of sampler_ep adds to the busiest rank's experts"
    )
    layer_latency_s: float = tuned(
        40e-6, 2, "Fixed time for the ten or so kernels of a layer, in a CUDA graph"
    )
    moe_latency_s: float = tuned(25e-6, 2, "More of it to route, sort and combine in an MoE layer")
    latent_latency_s: float = tuned(
        20e-6, 2, "More of it under MLA, which has twice the projections and norms"
    )
    quantize_launch_s: float = tuned(3e-6, 2, "Time to quantize one matmul's input while decoding")
    activation_bytes: float = tuned(
        12, 2, "Memory traffic per matmul input, for all work outside the matmuls"
    )
    dispatch_bytes: float = tuned(
        10, 2, "Memory traffic per value sent to an expert, to permute it and to sum the results"
    )
    sequence_overhead_s: float = tuned(
        15e-6, 3, "Host time per sequence and iteration, to sample and schedule"
    )
    collective_s: float = tuned(5e-6, 2, "Latency of a collective per doubling of the replica")
    network_hop_s: float = constant(20e-6, "assumed", "More of it per doubling of the nodes that it spans")
    link_share: float = tuned(0.75, 1.3, "Share of the link rate that a collective attains on large messages")
    half_rate_bytes: float = tuned(
        8e6, 3, "The message size at which a collective attains half of that on NVLink"
    )
    prefill_chunk_tokens: float = constant(4096, "assumed", "Prompt tokens that are prefilled at once")
    vllm_overhead: float = tuned(1, 1.4, "vLLM's latencies and host time, over TensorRT-LLM's")
    sglang_overhead: float = tuned(1, 1.4, "The same for SGLang")
    replay_overhead: float = constant(
        0.02, "assumed", "Share of decode time added by recording expert choices"
    )


DECODE = DecodeConstants(**tuned_part("decode")["constants"])


class Sampler(Roofline):
    def __init__(self, config: Config, tp: int, constants: DecodeConstants = DECODE) -> None:
        super().__init__(config, constants.weights_bandwidth_share, 1)
        self.tp, self.constants = tp, constants
        self.attention_ranks, self.expert_ranks = attention_ranks(config, tp), expert_ranks(config, tp)
        # Hybrids may count a mixer or an MLP alone as a layer, which is half of one here.
        self.layers = self.model.blocks / 2
        self.residual_share = RESIDUAL_SHARES[config.active_correction]
        self.imbalance = 1 + constants.expert_imbalance * math.log2(self.expert_ranks)
        overheads = {"vllm": constants.vllm_overhead, "sglang": constants.sglang_overhead}
        self.engine_overhead = overheads.get(config.engine, 1)

    def decode_s(
        self, sequences: Vector, launches: float = 1, eager_layer_s: float = 0, expert_excess: float = 0
    ) -> Vector:
        """One iteration without attention. The defaults are a tuned server's; `StackConstants` has RL's."""
        config, constants = self.config, self.constants
        # The iteration waits for the data-parallel rank with the most sequences, which matters in a batch's tail.
        busiest = np.ceil(sequences / self.attention_ranks)
        context_tokens = config.mean_context_tokens
        uneven_s = (busiest * self.attention_ranks - sequences) * context_tokens * self.decode_s_per_pair()

        state_s = self.model.state_traffic_bytes_per_token(self.tp) / self.bytes_per_s
        gpu_s = self._latency_s(launches) + self._collectives_s(sequences) + uneven_s
        gpu_s += sequences * (self._traffic_s_per_token() + state_s)
        for matrices in self.model.matrices:
            gpu_s += self._matmuls_s(matrices, sequences) * (1 + expert_excess * (matrices.kind == "routed"))
        if not config.cuda_graphs:  # The GPU runs behind the host, so the slower one counts.
            gpu_s = np.maximum(gpu_s, self.layers * launches * eager_layer_s)
        total_s: Vector = gpu_s + busiest * constants.sequence_overhead_s * self.engine_overhead
        return total_s * (1 + constants.replay_overhead * bool(config.routing_replay and self.model.experts))

    def decode_s_per_pair(self) -> float:
        """The query heads that share a KV head are the rows of a tile, which is padded if they are few."""
        config, model, constants = self.config, self.model, self.constants
        bytes_per_s = self.gpu.memory_tb_per_s * 1e12 * constants.cache_bandwidth_share
        shards = self.tp // self.attention_ranks
        read_s = (
            model.kv_values_read_per_pair(shards)
            * kv_value_bytes(config)
            / self.attention_ranks
            / bytes_per_s
        )
        rows = model.heads / max(1 if model.latent else model.kv_heads, shards)
        flops = model.attention_flops_per_pair(decoding=True) / self.tp * max(1, TILE_ROWS / rows)
        flops_per_s = self.flops_per_s(FORMATS[config.kv_format]) * constants.attention_share
        return math.hypot(read_s, flops / flops_per_s)

    def prefill_s_per_token(self) -> float:
        """Prompts fill large chunks, so arithmetic sets the pace. Only their last token needs the head."""
        chunk_tokens = self.constants.prefill_chunk_tokens
        total_s = self._traffic_s_per_token() + float(self._collectives_s(chunk_tokens)) / chunk_tokens
        attention_flops_per_s = self.tp * self.bf16_flops_per_s * self.constants.attention_share
        total_s += self.model.recurrence_flops_per_token / attention_flops_per_s
        for matrices in self.model.matrices:
            if matrices.kind != "head":
                weights = matrices.parameters * matrices.active_share / self.tp * self._imbalance(matrices)
                for share, format_ in self._formats(matrices):
                    unpack_s = self._unpack_s(format_) / self.constants.rows_per_unpack
                    total_s += share * weights * (self._multiply_s(matrices, format_) + unpack_s)
        return total_s

    def prefill_s_per_pair(self) -> float:
        return self.attention_s_per_pair() / self.constants.attention_share / self.tp

    def _matmuls_s(self, matrices: Matrices, sequences: Vector) -> Vector:
        """Reading and arithmetic overlap, though not fully: they join as the root of their squares."""
        constants, shards = self.constants, weight_shards(self.config, self.tp, matrices)
        tokens = np.maximum(1, sequences * shards / self.tp)
        touched = 1 - (1 - matrices.active_share) ** (1 + (tokens - 1) * constants.routing_diversity)
        rows = tokens * matrices.active_share / touched
        weight_s = np.zeros_like(rows)
        for share, format_ in self._formats(matrices):
            unpack_s = self._unpack_s(format_)
            padded_rows = np.maximum(rows, UNPACKING_TILE_ROWS if unpack_s else TILE_ROWS)
            compute_s = padded_rows * self._multiply_s(matrices, format_)
            compute_s += unpack_s * np.maximum(1, rows / constants.rows_per_unpack)
            weight_s += share * np.hypot(format_.bytes_per_weight / self.bytes_per_s, compute_s)
        busiest_share = np.minimum(1, touched * self._imbalance(matrices))
        return np.asarray(matrices.parameters / shards * busiest_share * weight_s)

    def _formats(self, matrices: Matrices) -> list[tuple[float, Format]]:
        format_ = self.config.sampler_precision
        share = quantized_share(self.config, format_, matrices)
        return [each for each in ((share, format_), (1 - share, FORMATS["bf16"])) if each[0]]

    def _multiply_s(self, matrices: Matrices, format_: Format) -> float:
        """One weight by one row."""
        constants = self.constants
        share = constants.expert_matmul_share if matrices.kind == "routed" else constants.matmul_share
        return 2 * (1 + self.residual_share * bool(format_.weights)) / self.flops_per_s(format_) / share

    def _unpack_s(self, format_: Format) -> float:
        """Weights-only and emulated formats are multiplied in BF16."""
        is_native = format_.weights is None or (format_.activations and format_.native_tflops(self.gpu))
        return 0.0 if is_native else self.constants.unpack_s_per_weight

    def _imbalance(self, matrices: Matrices) -> float:
        return self.imbalance if matrices.kind == "routed" else 1.0

    def _latency_s(self, launches: float) -> float:
        config, model, constants = self.config, self.model, self.constants
        format_ = config.sampler_precision
        # A correction finds the residual's large part, and then quantizes that too.
        passes = quantizer_passes(config, format_) * (1 + bool(self.residual_share) + self.residual_share)
        quantizers = passes * sum(
            quantized_share(config, format_, each) * each.matmuls for each in model.matrices
        )
        nodes = math.ceil(self.tp / self.gpu.nvlink_domain_gpus)
        hops_s = constants.collective_s * math.log2(self.tp) + constants.network_hop_s * math.log2(nodes)
        return self.engine_overhead * (
            self.layers * (launches * constants.layer_latency_s + 2 * hops_s)
            + model.moe_layers * constants.moe_latency_s
            + model.latent_layers * constants.latent_latency_s
            + quantizers * constants.quantize_launch_s
        )

    def _traffic_s_per_token(self) -> float:
        """Tensor parallelism splits neither the residual stream nor its copies for the experts."""
        model, constants = self.model, self.constants
        residual = 2 * self.layers * model.hidden
        inner = sum(matrices.inputs_per_token for matrices in model.matrices) - residual
        size_bytes = constants.activation_bytes * (residual / self.attention_ranks + inner / self.tp)
        if model.experts:
            dispatched = model.moe_layers * model.experts.top_k * model.routed_hidden
            size_bytes += constants.dispatch_bytes * dispatched / self.expert_ranks
        return size_bytes / self.bytes_per_s

    def _collectives_s(self, tokens: Vector | float) -> Vector:
        """Two all-reduces a layer. Data-parallel attention needs one, or else an all-to-all to its experts."""
        tp, model, domain = self.tp, self.model, self.gpu.nvlink_domain_gpus
        hidden_bytes = tokens * model.hidden * BF16_BYTES
        # Past an NVLink domain, a ring shares the domain's network ports, while an all-to-all has each GPU's own.
        ring_s = 2 * self._send_s(hidden_bytes * (tp - 1) / tp, network_share=(tp > domain) / domain)
        if self.attention_ranks == 1:
            return 2 * self.layers * ring_s
        if model.experts and self.expert_ranks == tp > 1:
            exchange_s = 2 * self._send_s(hidden_bytes * model.experts.top_k / tp, max(0, 1 - domain / tp))
            return self.layers * np.minimum(ring_s, exchange_s)
        return self.layers * ring_s

    def _send_s(self, size_bytes: Vector | float, network_share: float) -> Vector:
        """One GPU's part in a collective. A decode step's messages are too small to fill NVLink."""
        ramp_bytes = np.sqrt(size_bytes * self.constants.half_rate_bytes)
        nvlink_ns = (size_bytes + ramp_bytes) / self.gpu.nvlink_gb_per_s
        network_ns = size_bytes * network_share / self.gpu.network_gb_per_s
        return np.asarray(np.maximum(nvlink_ns, network_ns) / 1e9 / self.constants.link_share)
