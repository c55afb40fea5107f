"""The roofline: what each piece of work takes on the chosen GPU, model and formats."""

import math

import numpy as np
from numpy.typing import NDArray

from ..catalogue.formats import BF16_BYTES, FORMATS, Format
from ..catalogue.models import Matrices
from ..config import Config
from ..config.corrections import RESIDUAL_SHARES, active_correction
from ..config.coverage import quantized_parameters, quantized_share, weight_bytes
from ..profile.factors import NO_FACTORS, Factors
from .constants import TIME, TimeConstants
from .engine.inputs import Costs
from .layout import Layout, kv_bytes_per_token

# The log-probability pass, the forward pass and its recomputation; then both gradients.
FORWARD_PASSES = 3
BACKWARD_PASSES = 2
# Quantizer passes over a product's inputs that a backward mode adds.
BACKWARD_QUANTIZATIONS = {"bf16": 0, "dequantized": 1, "quantized": 3}


def estimate_costs(
    config: Config, layout: Layout, factors: Factors = NO_FACTORS, constants: TimeConstants = TIME
) -> Costs:
    roofline = Roofline(config, layout, constants)
    parts = (
        *(cost * factors.sampling for cost in (*roofline.decode(), *roofline.prefill())),
        *(cost * factors.training for cost in roofline.train()),
        *(cost * factors.push for cost in roofline.push()),
    )
    return Costs._make((*parts, max(0.0, roofline.switch_s() + factors.overhead_s)))


class Roofline:
    def __init__(self, config: Config, layout: Layout, constants: TimeConstants) -> None:
        self.config, self.layout, self.constants = config, layout, constants
        self.model, self.gpu = config.model_shape, config.gpu_figures
        self.sampler, self.trainer = FORMATS[config.rollout_format], FORMATS[config.train_format]
        self.bytes_per_s = self.gpu.memory_tb_per_s * 1e12 * constants.bandwidth_share
        self.bf16_flops_per_s = self._flops_per_s(FORMATS["bf16"])
        self.residual_share = RESIDUAL_SHARES[active_correction(config)]

    def decode(self) -> tuple[NDArray[np.float64], float]:
        """Kernels run one after another, so each kind of product meets its own roofline."""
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
            for part, format_, products in parts:
                read_s = touched * format_.bytes_per_weight / self.bytes_per_s
                total_s += part * np.maximum(read_s, products * flops / self._flops_per_s(format_)) / tp
            total_s += share * matrices.products * passes * constants.quantize_launch_s

        if self.config.routing_replay and self.model.experts:
            total_s *= 1 + constants.replay_overhead
        read_kv_s = kv_bytes_per_token(self.config, tp) / self.bytes_per_s
        attend_s = self.model.attention_flops_per_pair(decoding=True) / tp / self.bf16_flops_per_s
        return total_s, max(read_kv_s, attend_s)

    def prefill(self) -> tuple[float, float]:
        products_s = sum(
            self._product_s_per_token(matrices, self.sampler, self.residual_share)
            for matrices in self.model.matrices
        )
        tp = self.layout.tp
        return products_s / tp + self._sampler_traffic_s_per_token(), self._attention_s_per_pair() / tp

    def train(self) -> tuple[float, float, float]:
        """A format speeds up the products alone. The traffic around them stays, and quantizing adds to it."""
        config, constants = self.config, self.constants
        backward = self.trainer if config.backward == "quantized" else FORMATS["bf16"]
        passes = FORWARD_PASSES + BACKWARD_PASSES
        quantizations = FORWARD_PASSES + BACKWARD_QUANTIZATIONS[config.backward]
        quantize_bytes = self._quantizer_passes(self.trainer) * (
            constants.quantize_traffic_bytes
            + constants.outer_scale_traffic_bytes * (self.trainer.activations == "nvfp4")
        )
        products_s = traffic_bytes = 0.0
        for matrices in self.model.matrices:
            products_s += FORWARD_PASSES * self._product_s_per_token(matrices, self.trainer)
            products_s += BACKWARD_PASSES * self._product_s_per_token(matrices, backward)
            dispatch_bytes = constants.dispatch_traffic_bytes * (matrices.kind == "routed")
            traffic_bytes += matrices.inputs_per_token * (
                passes * (constants.traffic_bytes + dispatch_bytes)
                + quantizations * quantized_share(config, self.trainer, matrices) * quantize_bytes
            )

        # Each update quantizes the weights afresh, and a dequantized backward expands them again.
        weight_passes = (1 + (config.backward != "bf16")) * self._search_passes(self.trainer.weights)
        weights_bytes = (
            quantized_parameters(config, self.trainer) * weight_passes * constants.quantize_traffic_bytes
        )
        gpus, experts = self.layout.trainer_gpus, self.model.experts
        moe_layers = self.model.layers - experts.dense_first_layers if experts else 0
        update_s = moe_layers * constants.expert_update_s + weights_bytes / self.bytes_per_s / gpus
        return (
            config.minibatches * update_s,
            (products_s + traffic_bytes / self.bytes_per_s + moe_layers * constants.routing_host_s) / gpus,
            passes * self._attention_s_per_pair() / gpus,
        )

    def switch_s(self) -> float:
        if self.config.placement != "colocated":
            return 0.0
        return self.constants.switch_s + self.model.parameters * self.constants.switch_s_per_parameter

    def push(self) -> tuple[float, float, float]:
        """A broadcast takes about as long for one receiver as for many."""
        packed_bytes = quantized_parameters(self.config, self.sampler) * BF16_BYTES
        pack_gpu_s = packed_bytes * self._search_passes(self.sampler.weights) * self.constants.pack_s_per_byte
        link_bytes_per_s = self.gpu.network_gb_per_s * 1e9 * self.constants.push_network_share
        if self.config.quantize_on == "trainer":
            sent_bytes = weight_bytes(self.config, self.sampler)
            return pack_gpu_s / self.layout.trainer_gpus, sent_bytes / link_bytes_per_s, 0.0
        return 0.0, self.model.parameters * BF16_BYTES / link_bytes_per_s, pack_gpu_s / self.layout.tp

    def _flops_per_s(self, format_: Format) -> float:
        tflops = format_.native_tflops(self.gpu) or self.gpu.bf16_tflops
        return tflops * 1e12 * self.constants.compute_share

    def _product_s_per_token(self, matrices: Matrices, format_: Format, residual_share: float = 0) -> float:
        share = quantized_share(self.config, format_, matrices)
        flops = 2 * matrices.parameters * matrices.active_share
        return flops * (
            share * (1 + residual_share) / self._flops_per_s(format_) + (1 - share) / self.bf16_flops_per_s
        )

    def _attention_s_per_pair(self) -> float:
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
