"""What decoding and prefill take on one replica."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..catalogue.constants import constant, tuned
from ..catalogue.formats import BF16_BYTES, FORMATS
from ..catalogue.gpus import BANDWIDTH_SHARE, COMPUTE_SHARE
from ..config import Config
from ..config.coverage import quantized_share
from .replica import kv_bytes_per_token
from .roofline import Roofline, quantizer_passes

# A correction's matmul, over the main one: half of the channels, 2:4 sparsity, a quarter of the blocks.
RESIDUAL_SHARES = {"none": 0.0, "quads": 0.5, "resq": 0.5, "outlier_fallback": 0.25}


@dataclass(frozen=True)
class DecodeConstants:
    layer_latency_s: float = tuned(60e-6, 2, "Fixed time per layer of a decode iteration")
    sequence_overhead_s: float = tuned(
        40e-6, 3, "Host time per sequence and iteration: sampling, log-probabilities, scheduling"
    )
    all_reduce_hop_s: float = tuned(10e-6, 3, "Latency of an all-reduce per doubling of the replica")
    quantize_launch_s: float = tuned(5e-6, 3, "Time to quantize one matmul's input while decoding")
    traffic_bytes: float = tuned(
        40, 3, "Memory traffic per pass and matmul input, for all work outside the matmuls"
    )
    replay_overhead: float = constant(
        0.02, "assumed", "Share of decode time added by recording expert choices"
    )


DECODE = DecodeConstants()


class Sampler(Roofline):
    def __init__(self, config: Config, tp: int, constants: DecodeConstants = DECODE) -> None:
        super().__init__(config, BANDWIDTH_SHARE, COMPUTE_SHARE)
        self.tp, self.constants, self.sampler = tp, constants, config.sampler_precision
        self.residual_share = RESIDUAL_SHARES[config.active_correction]

    def prefill_s_per_pair(self) -> float:
        return self.attention_s_per_pair() / self.tp

    def decode_s(self) -> NDArray[np.float64]:
        """Kernels run one after another, so each kind of matmul meets its own roofline."""
        constants, tp = self.constants, self.tp
        sequences = np.arange(self.config.max_concurrent + 1, dtype=np.float64)
        time_s = self.model.layers * (
            constants.layer_latency_s + 2 * constants.all_reduce_hop_s * math.log2(tp)
        )
        total_s = time_s + sequences * (constants.sequence_overhead_s + self._sampler_traffic_s_per_token())

        # A correction finds the residual's large part, and then quantizes that too.
        passes = quantizer_passes(self.config, self.sampler) * (
            1 + bool(self.residual_share) + self.residual_share
        )
        for matrices in self.model.matrices:
            share = quantized_share(self.config, self.sampler, matrices)
            touched = matrices.parameters * (1 - (1 - matrices.active_share) ** sequences)
            flops = 2 * matrices.parameters * matrices.active_share * sequences
            parts = ((share, self.sampler, 1 + self.residual_share), (1 - share, FORMATS["bf16"], 1))
            for part, format_, matmuls in parts:
                read_s = touched * format_.bytes_per_weight / self.bytes_per_s
                total_s += part * np.maximum(read_s, matmuls * flops / self.flops_per_s(format_)) / tp
            total_s += share * matrices.matmuls * passes * constants.quantize_launch_s

        if self.config.routing_replay and self.model.experts:
            total_s *= 1 + constants.replay_overhead
        return total_s

    def decode_s_per_pair(self) -> float:
        tp = self.tp
        read_kv_s = kv_bytes_per_token(self.config, tp) / self.bytes_per_s
        attend_s = self.model.attention_flops_per_pair(decoding=True) / tp / self.bf16_flops_per_s
        return max(read_kv_s, attend_s)

    def prefill_s_per_token(self) -> float:
        matmuls_s = sum(
            self.matmul_s_per_token(matrices, self.sampler, self.residual_share)
            for matrices in self.model.matrices
        )
        return matmuls_s / self.tp + self._sampler_traffic_s_per_token()

    def _sampler_traffic_s_per_token(self) -> float:
        inputs = sum(matrices.inputs_per_token for matrices in self.model.matrices)
        traffic_s = inputs * self.constants.traffic_bytes / self.bytes_per_s / self.tp
        return traffic_s + self._all_reduce_s_per_token()

    def _all_reduce_s_per_token(self) -> float:
        """Two ring all-reduces a layer. A replica that outgrows NVLink shares its domain's network ports."""
        tp, gpu = self.tp, self.gpu
        link_gb_per_s = gpu.nvlink_gb_per_s
        if tp > gpu.nvlink_domain_gpus:
            link_gb_per_s = min(link_gb_per_s, gpu.network_gb_per_s * gpu.nvlink_domain_gpus)
        ring_bytes = 2 * (tp - 1) / tp * self.model.hidden * BF16_BYTES
        return 2 * self.model.layers * ring_bytes / (link_gb_per_s * 1e9)
