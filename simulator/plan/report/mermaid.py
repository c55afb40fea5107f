"""A report's charts for Markdown, which GitHub and GitLab draw. No text of the user's enters their code."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...result.words import time_unit
from .content import Report, Setting

CURVE_POINTS = 41
# The range's end, the forecast, the range's start, and the deadline.
SHADES = ("#b3d9ef", "#56b4e9", "#0072b2", "#d55e00")
# Mermaid has no legend, so a caption names each curve's colour.
COLOURS = {
    "blue": "#0072b2",
    "orange": "#e69f00",
    "green": "#009e73",
    "pink": "#cc79a7",
    "grey": "#8a8f98",
    "red": "#d1242f",
}


class Chart(NamedTuple):
    caption: str
    code: str


def write_charts(report: Report) -> list[Chart]:
    if not (settings := report.that_start):
        return []
    unit, unit_s = time_unit(report.pick.offer.duration_s)
    legend = ", ".join(f"{each.letter} in {colour}" for colour, each in zip(COLOURS, settings, strict=False))
    reward = _curves(settings, "time_s", f"Wall time, {unit}", unit_s, "reward", "Reward")
    risk = _curves(settings, "step", "Step", 1, "collapse_risk", "Share collapsed")
    return [
        _durations(report, unit, unit_s),
        Chart(f"Reward of the median run, level once it has ended: {legend}.", reward),
        Chart("Share of runs that have collapsed, in the same colours.", risk),
    ]


def _durations(report: Report, unit: str, unit_s: float) -> Chart:
    """Each bar is drawn over the last."""
    settings, due_s = report.that_start, report.deadline_shown_s
    lows_s, highs_s = np.array([each.figures["ranges"]["duration_s"] for each in settings]).T
    bars_s = highs_s, np.array([each.offer.duration_s for each in settings]), lows_s
    lines = [
        f"x-axis [{', '.join(each.letter for each in settings)}]",
        f'y-axis "Whole run, {unit}" 0 --> {1.05 * max(*highs_s, due_s or 0) / unit_s:.2f}',
        *(f"bar {_numbers(each / unit_s)}" for each in bars_s),
    ]
    caption = "The whole run. Its 80% range has the two paler shades, which meet at the forecast."
    if due_s and len(settings) > 1:  # A line needs two points.
        lines.append(f"line {_numbers([due_s / unit_s] * len(settings))}")
        caption += " The line is the deadline."
    return Chart(caption, _code("xychart-beta horizontal", lines, SHADES, 100 + 40 * len(settings)))


def _curves(settings: list[Setting], x: str, x_title: str, x_unit: float, y: str, y_title: str) -> str:
    """Mermaid spreads each curve's values over the whole axis, so all are read at the same points."""
    series = [each.result["series"] for each in settings]
    across = np.linspace(0, max(each[x][-1] for each in series), CURVE_POINTS)
    curves = [np.interp(across, each[x], each[y]) for each in series]
    lines = [
        f'x-axis "{x_title}" 0 --> {across[-1] / x_unit:.2f}',
        f'y-axis "{y_title}" 0 --> {np.ceil(10 * np.max(curves) + 0.01) / 10:.1f}',
        *(f"line {_numbers(curve)}" for curve in curves),
    ]
    return _code("xychart-beta", lines, COLOURS.values(), 260)


def _code(kind: str, lines: Sequence[str], colours: Iterable[str], height: int) -> str:
    palette = f'  themeVariables: {{xyChart: {{plotColorPalette: "{",".join(colours)}"}}}}'
    return "\n".join(["---", "config:", f"  xyChart: {{height: {height}}}", palette, "---", kind, *lines])


def _numbers(values: Iterable[float]) -> str:
    return f"[{', '.join(f'{value:.3f}' for value in values)}]"
