"""What a calibration will take in memory and time, before any weight is fetched.

The time is a count of the run's operations, each timed on this device with one matrix of the model's shape.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from statistics import fmean

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..recipe import Recipe, round_activations, round_weight
from .anatomy import dissect
from .placement import Place, bytes_by_place, working_bytes
from .plan import plan_passes
from .rollouts import Batch
from .stages import Stages

TRIAL_RECIPE = Recipe("nvfp4")
MAX_TRIAL_VALUES = {"cuda": 2**26, "cpu": 2**20}  # Beyond this, time grows in proportion.
FETCH_BYTES_PER_S = {"cpu": 10e9, "disk": 1e9}  # Assumed.
# A gradient runs each layer forward twice, and backward at twice the cost.
PASSES_PER_GRADIENT = 4


def describe_needs(
    skeleton: PreTrainedModel, stages: Stages, places: dict[str, Place], copy_bytes: int
) -> str:
    sizes, main = bytes_by_place(skeleton, places), next(iter(places.values()))
    offloaded_s = sum(
        size / FETCH_BYTES_PER_S[place]
        for place, size in sizes.items()
        if isinstance(place, str) and place != main
    )
    minutes = first_round_s(skeleton, stages, torch.device(main), offloaded_s) / 60
    sizes[main] += working_bytes(skeleton, stages.largest_batches)
    sizes["disk"] += copy_bytes
    where: dict[Place, str] = {"cpu": "of main memory", "disk": "on disk"}
    memory = ", ".join(
        f"{size / 1e9:,.1f} GB {where.get(place, f'on GPU {place}')}" for place, size in (+sizes).items()
    )
    what = "the first round" if stages.request.precision else "measuring"
    return f"Expect up to {memory}, and roughly {max(1, round(minutes)):,} min for {what}"


def first_round_s(skeleton: PreTrainedModel, stages: Stages, device: torch.device, fetch_s: float) -> float:
    """`fetch_s` brings the offloaded layers in once, as every sampled position and every walk does."""
    anatomy, passes = dissect(skeleton), plan_passes(stages.plan)
    chosen = getattr(skeleton.config.get_text_config(), "num_experts_per_tok", None) or 1
    matrices: Counter[tuple[int, int, bool, float]] = Counter()
    for layer in anatomy.layers:
        for role in layer.roles:
            *_, outputs, inputs = layer.module.get_parameter(role.name).shape
            share = chosen / anatomy.routed_experts if role.is_routed else 1  # Of the tokens.
            matrices[outputs, inputs, role.is_expert, share] += role.matrices

    def forward_s(tokens: int, rounded: float) -> float:
        """`rounded` is the share of the experts' inputs. A matrix with less than one row runs that much less often."""
        total_s = 0.0
        for (outputs, inputs, is_expert, share), count in matrices.items():
            rows = max(1, round(tokens * share))
            call_s = _multiply_s(device, rows, outputs, inputs)
            if rounded and is_expert:
                call_s += rounded * _round_s(device, round_activations, rows, inputs)
            total_s += count * min(1, tokens * share) * call_s
        return total_s

    def logits_s(tokens: int) -> float:
        return _multiply_s(device, tokens, anatomy.vocabulary, anatomy.hidden)

    weights_s = sum(
        count * _round_s(device, round_weight, outputs, inputs)
        for (outputs, inputs, is_expert, _), count in matrices.items()
        if is_expert
    )
    roundings = len({run.precision.effect_on_weights for run in passes} - {None})
    # Passes that have done the same so far cross a layer as one, and most of those that rank layers round only one.
    crossings = [
        run.precision.in_layer(index).activations is not None
        for index in range(len(anatomy.layers))
        for run in {replace(run, precision=run.precision.up_to(index)) for run in passes}
    ]

    def batch_s(batch: Batch) -> float:
        rows = len(batch.prompts)
        sampling_s = max(batch.tokens) * (forward_s(rows, 0) + logits_s(rows) + fetch_s)
        walks_s = len(crossings) / len(anatomy.layers) * forward_s(batch.positions, fmean(crossings))
        return (
            sampling_s + walks_s + len(passes) * logits_s(sum(batch.tokens)) + roundings * weights_s + fetch_s
        )

    batches = stages.batches(0)
    gradient_s = PASSES_PER_GRADIENT * (forward_s(batches[0].positions, 1) + weights_s + fetch_s)
    return sum(map(batch_s, batches)) + sum(map(len, stages.backwards)) * gradient_s


@cache
def _multiply_s(device: torch.device, rows: int, outputs: int, inputs: int) -> float:
    x, weight = _trial(device, rows, inputs), _trial(device, outputs, inputs)
    return _time_s(device, lambda: x @ weight.T) * rows / len(x) * outputs / len(weight)


@cache
def _round_s(
    device: torch.device, round: Callable[[Tensor, Recipe], Tensor], rows: int, inputs: int
) -> float:
    x = _trial(device, rows, inputs)
    return _time_s(device, lambda: round(x, TRIAL_RECIPE)) * rows / len(x)


def _trial(device: torch.device, rows: int, columns: int) -> Tensor:
    rows = min(rows, max(1, MAX_TRIAL_VALUES[device.type] // columns))
    return torch.ones(rows, columns, dtype=torch.bfloat16, device=device)


def _time_s(device: torch.device, operation: Callable[[], object]) -> float:
    """The second call's, since the first may compile a kernel."""
    for _ in range(2):
        start = time.perf_counter()
        operation()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return time.perf_counter() - start
