"""What one file holds: its metrics under the names that they were logged by, and what was skipped."""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import TooLargeError
from .metrics import UPDATES_DONE, Vocabulary
from .separation import check_one_run

MAX_STEP = 2**31 - 1
LARGEST_VALUE = 1e15  # Anything larger is a fault, and sums of such could overflow.
MAX_VALUES = 3 * 2**23  # At 12 bytes each. A million steps of any framework fit.
FIRST_COMPACTION_VALUES = 2**20
LINES_NAMED = 10
MAX_UNKNOWN_TIMERS = 100

CUT_OFF = "cut off"
NO_NUMBER = "no number where one belongs"
NO_STEP = "no step number"


class Series(NamedTuple):
    """Steps rise and don't repeat. A value is NaN where the log had no number."""

    steps: NDArray[np.int32]
    values: NDArray[np.float64]


@dataclass
class Skipped:
    reason: str
    count: int = 0
    lines: list[int] = field(default_factory=list)  # The first few.


@dataclass
class Reading:
    name: str
    kind: str = ""
    run: str | None = None  # The run's name, where the file gives one.
    metrics: dict[str, Series] = field(default_factory=dict)
    signs: set[str] = field(default_factory=set)
    unknown_timers: dict[str, tuple[float, int]] = field(default_factory=dict)  # Seconds in all, and entries.
    total_steps: int | None = None  # That the run is to take.
    printed_knobs: dict[str, Any] = field(default_factory=dict)
    lines: int = 0
    lines_used: int = 0
    repeated_steps: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # Why there are no metrics.


def last_wins(steps: NDArray[np.int32], values: NDArray[np.float64]) -> Series:
    if (steps[1:] > steps[:-1]).all():
        return Series(steps, values)
    distinct, from_end = np.unique(steps[::-1], return_index=True)
    return Series(distinct, values[::-1][from_end])


class Collector:
    """Gathers a reading as a reader goes through the file.

    With `latest_attempt`, a restart forgets the steps past its checkpoint, as the job did.
    """

    def __init__(self, name: str, names: Vocabulary, latest_attempt: bool = False) -> None:
        self.reading, self.names, self.latest_attempt = Reading(name), names, latest_attempt
        self.columns: dict[str, tuple[array[int], array[float]]] = defaultdict(
            lambda: (array("i"), array("d"))
        )
        self.count, self.compact_at = 0, FIRST_COMPACTION_VALUES
        self.last_line = self.updates_done = 0
        self.head = ""  # Of a console.
        self.may_be_sorted = False  # As a table may, by any column.
        self.out_of_order: set[str] = set()

    def add(self, kind: str, line: int, step: int, values: Mapping[str, float]) -> None:
        reading = self.reading
        if not 0 <= step <= MAX_STEP:
            self.skip(line, NO_STEP)
            return
        before = self.count
        for name, value in values.items():
            if name in self.names.signs:
                reading.signs.add(name)
                continue
            if name not in self.names.metrics:
                self._count_unknown(name, value)
                continue
            self._append(name, step, value)
            if name in self.names.by_update:
                self.updates_done = step + 1
        if self.updates_done and not self.names.step_times.isdisjoint(values):
            self._append(UPDATES_DONE, step, self.updates_done)
        if self.count > before:
            reading.kind = kind
            reading.lines_used += line != self.last_line
            self.last_line = line
        if self.count > self.compact_at:
            self._compact()

    def skip(self, line: int, reason: str) -> None:
        skipped = self.reading.skipped
        entry = next((entry for entry in skipped if entry.reason == reason), None)
        if entry is None:
            skipped.append(entry := Skipped(reason))
        if line not in entry.lines:
            entry.count += 1
            if len(entry.lines) < LINES_NAMED:
                entry.lines.append(line)

    def finish(self) -> Reading:
        """Raises InputError if the lines are of several runs."""
        metrics = self.reading.metrics
        step_times = [name for name in self.columns if name in self.names.step_times]
        for name in step_times or list(self.columns)[:1]:
            numbers, logged = self.columns[name]
            check_one_run(self.reading.name, name, np.frombuffer(numbers, np.int32), np.frombuffer(logged))
        for name in self.columns:
            steps, values = self._resolve(name)
            if not np.isnan(values).all():
                # Most metrics have the same steps, and one copy of them saves a third of the memory.
                same = (other for other, _ in metrics.values() if np.array_equal(other, steps))
                metrics[name] = Series(next(same, steps), values)
        self.columns.clear()
        return self.reading

    def _count_unknown(self, timer: str, time_s: float) -> None:
        timers = self.reading.unknown_timers
        if 0 <= time_s < LARGEST_VALUE and (timer in timers or len(timers) < MAX_UNKNOWN_TIMERS):
            total_s, count = timers.get(timer, (0.0, 0))
            timers[timer] = total_s + time_s, count + 1

    def _append(self, name: str, step: int, value: float) -> None:
        steps, values = self.columns[name]
        if self.latest_attempt and steps and steps[-1] >= step and self._is_restart(name, step):
            checkpoint = bisect_left(steps, step)
            del steps[checkpoint:], values[checkpoint:]
        steps.append(step)
        values.append(value if abs(value) < LARGEST_VALUE else math.nan)
        self.count += 1

    def _is_restart(self, name: str, step: int) -> bool:
        """Of a step that is no later than the last. Rows that were only sorted go back to none that they had."""
        if not self.may_be_sorted:
            return True
        steps, _ = self.columns[name]
        if step == steps[-1] or name in self.out_of_order:
            return False
        if steps[bisect_left(steps, step)] != step:
            self.out_of_order.add(name)
        return name not in self.out_of_order

    def _resolve(self, name: str) -> Series:
        steps, values = self.columns[name]
        series = last_wins(np.frombuffer(steps, np.int32), np.frombuffer(values))
        if name == next((name for name in self.columns if name in self.names.step_times), None):
            self.reading.repeated_steps += len(steps) - len(series.steps)
        return series

    def _compact(self) -> None:
        """Forget what later lines have replaced, so that memory follows the steps and not the file's size."""
        for name, (steps, _) in self.columns.items():
            if name in self.names.step_times:  # Their order tells a restart from a second run.
                continue
            series = self._resolve(name)
            if len(series.steps) < len(steps):
                self.columns[name] = array("i", series.steps.tobytes()), array("d", series.values.tobytes())
        self.count = sum(len(steps) for steps, _ in self.columns.values())
        if self.count > MAX_VALUES:
            raise TooLargeError(
                f"{self.reading.name} holds over {MAX_VALUES:,} values, far more than a run logs. "
                "Give a part of it."
            )
        self.compact_at = self.count + min(max(self.count, FIRST_COMPACTION_VALUES), MAX_VALUES // 4)
