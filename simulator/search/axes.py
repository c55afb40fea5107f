"""A map's axes: the values of one knob, or the formats of both sides together."""

from collections.abc import Sequence
from typing import Any, TypedDict

from ..catalogue.formats import FORMATS
from ..config import KNOBS, Config
from ..errors import Changes, InputError, closest, quote, spell
from ..parsing.knobs import Knob
from ..throughput.layout import plan_layout

PRECISION = "precision"
MOST_TICKS = 12
AXES = (PRECISION, *(name for name, knob in KNOBS.items() if not knob.build))


class Tick(TypedDict):
    label: str
    knobs: Changes


class Axis(TypedDict):
    name: str
    label: str
    ticks: list[Tick]


def make_axis(name: object, config: Config) -> Axis:
    if not isinstance(name, str) or name not in AXES:
        guess = closest(name, AXES) if isinstance(name, str) else None
        way_out = f"Did you mean {guess}?" if guess else f"Choose from {', '.join(AXES)}."
        raise InputError(f"A map has no axis {quote(name)}. {way_out}")
    if name == PRECISION:
        label, ticks = "Precision", _precisions(config)
    else:
        knob = KNOBS[name]
        label = knob.label + (f", {knob.unit}" if knob.unit else "")
        ticks = _ticks(name, knob, _current_values(config))
    return {"name": name, "label": label, "ticks": ticks}


def _current_values(config: Config) -> dict[str, Any]:
    try:
        return config.model_dump() | {"sampler_tp": plan_layout(config).tp}
    except InputError:
        return config.model_dump()


def _precisions(config: Config) -> list[Tick]:
    """From the most bits to the fewest. The user's own pair gets a place too, if its sides differ."""
    pairs = {(name, name) for name in FORMATS} | {(config.rollout_format, config.train_format)}
    order = sorted(FORMATS, key=lambda name: (-FORMATS[name].weight_bits, -FORMATS[name].activation_bits))

    def tick(sampler: str, trainer: str) -> Tick:
        formats = [FORMATS[name] for name in dict.fromkeys((sampler, trainer))]
        emulated = any(format_.native_tflops(config.gpu_figures) is None for format_ in formats)
        label = " / ".join(format_.label for format_ in formats) + ("*" if emulated else "")
        return {"label": label, "knobs": {"rollout_format": sampler, "train_format": trainer}}

    return [tick(*pair) for pair in sorted(pairs, key=lambda pair: [order.index(name) for name in pair])]


def _ticks(name: str, knob: Knob, current: dict[str, Any]) -> list[Tick]:
    if knob.choices:
        return [{"label": label, "knobs": {name: value}} for value, label in knob.choices.items()]
    if isinstance(current[name], bool):
        return [{"label": "Off", "knobs": {name: False}}, {"label": "On", "knobs": {name: True}}]
    numbers = _around(current[name], _stops(name, knob, current))
    return [{"label": _label(number), "knobs": {name: number}} for number in numbers]


def _stops(name: str, knob: Knob, current: dict[str, Any]) -> Sequence[float]:
    if name == "sampler_gpus":
        stride = max(1, current["gpus"] // 16)
        return range(stride, current["gpus"], stride)
    most = {"sampler_tp": "gpus", "mean_response_tokens": "horizon", "minibatches": "batch_size"}.get(name)
    return [stop for stop in knob.stops or range(MOST_TICKS) if most is None or stop <= current[most]]


def _around(current: float | None, stops: Sequence[float]) -> list[float]:
    """A dozen stops near the user's value, which is one of them."""
    spaced = stops[:: max(1, round(len(stops) / MOST_TICKS))]
    numbers = sorted({*spaced, *([] if current is None else [current])})
    middle = 0 if current is None else numbers.index(current)
    first = max(0, min(middle - MOST_TICKS // 2, len(numbers) - MOST_TICKS))
    return numbers[first : first + MOST_TICKS]


def _label(number: float) -> str:
    return f"{number:,.10g}" if number >= 1000 else spell(number).replace("e-0", "e-")
