"""A format's speed-up of one side's own work, from the datasheet down to all that the side does."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..catalogue.formats import BF16_BYTES, FORMATS, Format
from ..catalogue.gpus import Gpu
from ..catalogue.models import Matrices
from ..config import Config
from ..config.coverage import quantized_share
from ..throughput.costs import FORWARD_PASSES, PASSES
from ..throughput.engine.inputs import Costs
from ..throughput.timing import Timing
from ..throughput.workload import draw_workload


def peak_speedup(gpu: Gpu, format_: Format, decodes: bool) -> tuple[float, str]:
    """Decoding can be bound by arithmetic or by reading weights, and training only by arithmetic."""
    arithmetic, reading = format_.tflops(gpu) / gpu.bf16_tflops, BF16_BYTES / format_.bytes_per_weight
    return (
        (reading, "in reading weights") if decodes and reading > arithmetic else (arithmetic, "in arithmetic")
    )


def sampler_levels(
    config: Config, timing: Timing, bf16: Costs, uncorrected: Costs, costs: Costs
) -> Iterator[tuple[str, float]]:
    """For one decode iteration, at the mean batch and context of `timing`, the run in BF16."""
    format_, gpu = config.sampler_precision, config.gpu_figures
    all_matrices = config.model_shape.matrices
    batch = max(1, round(timing.usage.mean_batch_sequences))

    def ideal_s(matrices: Matrices, held_in: Format) -> float:
        """In proportion only: the textbook roofline, at the datasheet's rates."""
        read = (1 - (1 - matrices.active_share) ** batch) * held_in.bytes_per_weight / gpu.memory_tb_per_s
        return matrices.parameters * max(read, 2 * batch * matrices.active_share / held_in.tflops(gpu))

    before, after = (
        np.array([ideal_s(each, held_in) for each in all_matrices]) for held_in in (FORMATS["bf16"], format_)
    )
    covered = np.array([quantized_share(config, format_, each) for each in all_matrices])
    yield "reading", float(before.sum() / after.sum())
    yield "coverage", float(before.sum() / (covered * after + (1 - covered) * before).sum())
    yield "fixed_work", float(bf16.decode_s[batch] / uncorrected.decode_s[batch])
    yield "correction", float(bf16.decode_s[batch] / costs.decode_s[batch])

    lengths, prompt = _lengths(config, timing), config.prompt_tokens
    context_tokens = prompt + (lengths**2 / 2).mean() / lengths.mean()  # That of the mean token.

    def iteration_s(each: Costs) -> float:
        prefill_s = prompt * (each.prefill_s_per_token + each.prefill_s_per_pair * prompt / 2)
        per_sequence_s = context_tokens * each.decode_s_per_pair + prefill_s / lengths.mean()
        return float(each.decode_s[batch] + batch * per_sequence_s)

    yield "attention", iteration_s(bf16) / iteration_s(costs)


def trainer_levels(config: Config, timing: Timing, bf16: Costs, costs: Costs) -> Iterator[tuple[str, float]]:
    """For training on one batch."""
    format_, all_matrices = config.trainer_precision, config.model_shape.matrices
    saved = 1 - 1 / peak_speedup(config.gpu_figures, format_, decodes=False)[0]
    saved *= np.average(
        [quantized_share(config, format_, each) for each in all_matrices],
        weights=[each.parameters * each.active_share for each in all_matrices],
    ).item()
    yield "coverage", 1 / (1 - saved)
    if config.backward != "quantized":
        yield "backward", 1 / (1 - saved * FORWARD_PASSES / PASSES)
    yield "fixed_work", bf16.train_s_per_token / costs.train_s_per_token

    tokens = config.prompt_tokens + _lengths(config, timing)

    def step_s(each: Costs) -> float:
        rollout_s = (tokens * (each.train_s_per_token + each.train_s_per_pair * tokens / 2)).mean()
        return float(each.train_fixed_s + config.batch_size * config.group_size * rollout_s)

    yield "trainer_attention", step_s(bf16) / step_s(costs)


def _lengths(config: Config, timing: Timing) -> NDArray[np.float64]:
    workload = draw_workload(config)
    median_tokens = float(workload.median_tokens[timing.steady].mean())
    return np.clip(median_tokens * workload.relative_lengths, 1, config.horizon)
