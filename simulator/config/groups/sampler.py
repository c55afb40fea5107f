"""One replica of the inference engine."""

from functools import partial
from typing import Any

from .cluster import ClusterKnobs, replica_sizes
from .declaration import RunKnob, Values, When

sampler = partial(RunKnob, "Sampler")

ONE_GPU = When(lambda config: config.sampler_tp == 1, "A replica has one GPU.", {"sampler_tp": 2})
NO_EXPERTS = When(
    lambda config: not config.model_shape.experts,
    "{config.model_shape.label} has no experts.",
    {"model": "qwen3-30b-a3b"},
)


def with_experts(config: Any) -> tuple[bool, ...]:
    """Engines offer data-parallel attention only for MoE models."""
    return (False, True) if config.model_shape.experts else (config.dp_attention,)


def on_or_as_set(name: str) -> Values:
    """For a switch that never slows a run."""
    return lambda config: {True, getattr(config, name)}


class SamplerKnobs(ClusterKnobs):
    sampler_ep: int = sampler(
        "Expert parallel",
        "Ranks of a replica over which the experts are spread whole: less traffic, but the busiest sets the pace.",
        bounds=(1, 1024),
        stops=(1, 2, 4, 8, 16, 32, 64),
        inactive=[NO_EXPERTS, ONE_GPU],
        search=replica_sizes,
        why=lambda config: (1, min(config.sampler_tp, 1024)),
    ).field(1)
    dp_attention: bool = sampler(
        "Data-parallel attention",
        "Each GPU of a replica attends to its own sequences, which copies attention's weights but never the cache.",
        inactive=[ONE_GPU],
        search=with_experts,
        why=with_experts,
    ).field(False)
    prefix_caching: bool = sampler(
        "Prefix caching",
        "A group shares its prompt's prefill and cache.",
        follows="on under verl, NeMo RL and Miles",
        search=on_or_as_set("prefix_caching"),
        why=True,
    ).field(lambda knobs: knobs["framework"] in ("verl", "nemo-rl", "miles"))
    cuda_graphs: bool = sampler(
        "CUDA graphs",
        "Off is vLLM's enforce_eager: the host launches every kernel, which slows small batches most.",
        search=on_or_as_set("cuda_graphs"),
        why=lambda config: (True,),
    ).field(True)
