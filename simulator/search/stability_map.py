"""Throughput and stability over a grid of two knobs."""

from collections.abc import Generator, Sequence
from typing import Any, TypedDict

from ..catalogue.formats import FORMATS
from ..config import KNOBS, Config
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError, closest, quote, spell
from ..parsing.knobs import Knob
from ..profile import Profile, shipped_profile
from ..result.comparison import compare
from ..result.prediction import Prediction, predict
from ..result.verdict import ADDED_RISK_LIMIT
from ..throughput.layout import plan_layout
from .parallel import in_parallel
from .trials import is_in_full, try_predict

# A cell with no more rollout turns than these is run in full, and a larger one for a window of about as many.
CELL_TURNS = 110_000
FIGURES = ("tokens_per_s", "step_time_s", "stability_margin", "collapse_risk", "added_risk", "final_reward")
PRECISION = "precision"
DEFAULT_AXES = ("off_policy", PRECISION)
MOST_TICKS = 12
AXES = (PRECISION, *(name for name, knob in KNOBS.items() if not knob.build))


class Tick(TypedDict):
    label: str
    knobs: Changes


class Axis(TypedDict):
    name: str
    label: str
    ticks: list[Tick]


def stream_map(
    config: Config, profile: Profile | None = None, x: str = DEFAULT_AXES[0], y: str = DEFAULT_AXES[1]
) -> Generator[dict[str, Any], None, None]:
    """First the axes, then each cell, row by row. It works only while it is read."""
    profile = profile or shipped_profile()
    config = config.with_local_gpu(profile)
    across, up = make_axis(x, config), make_axis(y, config)
    if shared := across["ticks"][0]["knobs"].keys() & up["ticks"][0]["knobs"].keys():
        raise InputError(f"Both axes would set {min(shared)}. Choose another knob for one of them.")
    configs = {
        (column, row): config.replace(**left["knobs"], **right["knobs"])
        for row, right in enumerate(up["ticks"])
        for column, left in enumerate(across["ticks"])
    }
    notes = [note for axis in (across, up) if (note := _why_flat(axis, list(configs.values())))]
    yield {"x": across, "y": up, "notes": notes}
    baseline = try_predict(config, profile)
    cells = in_parallel(lambda each: _cell(each, baseline, profile), configs.values())
    for (column, row), cell in zip(configs, cells, strict=True):
        yield {"column": column, "row": row, **cell}


def _why_flat(axis: Axis, configs: list[Config]) -> str | None:
    entries = [inactive_knobs(config).get(axis["name"]) for config in configs]
    return (
        f"{axis['label']} has no effect here. {entries[0]['reason']}" if entries[0] and all(entries) else None
    )


def _cell(config: Config, baseline: Prediction | None, profile: Profile) -> dict[str, Any]:
    try:
        prediction = predict(config, profile, budget_turns=CELL_TURNS)
    except InputError as error:
        return {"refusal": str(error)}
    return {name: prediction.summary[name] for name in FIGURES} | {
        "at_risk": prediction.summary["added_risk"] > ADDED_RISK_LIMIT,
        "difference": baseline and compare(prediction, baseline, profile),
        "in_full": is_in_full(prediction),
        "trainer_fits": prediction.layout.trainer.fits,
    }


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
        return config.model_dump() | plan_layout(config).knobs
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
        values = list(knob.choices)
        kept = _around(values.index(current[name]) if current[name] in values else 0, values)
        return [{"label": knob.choices[value], "knobs": {name: value}} for value in kept]
    if not knob.bounds:
        return [{"label": "Off", "knobs": {name: False}}, {"label": "On", "knobs": {name: True}}]
    stops = _stops(name, knob, current)
    spaced = stops[:: max(1, round(len(stops) / MOST_TICKS))]
    numbers = sorted({*spaced, current[name]} - {None})
    kept = _around(0 if current[name] is None else numbers.index(current[name]), numbers)
    return [{"label": _label(number), "knobs": {name: number}} for number in kept]


def _stops(name: str, knob: Knob, current: dict[str, Any]) -> Sequence[float]:
    if name == "sampler_gpus":
        stride = max(1, current["gpus"] // 16)
        return range(stride, current["gpus"], stride)
    most = {"sampler_tp": "gpus", "mean_response_tokens": "horizon", "minibatches": "batch_size"}.get(name)
    return [stop for stop in knob.stops or range(MOST_TICKS) if most is None or stop <= current[most]]


def _around(middle: int, values: list[Any]) -> list[Any]:
    """A dozen near the user's own."""
    first = max(0, min(middle - MOST_TICKS // 2, len(values) - MOST_TICKS))
    return values[first : first + MOST_TICKS]


def _label(number: float) -> str:
    return f"{number:,.10g}" if number >= 1000 else spell(number).replace("e-0", "e-")
