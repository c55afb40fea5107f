"""What fills one GPU of each side."""

from typing import TypedDict

from ..catalogue.gpus import GIB
from ..result.prediction import Prediction
from ..throughput.constants import SAMPLER
from ..throughput.replica import attention_ranks, kv_bytes_per_token, weight_bytes_per_gpu


class Memory(TypedDict):
    gpu_gib: float
    sampler_gib: dict[str, float]  # Within `kv_memory_fraction` of the GPU.
    trainer_gib: dict[str, float]  # At its peak. `optimizer` has the gradients too.
    replicas: int
    replica_gpus: int
    trainer_gpus: int
    kv_capacity_tokens: int  # Of one replica, like the next.
    kv_peak_tokens: int


def describe_memory(run: Prediction) -> Memory:
    config, layout, peak_tokens = run.config, run.layout, run.timing.usage.peak_cached_tokens
    token_bytes = kv_bytes_per_token(config, layout.tp) / attention_ranks(config, layout.tp)
    sampler_bytes = {
        "weights": weight_bytes_per_gpu(config, layout.tp),
        "workspace": SAMPLER.workspace_bytes,
        "kv_peak": peak_tokens * token_bytes,
        "kv_spare": (layout.kv_capacity_tokens - peak_tokens) * token_bytes,
    }
    trainer_bytes = layout.trainer.peak_parts()
    return {
        "gpu_gib": config.gpu_figures.memory_gib,
        "sampler_gib": {name: size / GIB for name, size in sampler_bytes.items()},
        "trainer_gib": {name: size / GIB for name, size in trainer_bytes.items()},
        "replicas": layout.replicas,
        "replica_gpus": layout.tp,
        "trainer_gpus": layout.trainer_gpus,
        "kv_capacity_tokens": layout.kv_capacity_tokens,
        "kv_peak_tokens": peak_tokens,
    }
