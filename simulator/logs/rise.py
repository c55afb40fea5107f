"""Whether logged mismatch has left its level. Before a collapse it lies flat, and then grows exponentially."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .run import Run, Values
from .targets import spread

LEAST_STEPS = 8
LEAST_GROWTH = 2.5  # Of KL. Healthy runs wander by up to a factor of 2 as their responses change.
LEAST_SIGMAS = 3.5
PLAIN_GROWTH = 10  # Past this, a steady climb is alarming whether or not it is seen to accelerate.


class Rise(NamedTuple):
    field: str
    start: int  # An index into the run's steps: the last at the old level.
    growth: float  # Of the field itself.
    doubling_steps: float | None  # None for a jump, or a climb at an even pace.


def find_rise(run: Run, settled: slice) -> Rise | None:
    field = "kl" if "kl" in run.series else "logprob_gap"
    if field not in run.series:
        return None
    places = np.arange(len(run.steps))[settled]
    places = places[~np.isnan(run.series[field][places])]
    values = run.series[field][places]
    if len(values) < LEAST_STEPS or not (values > 0).any():
        return None
    # Rounding gives zeros, and a signed estimate negative values. Neither says more than "low".
    first = values[: max(4, len(values) // 5)]
    least = (
        values[values > 0].min() if first.min() > 0 else max(np.abs(first).mean(), values[values > 0].min())
    )
    power = 1 if field == "kl" else 2  # KL goes as the gap's square.
    levels = power * np.log(np.maximum(values, least))

    base = float(np.median(levels[: len(first)]))
    noise = max(spread(levels[: len(first)]), spread(np.diff(levels)) / math.sqrt(2))
    smooth = _running_median(levels, 3 if len(levels) < 40 else 5)
    if smooth[-1] - base < max(math.log(LEAST_GROWTH), LEAST_SIGMAS * noise):
        return None

    height = smooth.max() - base
    top = int(np.argmax(smooth >= base + 0.9 * height))  # After a collapse, the level stays up there.
    at_base = np.flatnonzero(smooth[:top] <= base + min(max(noise, 0.05), 0.15 * height))
    start = int(at_base[-1]) if at_base.size else 0
    climb = slice(start, top + 2)
    doubling_steps = _doubling_steps(run.steps[places[climb]].astype(float), levels[climb], height, noise)
    growth = math.exp(min((smooth[-1] - base) / power, 100))
    return Rise(field, int(places[start]), growth, doubling_steps and power * doubling_steps)


def _running_median(values: Values, width: int) -> Values:
    """Centred. At each end it repeats the nearest whole window, so that no last spike can pass for a trend."""
    medians: Values = np.pad(np.median(sliding_window_view(values, width), axis=1), width // 2, mode="edge")
    return medians


def _doubling_steps(steps: Values, levels: Values, height: float, noise: float) -> float | None:
    if len(steps) < 5:
        return None
    early, middle, late = (float(np.median(third)) for third in np.array_split(levels, 3))
    is_gradual = min(middle - early, late - middle) > 0.1 * height
    # On a logarithmic scale an even climb flattens. Where noise leaves that in doubt, it is safer to warn.
    flattening_error = 1.25 * noise * math.sqrt(18 / len(steps))
    flattens = (middle - early) - (late - middle) > max(2.5 * flattening_error, 0.06 * height)
    if not is_gradual or (flattens and height < math.log(PLAIN_GROWTH)):
        return None
    latter = slice(len(steps) // 3, None)  # At first the old level masks the growing part.
    slope = np.polyfit(steps[latter] - steps[0], levels[latter], 1)[0]
    return math.log(2) / float(slope) if slope > 0 else None
