"""The steps from one point to its neighbours. Knobs that make sense only together move together."""

from ..config import KNOBS
from ..config.groups.precision import SIDES
from ..throughput.trainer.choice import LAYOUT_KNOBS
from .choices import Values
from .space import Point, Space

LEAPS = 8  # So many of the longest strides cross all of a knob's values.


def strides_of(space: Space, name: str) -> list[int]:
    """Along a knob's values, the longest first. A stride of 0 stands for all of them at once."""
    if not KNOBS[name].bounds or name in ("sampler_ep", *LAYOUT_KNOBS):
        return [0]
    lengths = {*KNOBS[name].strides, (len(space.choices.of(name)) + 1) // LEAPS} - {0}
    return sorted(lengths, reverse=True)


def moves_along(space: Space, point: Point, name: str, stride: int) -> list[Values]:
    if stride:
        return [*step(space, point, name, stride), *step(space, point, name, -stride)]
    if name not in space.choices.free or name in point.inactive:
        return []
    each_value = [{name: value} for value in space.choices.of(name)]
    listed = each_value if name in space.choices.listed else []
    if name in LAYOUT_KNOBS:
        return listed or [space.released]
    if name == "placement" and point.config.placement == "colocated" and "split" in space.choices.of(name):
        return [{name: "split", "sampler_gpus": gpus} for gpus in space.spread_splits(2, 3, 4, 5, 6)]
    if name == "staleness_rule" and "queue" in space.choices.of(name):
        # Running rollouts add to the lag there, so the same staleness takes a smaller off_policy.
        lag = min(space.choices.of("off_policy"), key=lambda lag: abs(2 * lag - 1 - point.config.off_policy))
        return [*each_value, {name: "queue", "off_policy": lag}]
    if name == "sampler_ep":
        return listed or _replicas(space, point.values["sampler_tp"])
    return [*listed, *space.format_pairs()] if name in SIDES else each_value


def step(space: Space, point: Point, name: str, stride: int) -> list[Values]:
    if name not in space.choices.free or name in point.inactive:
        return []
    values = point.values
    now = point.config.max_concurrent if name == "max_concurrent" else values[name]
    unit = values["sampler_tp"] if name == "sampler_gpus" else None
    numbers = sorted({now, *(each for each in space.choices.of(name) if not unit or each % unit == 0)})
    number = numbers[min(max(numbers.index(now) + stride, 0), len(numbers) - 1)]
    if number == now:
        return []
    if name == "sampler_tp":
        kinds = _replicas(space, number)
        return kinds[2:] if values["dp_attention"] else [kinds[values["sampler_ep"] > 1], kinds[2]]
    lag = values["off_policy"] + number - now  # Rarer syncs take up some of the lag.
    if name == "sync_interval" and lag in space.choices.of("off_policy"):
        return [{name: number}, {name: number, "off_policy": lag}]
    return [{name: number}]


def _replicas(space: Space, tp: int) -> list[Values]:
    """As engines are run: tensor-parallel throughout, with the experts spread, and with attention apart too."""
    kinds = (
        {"sampler_tp": tp, "sampler_ep": ep, "dp_attention": apart}
        for ep, apart in ((1, False), (tp, False), (tp, True))
    )
    return [{name: kind[name] for name in kind if kind[name] in space.choices.of(name)} for kind in kinds]
