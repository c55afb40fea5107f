"""The roofline: what each piece of work takes on the chosen GPU, model and formats."""

import math

import numpy as np
from numpy.typing import NDArray

from ..catalogue.formats import BF16_BYTES, FORMATS, Format
from ..catalogue.models import Matrices
from ..config import Config
from ..config.coverage import quantized_parameters, quantized_share, weight_bytes
from ..profile.factors import NO_FACTORS, Factors
from .constants import TIME, TimeConstants
from .engine.inputs import Costs
from .layout import Layout, kv_bytes_per_token

# The log-probability pass, the forward pass and its recomputation; then both gradients.
FORWARD_PASSES = 3
BACKWARD_PASSES = 2
PASSES = FORWARD_PASSES + BACKWARD_PASSES
# Quantizer passes over a matmul's inputs that a backward mode adds.
BACKWARD_QUANTIZATIONS = {"bf16": 0, "dequantized": 1, "quantized": 3}
# A correction's matmul, over the main one: half of the channels, 2:4 sparsity, a quarter of the blocks.
RESIDUAL_SHARES = {"none": 0.0, "quads": 0.5, "resq": 0.5, "outlier_fallback": 0.25}


def estimate_costs(
    config: Config, layout: Layout, factors: Factors = NO_FACTORS, constants: TimeConstants = TIME
) -> Costs:
    roofline = Roofline(config, layout, constants)
    return Costs(
        decode_s=factors.sampling * roofline.decode_s(),
        decode_s_per_pair=factors.sampling * roofline.decode_s_per_pair(),
        prefill_s_per_token=factors.sampling * roofline.prefill_s_per_token(),
        prefill_s_per_pair=factors.sampling * roofline.attention_s_per_pair() / layout.tp,
        train_fixed_s=factors.training * config.minibatches * roofline.update_s(),
        train_s_per_token=factors.training * roofline.train_s_per_token(),
        train_s_per_pair=factors.training * PASSES * roofline.attention_s_per_pair() / layout.trainer_gpus,
        pack_s=factors.push * roofline.quantize_weights_s("trainer") / layout.trainer_gpus,
        transfer_s=factors.push * roofline.transfer_s(),
        unpack_s=factors.push * roofline.quantize_weights_s("sampler") / layout.tp,
        overhead_s=max(0.0, roofline.switch_s() + factors.overhead_s),
    )


class Roofline:
    def __init__(self, config: Config, layout: Layout, constants: TimeConstants) -> None:
        self.config, self.layout, self.constants = config, layout, constants
        self.model, self.gpu = config.model_shape, config.gpu_figures
        self.sampler, self.trainer = config.sampler_precision, config.trainer_precision
        self.bytes_per_s = self.gpu.memory_tb_per_s * 1e12 * constants.bandwidth_share
        self.bf16_flops_per_s = self._flops_per_s(FORMATS["bf16"])
        self.moe_layers = (
            self.model.layers - self.model.experts.dense_first_layers if self.model.experts else 0
        )
        self.residual_share = RESIDUAL_SHARES[config.active_correction]

    def decode_s(self) -> NDArray[np.float64]:
        """Kernels run one after another, so each kind of matmul meets its own roofline."""
        constants, tp = self.constants, self.layout.tp
        sequences = np.arange(self.config.max_concurrent + 1, dtype=np.float64)
        time_s = self.model.layers * (
            constants.layer_latency_s + 2 * constants.all_reduce_hop_s * math.log2(tp)
        )
        total_s = time_s + sequences * (constants.sequence_overhead_s + self._sampler_traffic_s_per_token())

        # A correction finds the residual's large part, and then quantizes that too.
        passes = self._quantizer_passes(self.sampler) * (1 + bool(self.residual_share) + self.residual_share)
        for matrices in self.model.matrices:
            share = quantized_share(self.config, self.sampler, matrices)
            touched = matrices.parameters * (1 - (1 - matrices.active_share) ** sequences)
            flops = 2 * matrices.parameters * matrices.active_share * sequences
            parts = ((share, self.sampler, 1 + self.residual_share), (1 - share, FORMATS["bf16"], 1))
            for part, format_, matmuls in parts:
                read_s = touched * format_.bytes_per_weight / self.bytes_per_s
                total_s += part * np.maximum(read_s, matmuls * flops / self._flops_per_s(format_)) / tp
            total_s += share * matrices.matmuls * passes * constants.quantize_launch_s

        if self.config.routing_replay and self.model.experts:
            total_s *= 1 + constants.replay_overhead
        return total_s

    def decode_s_per_pair(self) -> float:
        tp = self.layout.tp
        read_kv_s = kv_bytes_per_token(self.config, tp) / self.bytes_per_s
        attend_s = self.model.attention_flops_per_pair(decoding=True) / tp / self.bf16_flops_per_s
        return max(read_kv_s, attend_s)

    def prefill_s_per_token(self) -> float:
        matmuls_s = sum(
            self._matmul_s_per_token(matrices, self.sampler, self.residual_share)
            for matrices in self.model.matrices
        )
        return matmuls_s / self.layout.tp + self._sampler_traffic_s_per_token()

    def train_s_per_token(self) -> float:
        """A format speeds up the matmuls alone. The traffic around them stays, and quantizing adds to it."""
        config, constants = self.config, self.constants
        backward = self.trainer if config.backward == "quantized" else FORMATS["bf16"]
        quantizations = FORWARD_PASSES + BACKWARD_QUANTIZATIONS[config.backward]
        quantize_bytes = self._quantizer_passes(self.trainer) * (
            constants.quantize_traffic_bytes
            + constants.outer_scale_traffic_bytes * (self.trainer.activations == "nvfp4")
        )
        matmuls_s = traffic_bytes = 0.0
        for matrices in self.model.matrices:
            matmuls_s += FORWARD_PASSES * self._matmul_s_per_token(matrices, self.trainer)
            matmuls_s += BACKWARD_PASSES * self._matmul_s_per_token(matrices, backward)
            dispatch_bytes = constants.dispatch_traffic_bytes * (matrices.kind == "routed")
            traffic_bytes += matrices.inputs_per_token * (
                PASSES * (constants.traffic_bytes + dispatch_bytes)
                + quantizations * quantized_share(config, self.trainer, matrices) * quantize_bytes
            )
        routing_s = self.moe_layers * constants.routing_host_s
        return (matmuls_s + traffic_bytes / self.bytes_per_s + routing_s) / self.layout.trainer_gpus

    def update_s(self) -> float:
        """Each update quantizes the weights afresh, and a dequantized backward expands them again."""
        passes = (1 + (self.config.backward != "bf16")) * self._search_passes(self.trainer.weights)
        traffic_bytes = (
            quantized_parameters(self.config, self.trainer) * self.constants.quantize_traffic_bytes
        )
        quantize_s = passes * traffic_bytes / self.bytes_per_s / self.layout.trainer_gpus
        return self.moe_layers * self.constants.expert_update_s + quantize_s

    def switch_s(self) -> float:
        if self.config.placement != "colocated":
            return 0.0
        return self.constants.switch_s + self.model.parameters * self.constants.switch_s_per_parameter

    def quantize_weights_s(self, side: str) -> float:
        """One GPU's time to quantize the weights of a sync, if that is this side's job."""
        if self.config.quantize_on != side:
            return 0.0
        read_bytes = quantized_parameters(self.config, self.sampler) * BF16_BYTES
        return read_bytes * self._search_passes(self.sampler.weights) * self.constants.pack_s_per_byte

    def transfer_s(self) -> float:
        """A broadcast takes about as long for one receiver as for many."""
        sent = self.sampler if self.config.quantize_on == "trainer" else FORMATS["bf16"]
        link_bytes_per_s = self.gpu.network_gb_per_s * 1e9 * self.constants.sync_network_share
        return weight_bytes(self.config, sent) / link_bytes_per_s

    def _flops_per_s(self, format_: Format) -> float:
        return format_.tflops(self.gpu) * 1e12 * self.constants.compute_share

    def _matmul_s_per_token(self, matrices: Matrices, format_: Format, residual_share: float = 0) -> float:
        share = quantized_share(self.config, format_, matrices)
        flops = 2 * matrices.parameters * matrices.active_share
        return flops * (
            share * (1 + residual_share) / self._flops_per_s(format_) + (1 - share) / self.bf16_flops_per_s
        )

    def attention_s_per_pair(self) -> float:
        return self.model.attention_flops_per_pair(decoding=False) / self.bf16_flops_per_s

    def _sampler_traffic_s_per_token(self) -> float:
        inputs = sum(matrices.inputs_per_token for matrices in self.model.matrices)
        traffic_s = inputs * self.constants.traffic_bytes / self.bytes_per_s / self.layout.tp
        return traffic_s + self._all_reduce_s_per_token()

    def _all_reduce_s_per_token(self) -> float:
        """Two ring all-reduces a layer. A replica that outgrows NVLink shares its domain's network ports."""
        tp, gpu = self.layout.tp, self.gpu
        link_gb_per_s = gpu.nvlink_gb_per_s
        if tp > gpu.nvlink_domain_gpus:
            link_gb_per_s = min(link_gb_per_s, gpu.network_gb_per_s * gpu.nvlink_domain_gpus)
        ring_bytes = 2 * (tp - 1) / tp * self.model.hidden * BF16_BYTES
        return 2 * self.model.layers * ring_bytes / (link_gb_per_s * 1e9)

    def _search_passes(self, quantizer: str | None) -> float:
        config = self.config
        searches = {"nvfp4": config.four_over_six, "mxfp4": config.macro_block_scaling}.get(quantizer or "")
        return self.constants.extra_pass_factor if searches else 1.0

    def _quantizer_passes(self, format_: Format) -> float:
        """The work of quantizing an activation, where a plain quantizer's is 1."""
        if format_.activations is None:
            return 0.0
        reads_twice = self.config.activation_scale == "per_tensor" and format_.activations == "nvfp4"
        return self._search_passes(format_.activations) * (
            self.constants.extra_pass_factor if reads_twice else 1.0
        )
