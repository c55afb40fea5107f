"""The GPUs, and how samplers and trainer share them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from ...catalogue.gpus import GIB, GPUS
from ...catalogue.models import MODELS
from ..custom.gpu import CustomGpu
from .declaration import RunKnob, When, doublings
from .stack import StackKnobs

cluster = partial(RunKnob, "Cluster")

MAX_GPUS = 16_384
MAX_SEARCHED_SPLITS = MAX_SEARCHED_TP = 64
COLOCATED = When(
    lambda config: config.placement == "colocated", "Colocated GPUs all sample.", {"placement": "split"}
)


def gpus_for_model(knobs: dict[str, Any]) -> int:
    """16, doubled until a quarter of them can sample the model in BF16 and the rest can train it."""
    model = MODELS.get(knobs["model"]) or knobs["custom_model"].shape
    gpu = GPUS.get(knobs["gpu"]) or knobs["custom_gpu"]
    if gpu is None:  # The local GPU, before `with_local_gpu`.
        return 16
    # 2 bytes a weight in 64% of the samplers' memory; 18 with Adam's state in all of the trainer's.
    needed = max(4 * 2 / 0.64, 4 / 3 * 18) * model.parameters / (gpu.memory_gib * GIB)
    gpus = 16
    while gpus < min(needed, MAX_GPUS):
        gpus *= 2
    return gpus


def splits(config: Any) -> Sequence[int]:
    stride = 1 << max(0, (config.gpus - 1) // MAX_SEARCHED_SPLITS).bit_length()
    stride = math.lcm(stride, _split_unit(config))
    return range(stride, config.gpus, stride) or [1]


def nearby_splits(config: Any) -> list[int]:
    unit = math.lcm(config.sampler_tp, _split_unit(config))
    replicas = max(1, config.sampler_gpus // unit)
    counts = (2 * replicas, replicas // 2, -(-3 * replicas // 2), 3 * replicas // 4, 3 * replicas)
    return [count * unit for count in counts]


def _split_unit(config: Any) -> int:
    """A framework gives each side whole nodes."""
    node_gpus = config.gpu_figures.node_gpus
    return (
        math.gcd(config.gpus, node_gpus) if config.framework != "generic" and config.gpus > node_gpus else 1
    )


def replica_sizes(config: Any) -> list[int]:
    """Engines split attention by head, so a replica's size must divide their number."""
    sizes = (1 << shift for shift in range(min(MAX_SEARCHED_TP, config.gpus).bit_length()))
    return [tp for tp in sizes if config.model_shape.heads % tp == 0]


class ClusterKnobs(StackKnobs):
    custom_gpu: CustomGpu | None = cluster(
        "Your GPU",
        "A GPU of your own, by its figures.",
        build=CustomGpu.read,
    ).field(None)
    gpu: str = cluster(
        "GPU",
        "Sets memory, bandwidth and the formats that run natively.",
        choices={name: gpu.label for name, gpu in GPUS.items()},
        custom_choices={"custom": "Your own", "local": "The profile's GPU"},
        follows="b200, or your own if you give one",
    ).field(lambda knobs: "custom" if knobs["custom_gpu"] else "b200")
    gpus: int = cluster(
        "GPUs",
        "GPUs in all, for samplers and trainer together.",
        bounds=(1, MAX_GPUS),
        stops=doublings(2, 1024),
        follows="16, doubled until the model fits in BF16",
    ).field(gpus_for_model)
    placement: str = cluster(
        "Placement",
        "Whether samplers and trainer own separate GPUs, or take turns on all of them.",
        choices={"split": "Split", "colocated": "Colocated"},
        search=True,
        why=True,
    ).field("split")
    sampler_gpus: int = cluster(
        "Sampler GPUs",
        "The GPUs that sample when placement is split; the rest train.",
        bounds=(1, MAX_GPUS),
        stops=doublings(1, 768),
        follows="a quarter of the GPUs",
        inactive=[COLOCATED],
        search=splits,
        strides=(1, 2),
        why=nearby_splits,
    ).field(lambda knobs: max(1, knobs["gpus"] // 4))
    sampler_tp: int | None = cluster(
        "GPUs per replica",
        "Tensor-parallel size of a sampler: more GPUs share the weights but wait on all-reduces.",
        bounds=(1, MAX_GPUS),
        stops=(1, 2, 4, 8, 16, 32, 64),
        follows="the fewest that hold the weights and a useful KV cache",
        search=replica_sizes,
        why=lambda config: (2 * config.sampler_tp, config.sampler_tp // 2),
    ).field(None)
    kv_format: str = cluster(
        "KV cache format",
        "FP8 halves the cache's size and its traffic, and adds an error that the trainer doesn't share.",
        choices={"bf16": "BF16", "fp8": "FP8"},
        search=lambda config: ("bf16", "fp8") if config.gpu_figures.fp8_tflops else ("bf16",),
        why=True,
    ).field("bf16")
    kv_memory_fraction: float = cluster(
        "Sampler memory share",
        "Share of GPU memory that a sampler may fill with weights and KV cache.",
        bounds=(0.05, 1),
        is_share=True,
        stops=[twentieths / 20 for twentieths in range(4, 20)],
        search=False,  # The model always gains from more, and a real engine runs out of memory.
        why=lambda config: [max(config.kv_memory_fraction, 0.9)],
    ).field(0.8)
    max_concurrent: int = cluster(
        "Max concurrent",
        "Most sequences that one replica decodes at once.",
        bounds=(1, 8192),
        stops=doublings(8, 2048),
        search=True,
        strides=(1, 2),
        why=lambda config: [int(config.max_concurrent * factor) for factor in (2, 1 / 2, 1 / 4, 1 / 8)],
    ).field(512)
