"""What a calibration will take in memory and time, before any weight is fetched.

The time is a count of the run's operations, each timed on this device with one matrix of the model's shape.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch
from transformers import PreTrainedModel

from ..recipe import Recipe, round_activations, round_weight
from .anatomy import dissect
from .placement import Place, bytes_by_place, embedding_shape, working_bytes
from .plan import plan_passes
from .rollouts import Batch
from .stages import Stages

TRIAL_RECIPE = Recipe("nvfp4")
MAX_TRIAL_VALUES = 2**26 if torch.cuda.is_available() else 2**20  # Beyond this, time grows in proportion.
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
    layers = len(anatomy.layers)
    config = skeleton.config.get_text_config()
    routed_share = (getattr(config, "num_experts_per_tok", None) or 1) / max(1, anatomy.routed_experts)
    matrices: Counter[tuple[int, int, bool, float]] = Counter()
    for layer in anatomy.layers:
        for role in layer.roles:
            *_, outputs, inputs = layer.module.get_parameter(role.name).shape
            matrices[outputs, inputs, role.is_expert, routed_share if role.is_routed else 1] += role.matrices
    vocabulary, hidden = embedding_shape(skeleton)

    def forward_s(tokens: int, *, rounds: bool) -> float:
        """A matrix that would get less than one row is run that much less often."""
        return sum(
            count
            * min(1, tokens * share)
            * _multiply_s(device, outputs, inputs, max(1, round(tokens * share)), rounds and is_expert)
            for (outputs, inputs, is_expert, share), count in matrices.items()
        )

    def sampling_s(batch: Batch) -> float:
        rows = len(batch.prompts)
        head_s = _multiply_s(device, vocabulary, hidden, rows, False)
        return max(batch.tokens) * (forward_s(rows, rounds=False) + head_s + fetch_s)

    rounding_s = sum(
        count * _round_s(device, outputs, inputs)
        for (outputs, inputs, is_expert, _), count in matrices.items()
        if is_expert
    )
    # Passes that have done the same so far cross a layer as one, and most of those that rank layers round only one.
    crossings = [
        run.precision.in_layer(index)
        for index in range(layers)
        for run in {replace(run, precision=run.precision.up_to(index)) for run in passes}
    ]
    rounded = sum(precision.activations is not None for precision in crossings) / layers
    plain = len(crossings) / layers - rounded
    roundings = len({run.precision.effect_on_weights for run in passes} - {None})

    def scoring_s(batch: Batch) -> float:
        walks_s = rounded * forward_s(batch.positions, rounds=True) + plain * forward_s(
            batch.positions, rounds=False
        )
        logits_s = len(passes) * _multiply_s(device, vocabulary, hidden, sum(batch.tokens), False)
        return walks_s + logits_s + roundings * rounding_s + fetch_s

    batches = stages.batches(0)
    gradient_s = PASSES_PER_GRADIENT * (forward_s(batches[0].positions, rounds=True) + rounding_s + fetch_s)
    gradients = sum(map(len, stages.backwards))
    return sum(sampling_s(batch) + scoring_s(batch) for batch in batches) + gradients * gradient_s


@cache
def _multiply_s(device: torch.device, outputs: int, inputs: int, rows: int, rounds: bool) -> float:
    trial_outputs, trial_rows = (min(size, max(1, MAX_TRIAL_VALUES // inputs)) for size in (outputs, rows))
    x, weight = (_operand(device, size, inputs) for size in (trial_rows, trial_outputs))
    multiply_s = _time_s(device, lambda: x @ weight.T) * outputs / trial_outputs
    return (
        (multiply_s + (_time_s(device, lambda: round_activations(x, TRIAL_RECIPE)) if rounds else 0))
        * rows
        / trial_rows
    )


@cache
def _round_s(device: torch.device, outputs: int, inputs: int) -> float:
    weight = _operand(device, min(outputs, max(1, MAX_TRIAL_VALUES // inputs)), inputs)
    return _time_s(device, lambda: round_weight(weight, TRIAL_RECIPE)) * outputs / len(weight)


def _operand(device: torch.device, rows: int, columns: int) -> torch.Tensor:
    return torch.ones(rows, columns, dtype=torch.bfloat16, device=device)


def _time_s(device: torch.device, operation: Callable[[], object]) -> float:
    """The second call's, since the first may compile a kernel."""
    for _ in range(2):
        start = time.perf_counter()
        operation()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return time.perf_counter() - start
