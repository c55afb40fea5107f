"""From a format's peak speed-up over BF16 to the one that a run realises.

Each level is a speed-up worked out by itself, under one more fact of the run than the level before. The first few
compare one side's work; the others compare whole runs. A step is the ratio of two levels.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from ..catalogue.formats import BF16_BYTES, FORMATS, Format
from ..catalogue.gpus import Gpu
from ..catalogue.models import Matrices
from ..config import Config
from ..config.coverage import quantized_share
from ..errors import Changes, InputError
from ..factors.reach import factors_for
from ..profile import Profile
from ..profile.factors import Factors
from ..result.prediction import Prediction
from ..throughput.costs import estimate_costs
from ..throughput.engine.inputs import Costs
from ..throughput.layout import Layout, plan_layout
from ..throughput.timing import Timing, time_run
from ..throughput.trainer.costs import forward_share
from ..throughput.workload import draw_workload
from .what_if import throughput, with_work

BF16: Changes = {"rollout_format": "bf16", "train_format": "bf16"}
STAND_INS = ("mxfp8", "fp8", "int4_w4a16")  # Every GPU runs the last.

STEPS = {
    "reading": ("Reading the weights", "At this batch, decoding waits on memory and not only on arithmetic."),
    "coverage": ("Layers left in BF16", "The format covers only the quantized layers."),
    "backward": ("Backward in BF16", "Only the forward passes use the format."),
    "fixed_work": ("Work around the matmuls", "Latency, moving activations, and quantizing itself."),
    "correction": ("Rollout correction", "A second matmul on the rounding residual."),
    "attention": ("Attention and prefill", "Reading the KV cache takes as long as it did."),
    "trainer_attention": ("Attention and updates", "They take as long as they did."),
    "rest_of_step": ("The rest of the step", "Only this side is faster so far, and it waits for the other."),
    "layout": ("Freed memory", "Smaller weights leave room for more KV cache, or for smaller replicas."),
    "training": ("The trainer's format", "Faster matmuls, less the cost of quantizing for them."),
    "pushes": ("Weight syncs", "Packing the weights, against the bytes that it saves."),
}


class Step(TypedDict):
    name: str
    label: str
    help: str
    factor: float
    speedup: float  # With this step and those before it.


class Waterfall(TypedDict):
    sentence: str
    format: str
    what_if: Changes  # For a run in 16 bits, the formats that stand in. Otherwise empty.
    peak: float | None  # This and the next are None where BF16 doesn't fit.
    realised: float | None
    steps: list[Step]


def build_waterfall(run: Prediction, profile: Profile) -> Waterfall:
    config = run.config
    what_if: Changes = {}
    if not config.sampler_precision.weights and not config.trainer_precision.weights:
        name = next(name for name in STAND_INS if FORMATS[name].native_tflops(config.gpu_figures))
        what_if = {"rollout_format": name, "train_format": name}
        config = config.replace(**what_if)
    decodes = config.sampler_precision.weights is not None
    format_ = FORMATS[config.rollout_format if decodes else config.train_format]
    peak, reason = peak_speedup(config.gpu_figures, format_, decodes)
    try:
        levels = [("peak", peak), *_levels(config, factors_for(config, profile))]
    except InputError as error:
        sentence = f"{format_.label} can't be compared with BF16 here. {error}"
        return Waterfall(
            sentence=sentence, format=format_.label, what_if={}, peak=None, realised=None, steps=[]
        )

    steps = [
        Step(name=name, label=STEPS[name][0], help=STEPS[name][1], factor=after / before, speedup=after)
        for (_, before), (name, after) in pairwise(levels)
        if not math.isclose(after, before, rel_tol=1e-12)
    ]
    realised = levels[-1][1]
    sentence = (
        f"{format_.label} peaks at {peak:.3g} times the speed of BF16, {reason}. "
        f"{'Switched to it, this run would realise' if what_if else 'This run realises'} {realised:.3g}."
    )
    return Waterfall(
        sentence=sentence, format=format_.label, what_if=what_if, peak=peak, realised=realised, steps=steps
    )


def _levels(config: Config, factors: Factors) -> Iterator[tuple[str, float]]:
    bf16 = _in_bf16(config)
    bf16_layout, bf16_timing = plan_layout(bf16), time_run(bf16, factors)
    bf16_costs = estimate_costs(bf16, bf16_layout, factors)
    costs = estimate_costs(config, bf16_layout, factors)

    def run_speedup(layout: Layout, mixed: Costs) -> float:
        return throughput(config, layout, mixed) / bf16_timing.summary["tokens_per_s"]

    layout = plan_layout(config)
    quantized_costs = estimate_costs(config, layout, factors)
    if config.sampler_precision.weights:
        uncorrected = estimate_costs(config.replace(rollout_correction="none"), bf16_layout, factors)
        yield from sampler_levels(config, bf16_timing, bf16_costs, uncorrected, costs)
        yield "rest_of_step", run_speedup(bf16_layout, with_work(bf16_costs, "sampling", costs))
        costs = with_work(bf16_costs, "sampling", quantized_costs)
        yield "layout", run_speedup(layout, costs)
        yield "training", run_speedup(layout, with_work(costs, "training", quantized_costs))
    else:
        yield from trainer_levels(config, bf16_timing, bf16_costs, costs)
        yield "rest_of_step", run_speedup(layout, with_work(bf16_costs, "training", costs))
    yield "pushes", run_speedup(layout, quantized_costs)


def _in_bf16(config: Config) -> Config:
    """The same knobs otherwise, but for a replica size that is too small for BF16."""
    bf16 = config.replace(**BF16)
    try:
        plan_layout(bf16)
    except InputError:
        return bf16.replace(sampler_tp=None)
    return bf16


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

    lengths, prompt = _lengths(config, timing), config.input_tokens
    context_tokens = (config.prompt_tokens + prompt) / 2 + (
        lengths**2 / 2
    ).mean() / lengths.mean()  # That of the mean token.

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
        trainer = plan_layout(config).trainer
        yield "backward", 1 / (1 - saved * forward_share(trainer.job, trainer.shardings).item())
    yield "fixed_work", bf16.train_s_per_token / costs.train_s_per_token

    tokens = config.input_tokens + _lengths(config, timing)

    def step_s(each: Costs) -> float:
        rollout_s = (tokens * (each.train_s_per_token + each.train_s_per_pair * tokens / 2)).mean()
        return float(each.train_fixed_s + config.batch_size * config.group_size * rollout_s)

    yield "trainer_attention", step_s(bf16) / step_s(costs)


def _lengths(config: Config, timing: Timing) -> NDArray[np.float64]:
    workload = draw_workload(config)
    median_tokens = float(workload.median_tokens[timing.steady].mean())
    return np.clip(median_tokens * workload.relative_lengths, 1, config.horizon)
