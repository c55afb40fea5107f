"""How the GPUs divide into sampler replicas and a trainer, and what fits in their memory."""

from typing import NamedTuple

from ..catalogue.gpus import GIB
from ..config import Config
from .replica import kv_capacity_tokens, replica_gpus

# Weights, gradients, float32 master weights, and two moments or one.
TRAINER_BYTES_PER_PARAMETER = {"adam": 16, "muon": 12, "sgd": 12}


class Layout(NamedTuple):
    replicas: int
    tp: int
    kv_capacity_tokens: int  # Of one replica.
    trainer_gpus: int
    idle_gpus: int


def plan_layout(config: Config) -> Layout:
    colocated = config.placement == "colocated"
    sampler_gpus = config.gpus if colocated else config.sampler_gpus
    tp = replica_gpus(config, sampler_gpus)
    return Layout(
        replicas=sampler_gpus // tp,
        tp=tp,
        kv_capacity_tokens=kv_capacity_tokens(config, tp),
        trainer_gpus=config.gpus if colocated else config.gpus - sampler_gpus,
        idle_gpus=sampler_gpus % tp,
    )


def trainer_bytes_per_gpu(config: Config, layout: Layout) -> float:
    state_bytes = config.model_shape.parameters * TRAINER_BYTES_PER_PARAMETER[config.optimizer]
    return state_bytes / layout.trainer_gpus


def trainer_has_room(config: Config, layout: Layout) -> bool:
    """One that doesn't is simulated all the same, but faster than a real one would be, so it is never proposed."""
    return trainer_bytes_per_gpu(config, layout) <= config.gpu_figures.memory_bytes


def describe_shortage(config: Config, layout: Layout) -> str:
    gpu = config.gpu_figures
    return (
        f"On {layout.trainer_gpus} x {gpu.label}, the trainer needs "
        f"{trainer_bytes_per_gpu(config, layout) / GIB:,.0f} GiB per GPU for weights and optimizer state, "
        f"and has {gpu.memory_gib:,.0f}."
    )
