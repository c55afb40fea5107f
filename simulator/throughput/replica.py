"""One sampler replica: its size, and the KV cache that its memory holds."""

import math
from collections.abc import Iterator

from ..catalogue.formats import BF16_BYTES
from ..catalogue.gpus import GIB
from ..catalogue.shape import Matrices, at_context
from ..config import MAX_GPUS, Config
from ..config.coverage import quantized_share
from ..errors import InputError, refuse
from .constants import SAMPLER


def sampling_gpus(config: Config) -> int:
    return config.gpus if config.placement == "colocated" else config.sampler_gpus


def replica_gpus(config: Config, sampler_gpus: int) -> int:
    """As asked if an engine can run that, else the nearest size that it can. Failing both, as asked all the same."""
    tp = config.sampler_tp or _fewest_useful(config, sampler_gpus)
    if tp > sampler_gpus:
        raise refuse(
            "sampler_tp",
            f"sampler_tp asks for {tp} GPUs in each replica, but only {sampler_gpus} sample.",
            sampler_tp=sampler_gpus,
        )
    if not _has_room(config, tp):
        raise _out_of_memory(config, tp, sampler_gpus)
    if _splits_heads(config, tp):
        return tp
    return min(_runnable_sizes(config, sampler_gpus), key=lambda size: abs(math.log(size / tp)), default=tp)


def attention_ranks(config: Config, tp: int) -> int:
    """The parts of a replica that each hold their own sequences."""
    return tp if config.dp_attention else 1


def expert_ranks(config: Config, tp: int) -> int:
    """The largest number up to `sampler_ep` that divides both the replica and the experts."""
    experts = config.model_shape.experts
    both = math.gcd(tp, experts.routed) if experts else 1
    return next(ranks for ranks in range(min(both, config.sampler_ep), 0, -1) if both % ranks == 0)


def weight_shards(config: Config, tp: int, matrices: Matrices) -> int:
    """Data-parallel attention keeps a whole copy of its weights on each GPU."""
    return tp // attention_ranks(config, tp) if matrices.kind == "attention" else tp


def weight_bytes_per_gpu(config: Config, tp: int) -> float:
    format_ = config.sampler_precision
    total_bytes = config.model_shape.embedding_parameters * BF16_BYTES / tp
    for matrices in config.model_shape.matrices:
        saved_bytes = quantized_share(config, format_, matrices) * (BF16_BYTES - format_.bytes_per_weight)
        total_bytes += matrices.parameters * (BF16_BYTES - saved_bytes) / weight_shards(config, tp, matrices)
    return total_bytes


def kv_value_bytes(config: Config) -> int:
    return 1 if config.kv_format == "fp8" else 2


def kv_bytes_per_token(config: Config, tp: int) -> float:
    """On each GPU that holds a part of the token, with its share of the sequence's recurrent state."""
    model, shards = config.model_shape, tp // attention_ranks(config, tp)
    # The floor keeps one long rollout among short ones from being charged for thousands of states or windows.
    least_tokens = (config.input_tokens + config.horizon) / SAMPLER.useful_sequences
    tokens_per_state = max(config.input_tokens + config.mean_response_tokens / 2, least_tokens)
    model = at_context(model, max(model.typical_context_tokens, least_tokens))
    cache_bytes = model.kv_values_per_token(shards) * kv_value_bytes(config)
    return cache_bytes + model.state_bytes_per_sequence(shards) / tokens_per_state


def kv_capacity_tokens(config: Config, tp: int) -> int:
    allowed_bytes = config.gpu_figures.memory_bytes * config.kv_memory_fraction - SAMPLER.workspace_bytes
    free_bytes = allowed_bytes - weight_bytes_per_gpu(config, tp)
    return math.floor(free_bytes / kv_bytes_per_token(config, tp)) * attention_ranks(config, tp)


def describe_replica(config: Config, tp: int) -> Iterator[str]:
    """Where the replica that is simulated is not the one asked for, or can't run."""
    model = config.model_shape
    heads = f"{model.heads} attention heads" + ("" if model.latent else f" and {model.kv_heads} KV heads")
    if not _splits_heads(config, tp):
        yield (
            f"This won't start: an engine can't split {heads} over {tp} GPUs, and no size that it can split holds "
            "the model here. Add sampler GPUs, or set dp_attention=true."
        )
    elif config.sampler_tp not in (None, tp):
        yield (
            f"An engine can't split {heads} over {config.sampler_tp} GPUs, so sampler_tp={tp}, "
            "the nearest that runs, is simulated."
        )
    if model.experts and (ranks := expert_ranks(config, tp)) != config.sampler_ep:
        yield (
            f"sampler_ep must divide the replica's {tp} GPUs and the {model.experts.routed} experts, "
            f"so sampler_ep={ranks} is simulated."
        )


def _splits_heads(config: Config, tp: int) -> bool:
    """Each GPU takes whole query heads, and either whole KV heads or a copy of one."""
    model, gpus = config.model_shape, tp // attention_ranks(config, tp)
    kv_heads = 1 if model.latent else model.kv_heads
    return model.heads % gpus == 0 and max(gpus, kv_heads) % min(gpus, kv_heads) == 0


def _has_room(config: Config, tp: int) -> bool:
    rank_tokens = kv_capacity_tokens(config, tp) / attention_ranks(config, tp)
    return rank_tokens >= config.input_tokens + config.horizon


def _replica_sizes(most: int) -> list[int]:
    return sorted({most, *(1 << shift for shift in range(most.bit_length()))})


def _runnable_sizes(config: Config, most: int) -> list[int]:
    sizes = range(1, min(most, config.model_shape.heads) + 1)
    return [tp for tp in sizes if _splits_heads(config, tp) and _has_room(config, tp)]


def _fewest_useful(config: Config, sampler_gpus: int) -> int:
    """The smallest replica with a useful cache. Failing that, the smallest with half the best cache."""
    useful_tokens = SAMPLER.useful_sequences * (config.input_tokens + config.mean_response_tokens)
    sizes = [tp for tp in _replica_sizes(sampler_gpus) if _splits_heads(config, tp) and _has_room(config, tp)]
    if not sizes:
        return sampler_gpus
    # Asking for parallelism within a replica asks for the GPUs that it takes.
    asked = max(config.sampler_ep if config.model_shape.experts else 1, 2 if config.dp_attention else 1)
    capacities = {tp: kv_capacity_tokens(config, tp) for tp in sizes if tp >= min(asked, sizes[-1])}
    best_tokens = max(capacities.values())
    enough_tokens = useful_tokens if best_tokens >= useful_tokens else best_tokens / 2
    return min(tp for tp, tokens in capacities.items() if tokens >= enough_tokens)


def _out_of_memory(config: Config, tp: int, sampler_gpus: int) -> InputError:
    gpu, format_ = config.gpu_figures, config.sampler_precision
    sequence_tokens = config.input_tokens + config.horizon
    needed_bytes = weight_bytes_per_gpu(config, tp) + sequence_tokens * kv_bytes_per_token(config, tp)
    cause = (
        f"The model doesn't fit: on a replica of {tp} x {gpu.label}, {config.model_shape.label} in "
        f"{format_.label} and one sequence of {sequence_tokens:,} tokens need "
        f"{(needed_bytes + SAMPLER.workspace_bytes) / GIB:,.0f} GiB per GPU, "
        f"and kv_memory_fraction allows {gpu.memory_gib * config.kv_memory_fraction:,.0f} GiB."
    )
    needed_tp = next((size for size in _replica_sizes(MAX_GPUS // 4) if _has_room(config, size)), None)
    if needed_tp is None:
        way_out = "More GPUs would not help: raise kv_memory_fraction, or lower horizon, prompt_tokens or tool_tokens."
        return InputError(f"{cause} {way_out}", knob="kv_memory_fraction")

    fix = {"sampler_tp": needed_tp} if config.sampler_tp else {}
    if needed_tp > sampler_gpus and config.placement == "colocated":
        fix["gpus"] = needed_tp
    elif needed_tp > sampler_gpus:
        fix["sampler_gpus"] = needed_tp
        if needed_tp >= config.gpus:
            fix["gpus"] = 4 * needed_tp
    return refuse(next(iter(fix)), cause, **fix)
