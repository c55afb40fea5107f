"""Several files of one run become one set of metrics."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, quote
from .metrics import BY_UPDATE, FRAMEWORK_OF, MILES_STEP_TIME, PLAIN, SOURCES, STEP_TIMES, UPDATES_DONE
from .reading import MAX_STEP, Reading, Series, last_wins


def merge(readings: Sequence[Reading]) -> tuple[str, dict[str, Series]]:
    """The framework, and its metrics. Of two files that share a step, the one that starts later wins."""
    usable = [reading for reading in readings if reading.metrics]
    if not usable:
        problems = [reading.problem for reading in readings if reading.problem]
        raise InputError(problems[0] if problems else "There is no log to fit to. Give one or more files.")
    for pair in combinations(usable, 2):
        _check_same_run(*pair)
    framework = _choose_framework(usable)

    metrics = {}
    for name in {name for reading in usable for name in reading.metrics if FRAMEWORK_OF[name] == framework}:
        parts = [reading.metrics[name] for reading in usable if name in reading.metrics]
        parts.sort(key=lambda part: (part.steps[0], part.steps[-1]))
        metrics[name] = (
            parts[0] if len(parts) == 1 else last_wins(*map(np.concatenate, zip(*parts, strict=True)))
        )
    return framework, _number_by_step(metrics)


def _check_same_run(one: Reading, other: Reading) -> None:
    """A restart begins later. Files that begin together must agree, as a console log and its JSONL do."""
    shared = sorted(one.metrics.keys() & other.metrics.keys() - {UPDATES_DONE})
    differing = [name for name in shared if _begin_apart(one.metrics[name], other.metrics[name])]
    cause = None
    if len(differing) > len(shared) / 2:
        cause = f"they begin at the same step, with different values of {differing[0]}"
    elif not shared and one.run and other.run and one.run != other.run:
        cause = f"one is of {quote(one.run)} and the other of {quote(other.run)}"
    if cause:
        raise InputError(
            f"{one.name} and {other.name} look like two runs: {cause}. Fit one at a time. "
            "If one is the other's restart, give only the later one."
        )


def _begin_apart(one: Series, other: Series) -> bool:
    """Consoles round, so near values count as the same."""
    if one.steps[0] != other.steps[0]:
        return False
    _, here, there = np.intersect1d(one.steps, other.steps, assume_unique=True, return_indices=True)
    agree = np.isclose(one.values[here], other.values[there], rtol=2e-3, atol=6e-5, equal_nan=True)
    return bool(agree.mean() < 0.5)


def _choose_framework(readings: Sequence[Reading]) -> str:
    names = {name for reading in readings for name in reading.metrics}
    timed = sorted({FRAMEWORK_OF[name] for name in names & STEP_TIMES})
    if len(timed) > 1:
        files = " and ".join(reading.name for reading in readings if reading.metrics.keys() & STEP_TIMES)
        raise InputError(
            f"There are step times of more than one kind ({', '.join(timed)}) in {files}. Fit one run at a time."
        )
    counts = Counter(FRAMEWORK_OF[name] for name in names)
    return timed[0] if timed else max(SOURCES, key=lambda framework: (counts[framework], framework != PLAIN))


def _number_by_step(metrics: dict[str, Series]) -> dict[str, Series]:
    """Miles logs mismatch once per optimizer update. A step's value is the mean over its updates."""
    done, step_time = metrics.pop(UPDATES_DONE, None), metrics.get(MILES_STEP_TIME)
    if step_time is None:
        return metrics
    ends = step_time.steps
    if len(ends) > 1 and np.diff(ends).min() > 1:
        others = [series for name, series in metrics.items() if name != MILES_STEP_TIME]
        if not all(np.isin(series.steps, ends).any() for series in others):
            # The numbers count calls to the logger, and a step's time is the last of its calls.
            return {
                name: _average(np.searchsorted(ends, series.steps), series)
                for name, series in metrics.items()
            }
    for name in metrics.keys() & BY_UPDATE:
        updates = metrics[name]
        per_step = min(max(1, round(_updates_per_step(updates, step_time, done))), MAX_STEP)
        metrics[name] = _average(updates.steps // per_step, updates)
    return metrics


def _updates_per_step(updates: Series, step_time: Series, done: Series | None) -> float:
    if done is not None:
        return float(np.nanmedian(done.values / (done.steps + 1.0)))
    # Separate files show only where each ends, and the last step may lack its time.
    update_count, step_count = int(updates.steps[-1]) + 1, int(step_time.steps[-1]) + 1
    if update_count % step_count and update_count % (step_count + 1) == 0:
        step_count += 1
    return update_count / step_count


def _average(steps: NDArray[np.integer], series: Series) -> Series:
    known = ~np.isnan(series.values)
    distinct, group = np.unique(steps[known], return_inverse=True)
    return Series(distinct.astype(np.int32), np.bincount(group, series.values[known]) / np.bincount(group))
