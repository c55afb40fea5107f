"""The geometry of a report's charts, which the template draws as SVG. Positions are in percent of the plot."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...result.comparison import Gain
from ...result.words import spell_change, time_unit
from ..words import plan_fields
from .content import Report, Setting

MOST_TICKS = 6
CURVE_POINTS = 60
LABEL_GAP = 8  # The least distance between two curves' labels.


class Scale(NamedTuple):
    low: float
    high: float
    step: float

    @classmethod
    def covering(cls, values: Sequence[float]) -> "Scale":
        """With ticks at round numbers."""
        low, high = min(values), max(values)
        span = high - low or 0.1
        power = 10 ** math.floor(math.log10(span / MOST_TICKS))
        step = next(
            power * each for each in (1, 2, 5, 10) if power * each * (MOST_TICKS - 1) >= span or each == 10
        )
        return cls(math.floor(low / step) * step, math.ceil((low + span) / step - 1e-9) * step, step)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1)

    def ticks(self, spell: Callable[[float], str]) -> list[tuple[float, str]]:
        values = np.arange(self.low, self.high + self.step / 2, self.step).round(9).tolist()
        return [(self.at(value), spell(value)) for value in values]


class Bar(NamedTuple):
    label: str
    words: str
    low: float
    middle: float
    high: float
    is_pick: bool


class RangeChart(NamedTuple):
    title: str
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    mark: tuple[float, str] | None  # A line across the bars, and its meaning.


class Curve(NamedTuple):
    label: str
    points: str
    end: tuple[float, float]  # Where its label goes.
    is_pick: bool


class CurveChart(NamedTuple):
    title: str
    curves: list[Curve]
    band: str  # The pick's 80% range, as a polygon.
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class Charts(NamedTuple):
    duration: RangeChart | None
    gain: RangeChart | None
    curves: list[CurveChart]


def draw_charts(report: Report) -> Charts:
    if not (settings := report.that_start):
        return Charts(None, None, [])
    unit, unit_s = time_unit(report.pick.offer.duration_s)
    curves = [
        _curves(
            "Reward of the median run",
            settings,
            report.pick,
            "reward",
            "time_s",
            f"Wall time, {unit}",
            unit_s,
        ),
        _curves(
            "Share of runs that have collapsed", settings, report.pick, "collapse_risk", "step", "Step", 1
        ),
    ]
    return Charts(_durations(report, unit, unit_s), _gains(report), curves)


def _durations(report: Report, unit: str, unit_s: float) -> RangeChart:
    settings, due = report.that_start, (report.deadline_shown_s or 0) / unit_s
    ranges_s = [each.figures["ranges"]["duration_s"] for each in settings]
    scale = Scale.covering([0, max(map(max, ranges_s)) / unit_s, due])
    words = plan_fields(report.pick.offer.duration_s)["duration_s"].spell
    bars = []
    for each, (low_s, high_s) in zip(settings, ranges_s, strict=True):
        low, middle, high = (scale.at(time_s / unit_s) for time_s in (low_s, each.offer.duration_s, high_s))
        bars.append(Bar(each.label, words(each.offer.duration_s), low, middle, high, each is report.pick))
    ticks = scale.ticks(lambda value: f"{value:,.10g} {unit}" if value else "0")
    return RangeChart(
        "The whole run, with its 80% range", bars, ticks, (scale.at(due), "deadline") if due else None
    )


def _gains(report: Report) -> RangeChart | None:
    if not (split := report.gain):
        return None
    parts = {
        "From asynchrony": split["asynchrony"],
        "From precision": split["precision"],
        "In all": split["total"],
    }
    gains: dict[str, Gain] = {label: gain for label, gain in parts.items() if gain}
    scale = Scale.covering(
        [0, *(end - 1 for gain in gains.values() for end in (gain["ratio"], *gain["ratio_range"]))]
    )
    bars = []
    for label, gain in gains.items():
        low, high = (scale.at(end - 1) for end in gain["ratio_range"])
        bars.append(Bar(label, gain["words"], low, scale.at(gain["ratio"] - 1), high, label == "In all"))
    ticks = scale.ticks(lambda change: "" if change < -1 else spell_change(1 + change) if change else "0")
    title = f"Throughput of {report.pick.letter} over the best synchronous BF16 setup, with 80% ranges"
    return RangeChart(title, bars, ticks, (scale.at(0), ""))


def _curves(
    title: str, settings: list[Setting], pick: Setting, y: str, x: str, x_title: str, x_unit: float
) -> CurveChart:
    def thinned(setting: Setting, name: str) -> list[float]:
        values = setting.result["series"][name]
        return [values[at] for at in np.unique(np.linspace(0, len(values) - 1, CURVE_POINTS).astype(int))]

    edges = [edge for edge in (f"{y}_low", f"{y}_high") if edge in pick.result["series"]]
    heights = [max(thinned(each, y)) for each in settings] + [max(thinned(pick, edge)) for edge in edges]
    across = Scale.covering([0, *(thinned(each, x)[-1] / x_unit for each in settings)])
    up = Scale.covering([0, 0.1, *heights])

    def points(setting: Setting, name: str) -> list[str]:
        pairs = zip(thinned(setting, x), thinned(setting, name), strict=True)
        return [f"{across.at(one / x_unit):g},{100 - up.at(other):.1f}" for one, other in pairs]

    curves: list[Curve] = []
    # Labels that would collide move toward the middle of the plot.
    away = 1 if up.at(np.mean([thinned(each, y)[-1] for each in settings]).item()) > 50 else -1
    for each in sorted(settings, key=lambda each: -away * thinned(each, y)[-1]):
        right, top = across.at(thinned(each, x)[-1] / x_unit), 100 - up.at(thinned(each, y)[-1])
        taken = [
            curve.end[1] + away * LABEL_GAP for curve in curves if abs(curve.end[0] - right) < LABEL_GAP / 2
        ]
        top = (max if away > 0 else min)([top, *taken])
        curves.append(Curve(each.letter, " ".join(points(each, y)), (right, round(top, 1)), each is pick))
    band = [*points(pick, edges[0]), *points(pick, edges[1])[::-1]] if edges else []
    y_ticks = up.ticks("{:g}".format if edges else "{:.0%}".format)
    return CurveChart(title, curves, " ".join(band), x_title, across.ticks("{:,.10g}".format), y_ticks)
