"""What a step takes on the trainer.

An update ends with its busiest data-parallel rank, which sends its micro-batches through the pipeline. In a pass
over one of them, the GPU, the host that launches its kernels, and the collectives that can be prefetched all work
at once, so their times join as the root of their squares.
"""

from typing import NamedTuple

import numpy as np

from ...catalogue.formats import BF16_BYTES, FORMATS
from ...config import Config
from ...config.coverage import quantized_parameters, quantized_share
from ..roofline import Roofline, quantizer_passes, search_passes
from .constants import TRAINER, TrainerConstants
from .job import Column, Job, Shardings
from .memory import FP32_BYTES, Memory, micro_batch_capacity

# Quantizer passes over a matmul's inputs that a backward mode adds.
BACKWARD_QUANTIZATIONS = {"bf16": 0, "dequantized": 1, "quantized": 3}
ATTENTION_BACKWARD = 2.5  # In forward passes: FlashAttention computes its scores again.


class FormatCosts(NamedTuple):
    """One GPU's time beyond BF16's. Below zero, the format saves time."""

    forward_s_per_token: float = 0.0
    backward_s_per_token: float = 0.0
    update_s: float = 0.0


IN_BF16 = FormatCosts()


def cost_format(config: Config, constants: TrainerConstants = TRAINER) -> FormatCosts:
    """A format speeds up the matmuls alone, and quantizing adds traffic around them."""
    gpu, format_ = (
        Roofline(config, constants.bandwidth_share, constants.compute_share),
        config.trainer_precision,
    )
    saved_s = sum(
        gpu.matmul_s_per_token(each, FORMATS["bf16"]) - gpu.matmul_s_per_token(each, format_)
        for each in gpu.model.matrices
    )
    value_s = constants.quantize_bytes / gpu.bytes_per_s
    inputs_s = _quantized_inputs(config) * quantizer_passes(config, format_) * value_s
    # Each update quantizes the weights afresh, and once more for a backward pass that doesn't use BF16's.
    weight_passes = (1 + (config.backward != "bf16")) * search_passes(config, format_.weights)
    return FormatCosts(
        forward_s_per_token=inputs_s - saved_s,
        backward_s_per_token=BACKWARD_QUANTIZATIONS[config.backward] * inputs_s
        - (1 if config.lora_rank else 2) * saved_s * (config.backward == "quantized"),
        update_s=weight_passes * quantized_parameters(config, format_) * value_s,
    )


def _quantized_inputs(config: Config) -> float:
    """Values per token that enter a matmul in the trainer's format."""
    return sum(
        each.inputs_per_token * quantized_share(config, config.trainer_precision, each)
        for each in config.model_shape.matrices
    )


class Trainer:
    """Each figure is a column, with an entry for every sharding."""

    def __init__(
        self,
        job: Job,
        shardings: Shardings,
        format_: FormatCosts = IN_BF16,
        constants: TrainerConstants = TRAINER,
    ) -> None:
        self.job, self.shardings, self.format, self.constants = job, shardings, format_, constants
        self.bytes_per_s = job.gpu.memory_tb_per_s * 1e12 * constants.bandwidth_share
        self.flops_per_s = job.gpu.bf16_tflops * 1e12 * constants.compute_share

        # A rank takes whole sequences, so ranks beyond their number add nothing.
        rank_tokens = np.maximum(np.ceil(job.sequences / shardings.dp) * job.mean_tokens, job.longest_tokens)
        # A pipeline takes smaller micro-batches, to have enough of them.
        wanted_tokens = np.maximum(rank_tokens / (2 * shardings.pp - 1), job.mean_tokens)
        # A fixed number of sequences has to fit at their full length, and so is mostly room to spare.
        filled_share = 1 if job.is_packed else job.mean_tokens / job.most_tokens
        micro_tokens = np.minimum(wanted_tokens, filled_share * micro_batch_capacity(job, shardings))
        bubble = (shardings.pp - 1) / (1 if job.is_rl else constants.interleaving)
        self.slots = rank_tokens / micro_tokens + bubble
        # One GPU's part of a micro-batch, in tokens that pass through the whole model.
        self.tokens = micro_tokens * shardings.stage_share / (shardings.tp * shardings.cp)

        attention_flops = job.pairs_per_token * job.model.attention_flops_per_pair(decoding=False)
        self.attention_s = (
            self.tokens * attention_flops * (1 / self.flops_per_s + constants.softmax_s_per_flop)
        )
        self.forward_s, self.backward_s = self._passes_s()

    def scoring_s(self) -> Column:
        """One forward pass over an update's sequences."""
        return np.asarray(self.slots * self.forward_s)

    def gradient_s(self) -> Column:
        return np.asarray(self.slots * (self.forward_s * (1 + self.shardings.is_full) + self.backward_s))

    def passes_s(self) -> Column:
        """All of a step's passes. A critic scores the batch too."""
        job = self.job
        scorings = job.scoring_passes + job.has_critic
        return job.updates * (scorings * self.scoring_s() + job.models * self.gradient_s())

    def attention_part_s(self) -> Column:
        """The part of `passes_s` that grows with the square of the lengths."""
        return np.asarray(
            self.job.updates
            * self.slots
            * self.attention_s
            * (forward_passes(self.job, self.shardings) + self.job.models * ATTENTION_BACKWARD)
        )

    def optimizer_s(self) -> Column:
        """For one update. Megatron reduces its gradients and gathers its weights here, and FSDP in every pass."""
        job, shardings = self.job, self.shardings
        state_bytes = job.model.parameters * job.trained_share * (job.optimizer_bytes + FP32_BYTES)
        step_s = (2 * state_bytes / self.bytes_per_s + self.format.update_s) / shardings.gpus
        exchange_s = self._gather_s() * job.trained_share * (1 + FP32_BYTES / BF16_BYTES)
        return np.asarray(step_s + ~shardings.is_fsdp * exchange_s)

    def offload_s(self, memory: Memory, *, streams: bool) -> Column:
        """For a step. Weights come and go for each phase; the optimizer once, or in each update if it streams."""
        job = self.job
        phases = job.scoring_passes + job.has_critic + job.models
        optimizer_trips = job.models * (job.updates if streams else 1)
        return (
            2
            * (phases * memory.weights + optimizer_trips * memory.optimizer)
            / self.constants.host_bytes_per_s
        )

    def _passes_s(self) -> tuple[Column, Column]:
        job, shardings, constants, model = self.job, self.shardings, self.constants, self.job.model
        # The last stage has the whole head on top of its layers. Pretraining gives it fewer of those.
        heads = 1 / shardings.stage_share if job.is_rl else 1
        weights = model.active_parameters - model.embedding_parameters
        matmul_s = 2 * (weights + (heads - 1) * model.vocabulary * model.hidden) / self.flops_per_s
        scan_s = model.recurrence_flops_per_token / self.flops_per_s
        input_bytes = constants.traffic_bytes + constants.unfused_bytes * (shardings.is_fsdp | job.is_rl)
        layer_bytes = input_bytes * job.matmul_inputs + constants.dispatch_bytes * job.routed_values
        traffic_s = (
            layer_bytes + job.is_rl * heads * constants.logit_bytes * model.vocabulary
        ) / self.bytes_per_s
        launch_s = model.blocks / 2 * constants.layer_host_s + model.moe_layers * constants.expert_host_s
        host_s = job.is_rl * shardings.stage_share * launch_s
        weights_s = shardings.parameters * BF16_BYTES / self.bytes_per_s
        blocking_s = self.tokens * self._blocking_s_per_token()
        dispatch_s = self.tokens * self._dispatch_s_per_token()
        gather_s = shardings.is_fsdp * self._gather_s()

        def joined(gpu_s: Column, host_s: Column, link_s: Column) -> Column:
            return np.asarray(np.sqrt(gpu_s**2 + host_s**2 + link_s**2) + blocking_s)

        forward_s = self.tokens * (matmul_s + scan_s + traffic_s + self.format.forward_s_per_token)
        # The inputs' gradients, and those of the weights that are trained, which add up in FP32.
        trained = job.trained_share
        backward_s = self.tokens * (
            (1 + trained) * matmul_s
            + ATTENTION_BACKWARD * scan_s
            + (2 + shardings.is_selective / 2) * traffic_s
            + self.format.backward_s_per_token
        )
        backward_s += weights_s * (1 + trained * 2 * FP32_BYTES / BF16_BYTES)
        return (
            joined(forward_s + weights_s + self.attention_s, host_s, dispatch_s + gather_s),
            joined(
                backward_s + ATTENTION_BACKWARD * self.attention_s,
                2 * host_s,
                dispatch_s + gather_s * (1 + trained * FP32_BYTES / BF16_BYTES),
            ),
        )

    def _blocking_s_per_token(self) -> Column:
        """Two all-reduces a layer for TP, an all-to-all around attention for CP, and a send between stages."""
        model, tp, cp, pp = self.job.model, self.shardings.tp, self.shardings.cp, self.shardings.pp
        hidden_bytes = model.hidden * BF16_BYTES
        tensor_s = 4 * (tp - 1) * hidden_bytes / self._ring_bytes_per_s(tp, 1)
        head_bytes = 2 * (model.heads + model.kv_heads) * model.head_dim * BF16_BYTES
        context_s = head_bytes * self._all_to_all_s_per_byte(cp, tp)
        stage_s = (pp - 1) * hidden_bytes / self._link_bytes_per_s(self.shardings.gpus)
        return np.asarray(model.blocks / 2 * tensor_s + model.mixer_layers * context_s + stage_s)

    def _dispatch_s_per_token(self) -> Column:
        """To the experts and back. A token crosses the network once for each domain that it visits."""
        job, ep = self.job, self.shardings.ep
        if job.model.experts is None:
            return np.asarray(np.zeros_like(ep))
        domains, top_k = np.ceil(ep / job.gpu.nvlink_domain_gpus), job.model.experts.top_k
        crossings = (domains - 1) * (1 - (1 - 1 / domains) ** top_k)
        copies_s = top_k * (1 - 1 / ep) / job.gpu.nvlink_gb_per_s + crossings / job.gpu.network_gb_per_s
        return np.asarray(
            2
            * job.model.moe_layers
            * job.model.routed_hidden
            * BF16_BYTES
            * copies_s
            / (1e9 * self.constants.link_share)
        )

    def _gather_s(self) -> Column:
        """To gather one GPU's weights in BF16, from all the GPUs that work with the same ones."""
        shardings = self.shardings
        total_s = np.zeros_like(shardings.tp)
        for parameters, stride in (
            (shardings.dense_parameters, shardings.tp),
            (shardings.expert_parameters, shardings.expert_ranks),
        ):
            ranks = shardings.gpus / (shardings.pp * stride)
            total_s += parameters * BF16_BYTES * (1 - 1 / ranks) / self._ring_bytes_per_s(ranks, stride)
        return np.asarray(total_s)

    def _ring_bytes_per_s(self, ranks: Column, stride: Column | int) -> Column:
        """A ring of every `stride`th GPU. If it leaves a domain, it has the network ports of its members there."""
        gpu = self.job.gpu
        ports = np.maximum(1, gpu.nvlink_domain_gpus / stride)
        across = np.minimum(gpu.nvlink_gb_per_s, ports * gpu.network_gb_per_s)
        gb_per_s = np.where(ranks * stride > gpu.nvlink_domain_gpus, across, gpu.nvlink_gb_per_s)
        return gb_per_s * 1e9 * self.constants.link_share

    def _all_to_all_s_per_byte(self, ranks: Column, stride: Column) -> Column:
        return (1 - 1 / ranks) / self._link_bytes_per_s(ranks * stride)

    def _link_bytes_per_s(self, span_gpus: Column) -> Column:
        gpu = self.job.gpu
        gb_per_s = np.where(span_gpus > gpu.nvlink_domain_gpus, gpu.network_gb_per_s, gpu.nvlink_gb_per_s)
        return gb_per_s * 1e9 * self.constants.link_share


def forward_passes(job: Job, shardings: Shardings) -> Column:
    """Over each token of a step."""
    return np.asarray(job.scoring_passes + job.has_critic + job.models * (1.0 + shardings.is_full))


def forward_share(job: Job, shardings: Shardings) -> Column:
    """Of a step's matmuls."""
    forward = forward_passes(job, shardings)
    return forward / (forward + job.models * (1 + job.trained_share))
