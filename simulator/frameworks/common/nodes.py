"""GPU counts as the frameworks take them: so many nodes of so many GPUs."""

import math
from typing import NamedTuple

from ...config import Config


class Block(NamedTuple):
    nodes: int
    gpus_per_node: int


class Nodes(NamedTuple):
    whole: Block
    trainer: Block
    samplers: Block  # Under `colocated`, both sides are the whole.
    warning: str | None


def plan_nodes(config: Config) -> Nodes:
    node_gpus = config.gpu_figures.node_gpus
    split = config.placement == "split"
    sides = (config.gpus - config.sampler_gpus, config.sampler_gpus) if split else (config.gpus, config.gpus)
    counts = (config.gpus, *sides)
    if config.gpus <= node_gpus:
        whole, trainer, samplers = (Block(1, count) for count in counts)
        return Nodes(whole, trainer, samplers, None)

    # Blocks of a size that divides a node can always be placed, which is not so for any other factor.
    size = math.gcd(node_gpus, *counts)
    whole, trainer, samplers = (Block(count // size, size) for count in counts)
    asked = f"{sides[0]} trainer and {sides[1]} sampler GPUs" if split else f"{config.gpus} GPUs"
    warning = (
        f"{asked} don't fill whole nodes of {node_gpus}, so the node counts are of blocks of {size}. "
        f"Your launcher must put several on a node, or make {'both' if split else 'it a'} "
        f"multiple{'s' if split else ''} of {node_gpus}."
    )
    return Nodes(whole, trainer, samplers, warning if size < node_gpus else None)
