"""A serving benchmark on one replica, in closed form."""

import math
from statistics import NormalDist

import numpy as np
from pydantic import Field

from ...catalogue.cases import Case
from ...config import Config
from ...errors import InputError
from ...profile import Profile
from ...throughput.replica import attention_ranks, kv_capacity_tokens, replica_gpus
from ...throughput.sampler import DECODE, DecodeConstants, Sampler
from .benchmark import Benchmark, Load, Part, read_load

# What a serving engine does where the case doesn't say.
MEMORY_FRACTION = 0.92
MAX_CONCURRENT = {"vllm": 1024, "sglang": 2048, "trtllm": 2048}  # Of each scheduler.
LENGTH_SPREAD = 1.0  # Assumed, for chat requests of mixed lengths.
QUANTILES = np.array([NormalDist().inv_cdf((rank + 0.5) / 32) for rank in range(32)])


class Requests(Load):
    concurrency: int | None = Field(None, ge=1, le=10**9)
    requests: int | None = Field(None, ge=1, le=10**9)
    variable_lengths: bool = False


def prepare(case: Case, profile: Profile | None) -> Benchmark:
    load, config = read_load(case, Requests), _as_served(Config(**case.config).with_local_gpu(profile))
    offered = load.concurrency or load.requests
    if offered is None:
        raise InputError("A decode case needs load.concurrency, or load.requests if all were sent at once.")
    tp = replica_gpus(config, config.sampler_tp or config.sampler_gpus)
    prompt, response = config.prompt_tokens, config.mean_response_tokens

    # Requests sent together grow together, while those that replace one another are half grown on average.
    in_step = not (load.concurrency or load.variable_lengths)
    most = min(offered, _most_running(config, tp, prompt + (response if in_step else response / 2)))

    # One stretch of decoding for each length at which some of the requests end.
    lengths = np.ones(1)
    if load.variable_lengths and not load.concurrency:
        lengths = np.exp(QUANTILES * LENGTH_SPREAD)
    lengths *= response / lengths.mean()
    spans = np.diff(lengths, prepend=0)
    unfinished = np.maximum(1, offered * (1 - np.arange(len(lengths)) / len(lengths)))
    batches, contexts, tokens = np.minimum(unfinished, most), prompt + lengths - spans / 2, unfinished * spans

    def run(constants: DecodeConstants) -> dict[str, float]:
        sampler = Sampler(config, tp, constants)
        iteration_s = sampler.decode_s(batches) + batches * contexts * sampler.decode_s_per_pair()
        prefill_s = prompt * (sampler.prefill_s_per_token() + prompt / 2 * sampler.prefill_s_per_pair())
        total_s = iteration_s @ (tokens / batches) + offered * prefill_s
        between_tokens_s = iteration_s @ tokens / tokens.sum() + (most - 1) * prefill_s / response
        return {
            "output_tokens_per_s_per_gpu": float(offered * response / total_s / tp),
            "tpot_ms": float(1000 * between_tokens_s),
        }

    return run


def _as_served(config: Config) -> Config:
    """Checkpoints with quantized activations are usually served with an FP8 cache."""
    usual = {
        "kv_format": "fp8" if config.sampler_precision.activations else "bf16",
        "kv_memory_fraction": MEMORY_FRACTION,
        "mean_response_tokens": config.mean_response_tokens,  # Which would follow the horizon.
        "horizon": math.ceil(config.mean_response_tokens),
    }
    return config.replace(
        **{name: value for name, value in usual.items() if name not in config.model_fields_set}
    )


def _most_running(config: Config, tp: int, tokens_each: float) -> int:
    is_capped = "max_concurrent" in config.model_fields_set
    cap = config.max_concurrent if is_capped else MAX_CONCURRENT[config.engine] * attention_ranks(config, tp)
    return max(1, min(cap, int(kv_capacity_tokens(config, tp) / tokens_each)))


PART = Part(
    prepare,
    DECODE,
    labels={"output_tokens_per_s_per_gpu": "Decode rate", "tpot_ms": "Time per output token"},
    tuned_fields=("output_tokens_per_s_per_gpu",),  # Most sources derive one from the other.
    kind="error",
    scatter=0.12,
)
