"""How a trainer's degrees must suit the model's layers and heads, or its framework stops at launch."""

import math
from collections.abc import Callable

from ...config import Config
from .reading import Key
from .shared import by_backend
from .table import Row, Rule, Values, when


def pipeline(degree: Key, first_layers: Key, last_layers: Key) -> Row:
    """Megatron's stages are equal unless the ends are given. The last has the head too, so it gives way first."""
    row = by_backend("trainer_pp", degree)

    def write(config: Config) -> Values:
        middle, ends = _stage_layers(config, config.trainer_pp or 1)
        first = min(middle, ends - 1)
        uneven: Values = {**when(first < middle, {first_layers: first}), last_layers: ends - first}
        return {**row.write(config), **when(ends < 2 * middle, uneven)}

    return row._replace(write=write)


def _stage_layers(config: Config, stages: int) -> tuple[int, int]:
    """Of each middle stage, which is the fullest, and of the two ends together."""
    layers = config.model_shape.layers
    middle = math.ceil(layers / stages)
    return middle, layers - middle * (stages - 2)


def _splits_heads(config: Config, parts: int) -> bool:
    model = config.model_shape
    return model.heads % parts == 0 and (model.kv_heads % parts == 0 or parts % model.kv_heads == 0)


def _degree_rule(knob: str, backend: str, suits: Callable[[Config, int], bool], reason: str) -> Rule:
    """The fix divides the degree, so that it still divides the GPUs."""

    def smaller(config: Config) -> dict[str, int]:
        degree = getattr(config, knob)
        return {knob: max(size for size in range(1, degree) if degree % size == 0 and suits(config, size))}

    return Rule(
        lambda c: c.trainer_backend == backend and not suits(c, getattr(c, knob) or 1), reason, smaller
    )


MEGATRON_RULES = [
    _degree_rule(
        "trainer_pp",
        "megatron",
        lambda config, stages: _stage_layers(config, stages)[1] >= 2,
        "Megatron's middle stages are equal, and would leave no layers for the first and last.",
    ),
    _degree_rule(
        "trainer_tp", "megatron", _splits_heads, "TP must divide the KV heads, or be a multiple of them."
    ),
]
ULYSSES_SPLITS_HEADS = _degree_rule(
    "trainer_cp", "fsdp", _splits_heads, "Its FSDP splits a sequence by heads, which must divide evenly."
)
