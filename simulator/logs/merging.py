"""Several files of one run become one set of metrics."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..errors import InputError, quote
from .dialect import PLAIN, Dialects
from .metrics import UPDATES_DONE
from .reading import Reading, Series, last_wins


def merge(dialects: Dialects, readings: Sequence[Reading]) -> tuple[str, dict[str, Series]]:
    """The framework, and its metrics. Of two files that share a step, the one that starts later wins."""
    usable = [reading for reading in readings if reading.metrics]
    if not usable:
        problems = [reading.problem for reading in readings if reading.problem]
        raise InputError(problems[0] if problems else "There is no log to fit to. Give one or more files.")
    for pair in combinations(usable, 2):
        _check_same_run(*pair)
    framework = _choose_framework(dialects, usable)

    metrics = {}
    for name in {name for reading in usable for name in reading.metrics}:
        if dialects.names.framework_of[name] not in (framework, None):
            continue
        parts = [reading.metrics[name] for reading in usable if name in reading.metrics]
        parts.sort(key=lambda part: (part.steps[0], part.steps[-1]))
        metrics[name] = (
            parts[0] if len(parts) == 1 else last_wins(*map(np.concatenate, zip(*parts, strict=True)))
        )
    return framework, metrics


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


def _choose_framework(dialects: Dialects, readings: Sequence[Reading]) -> str:
    names, logged = dialects.names, {name for reading in readings for name in reading.metrics}
    timed = sorted({str(names.framework_of[name]) for name in logged & names.step_times})
    if len(timed) > 1:
        files = " and ".join(
            reading.name for reading in readings if reading.metrics.keys() & names.step_times
        )
        raise InputError(
            f"There are step times of more than one kind ({', '.join(timed)}) in {files}. Fit one run at a time."
        )
    counts = Counter(names.framework_of[name] for name in logged)
    return timed[0] if timed else max(dialects.by_framework, key=lambda name: (counts[name], name != PLAIN))
