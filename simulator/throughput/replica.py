"""One sampler replica: its size, and the KV cache that its memory holds."""

import math

from ..catalogue.gpus import GIB
from ..config import MAX_GPUS, Config
from ..config.coverage import weight_bytes
from ..errors import InputError, refuse
from .constants import SAMPLER


def replica_gpus(config: Config, sampler_gpus: int) -> int:
    tp = config.sampler_tp or _fewest_useful(config, sampler_gpus)
    if tp > sampler_gpus:
        raise refuse(
            "sampler_tp",
            f"sampler_tp asks for {tp} GPUs in each replica, but only {sampler_gpus} sample.",
            sampler_tp=sampler_gpus,
        )
    if not _has_room(config, tp):
        raise _out_of_memory(config, tp, sampler_gpus)
    return tp


def kv_bytes_per_token(config: Config, tp: int) -> float:
    """On each GPU of a replica."""
    return config.model_shape.kv_values_per_token(tp) * (1 if config.kv_format == "fp8" else 2)


def kv_capacity_tokens(config: Config, tp: int) -> int:
    allowed_bytes = config.gpu_figures.memory_bytes * config.kv_memory_fraction - SAMPLER.workspace_bytes
    free_bytes = allowed_bytes - weight_bytes(config, config.sampler_precision) / tp
    return math.floor(free_bytes / kv_bytes_per_token(config, tp))


def _has_room(config: Config, tp: int) -> bool:
    return kv_capacity_tokens(config, tp) >= config.prompt_tokens + config.horizon


def _replica_sizes(most: int) -> list[int]:
    return sorted({most, *(1 << shift for shift in range(most.bit_length()))})


def _fewest_useful(config: Config, sampler_gpus: int) -> int:
    """The smallest replica with a useful cache. Failing that, the smallest with half the best cache."""
    useful_tokens = SAMPLER.useful_sequences * (config.prompt_tokens + config.mean_response_tokens)
    capacities = {
        tp: kv_capacity_tokens(config, tp) for tp in _replica_sizes(sampler_gpus) if _has_room(config, tp)
    }
    if not capacities:
        return sampler_gpus
    best_tokens = max(capacities.values())
    enough_tokens = useful_tokens if best_tokens >= useful_tokens else best_tokens / 2
    return min(tp for tp, tokens in capacities.items() if tokens >= enough_tokens)


def _out_of_memory(config: Config, tp: int, sampler_gpus: int) -> InputError:
    gpu, format_ = config.gpu_figures, config.sampler_precision
    sequence_tokens = config.prompt_tokens + config.horizon
    needed_bytes = weight_bytes(config, format_) / tp + sequence_tokens * kv_bytes_per_token(config, tp)
    cause = (
        f"The model doesn't fit: on a replica of {tp} x {gpu.label}, {config.model_shape.label} in "
        f"{format_.label} and one sequence of {sequence_tokens:,} tokens need "
        f"{(needed_bytes + SAMPLER.workspace_bytes) / GIB:,.0f} GiB per GPU, "
        f"and kv_memory_fraction allows {gpu.memory_gib * config.kv_memory_fraction:,.0f} GiB."
    )
    needed_tp = next((size for size in _replica_sizes(MAX_GPUS // 4) if _has_room(config, size)), None)
    if needed_tp is None:
        way_out = "More GPUs would not help: raise kv_memory_fraction, or lower horizon or prompt_tokens."
        return InputError(f"{cause} {way_out}", knob="kv_memory_fraction")

    fix = {"sampler_tp": needed_tp} if config.sampler_tp else {}
    if needed_tp > sampler_gpus and config.placement == "colocated":
        fix["gpus"] = needed_tp
    elif needed_tp > sampler_gpus:
        fix["sampler_gpus"] = needed_tp
        if needed_tp >= config.gpus:
            fix["gpus"] = 4 * needed_tp
    return refuse(next(iter(fix)), cause, **fix)
