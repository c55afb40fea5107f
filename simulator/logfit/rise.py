"""Whether logged mismatch has left its level. Before a collapse it lies flat, and then grows exponentially."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..logs.dialect import Values
from ..logs.logged_run import Run
from .targets import spread

LEAST_STEPS = 8
LEAST_GROWTH = 2.5  # Of KL. A healthy run's also wanders as its responses change.
LEAST_SIGMAS = 3.5
LEAST_NOISE = 0.02
PLAIN_GROWTH = 10  # Past this, a climb is alarming even at an even pace.
MAX_POINTS = 120
# By how much, in squared standard deviations, a milder shape must fit better. In doubt it is safer to warn.
CLEARLY_BETTER = 8

# Log-level above the base, by progress from 0 to 1 and final height.
Shape = Callable[[Values, float], Values]


class Rise(NamedTuple):
    field: str
    start: int  # An index into the run's steps: the last at the old level.
    growth: float  # Of the field itself.
    doubling_steps: float | None  # None for a jump, or a climb at an even pace.


class Match(NamedTuple):
    loss: float
    start_step: float
    height: float


def find_rise(run: Run, settled: slice) -> Rise | None:
    field, power = ("kl", 1) if "kl" in run.series else ("logprob_gap", 2)  # KL goes as the gap's square.
    if field not in run.series:
        return None
    values, steps = run.series[field][settled], run.steps[settled].astype(float)
    values, steps = values[~np.isnan(values)], steps[~np.isnan(values)]
    if len(values) < LEAST_STEPS or not (values > 0).any():
        return None
    first = slice(max(4, len(values) // 5))
    # Rounding gives zeros, and a signed estimate negative values. Neither says more than "low".
    least = max(values[values > 0].min(), np.abs(values[first]).mean() * (values[first].min() <= 0))
    levels = power * np.log(np.maximum(values, least))
    levels = (levels - np.median(levels[first])).clip(-30, 30)

    noise = max(spread(np.diff(levels)) / math.sqrt(2), LEAST_NOISE)
    smooth = _running_median(levels, 3 if len(levels) < 40 else 5)
    if smooth[-1] < max(math.log(LEAST_GROWTH), LEAST_SIGMAS * max(noise, spread(levels[first]))):
        return None

    climb = slice(int(np.argmax(smooth >= 0.9 * smooth.max())) + 4)  # After a collapse, the level stays up.
    start_step, doubling_steps = _describe_climb(steps[climb], levels[climb], noise)
    start = int(np.searchsorted(run.steps, start_step, side="right")) - 1
    return Rise(field, start, math.exp(smooth[-1] / power), doubling_steps and power * doubling_steps)


def _running_median(values: Values, width: int) -> Values:
    """Centred. Each end repeats the nearest whole window, so that no last spike can pass for a trend."""
    medians: Values = np.pad(np.median(sliding_window_view(values, width), axis=1), width // 2, mode="edge")
    return medians


def _describe_climb(steps: Values, levels: Values, noise: float) -> tuple[float, float | None]:
    """The step at which it starts and, if it is exponential, the steps in which it doubles."""
    if len(steps) > MAX_POINTS:
        noise *= 1.25 * math.sqrt(MAX_POINTS / len(steps))
        steps, levels = (
            np.array([np.median(part) for part in np.array_split(each, MAX_POINTS)])
            for each in (steps, levels)
        )
    exponential = _match(steps, levels, noise, lambda progress, height: height * progress)
    jump = _match(steps, levels, noise, lambda progress, height: np.where(progress > 0, height, 0.0))
    even = _match(steps, levels, noise, lambda progress, height: np.log1p(math.expm1(height) * progress))
    milder = jump if exponential.height > math.log(PLAIN_GROWTH) else min(jump, even)
    if milder.loss < exponential.loss - CLEARLY_BETTER:
        return milder.start_step, None
    return exponential.start_step, (steps[-1] - exponential.start_step) * math.log(2) / exponential.height


def _match(steps: Values, levels: Values, noise: float, shape: Shape) -> Match:
    """The start and the height with which a shape fits best. Far points count linearly, so spikes don't rule."""
    starts = steps[:-1, None]
    progress = np.maximum(steps - starts, 0) / (steps[-1] - starts)
    rough_height = max(float(np.median(levels[-3:]) - np.quantile(levels, 0.05)), math.log(LEAST_GROWTH))
    matches = []
    for height in (rough_height * np.geomspace(0.6, 1.6, 25)).tolist():
        misses = levels - shape(progress, height)
        sigmas = np.abs(misses - np.median(misses, axis=1, keepdims=True)) / noise
        losses = (sigmas * np.minimum(sigmas, 3)).sum(axis=1)
        matches.append(Match(float(losses.min()), float(starts[losses.argmin(), 0]), height))
    return min(matches)
