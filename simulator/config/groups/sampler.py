"""One replica of the inference engine."""

from functools import partial

from .cluster import ClusterKnobs
from .declaration import RunKnob

sampler = partial(RunKnob, "Sampler")


class SamplerKnobs(ClusterKnobs):
    sampler_ep: int = sampler(
        "Expert parallel",
        "Ranks of a replica over which the experts are spread whole.",
        bounds=(1, 1024),
        stops=(1, 2, 4, 8, 16, 32, 64),
    ).field(1)
    dp_attention: bool = sampler(
        "Data-parallel attention",
        "Each GPU of a replica attends to its own sequences, so no cache is copied.",
    ).field(False)
    prefix_caching: bool = sampler("Prefix caching", "A group shares its prompt's prefill and cache.").field(
        False
    )
    cuda_graphs: bool = sampler("CUDA graphs", "Off is vLLM's enforce_eager.").field(True)
