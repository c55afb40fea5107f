"""A logged run under the summary's names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, quote
from .dialect import PAUSES, Dialect, Dialects, Values
from .json_lines import JsonLines
from .metrics import UPDATES_DONE
from .reading import Reading, Series, last_wins

MAX_STEPS_KEPT = 20_000  # The latest. Medians are over all.
MIN_COVERAGE = 0.8  # With fewer of its steps, a log is called a sample.
TRAINER_TIMES = ("step_time_s", "generation_s", "waiting_s", "train_s", "reward_s")
OVERFLOWED_ENTRIES = 3  # In a row. Mixed precision skips a step or two in any run.


@dataclass(frozen=True)
class Run:
    framework: str
    dialect: type[Dialect]
    step_count: int
    medians: dict[str, float]
    steps: NDArray[np.int32]
    series: dict[str, Values]  # One value for each of `steps`, NaN where there is none.
    found: dict[str, str]  # The logged metrics that each field came from.
    ignored: dict[str, str]  # Look-alikes, and why each is not what it seems.
    notes: list[str]
    files: list[dict[str, Any]]
    unknown_timers: dict[str, float]  # Their mean seconds for each step.
    passes: dict[str, bool]  # By knob, those that the timers show to be on or off.
    overflowed: list[str]  # The fields that were numbers, and end as NaN.
    total_steps: int | None
    is_asynchronous: bool  # Shown to be. A log may show neither this nor the opposite.
    is_synchronous: bool
    counts_syncs: bool  # One logged step is all the trainer steps between two weight syncs.
    printed_knobs: dict[str, Any]  # From the settings that the log prints.
    stride: int = 1  # Trainer steps in a logged one.

    @property
    def trainer_steps(self) -> NDArray[np.int64]:
        return self.steps.astype(np.int64) * self.stride

    @property
    def is_summed(self) -> bool:
        """The log has no timer of a whole step."""
        return " + " in self.found.get("step_time_s", "")

    def until(self, step: int) -> "Run":
        count = int(np.searchsorted(self.trainer_steps, step, side="right"))
        series = {
            field: values[:count]
            for field, values in self.series.items()
            if not np.isnan(values[:count]).all()
        }
        medians = {field: float(np.nanmedian(values)) for field, values in series.items()}
        return replace(self, steps=self.steps[:count], series=series, medians=medians)

    def per_trainer_step(self, sync_interval: int) -> "Run":
        if not self.counts_syncs:
            return self
        scale = {field: sync_interval if field in TRAINER_TIMES else 1 for field in self.series}
        note = (
            "This mode logs once per weight sync, and sums its timers over the steps between two. "
            f"They were divided by sync_interval, which is {sync_interval}."
        )
        return replace(
            self,
            medians={field: value / scale[field] for field, value in self.medians.items()},
            series={field: values / scale[field] for field, values in self.series.items()},
            notes=[*self.notes, note],
            stride=sync_interval,
        )


def observe(dialects: Dialects, readings: Sequence[Reading]) -> Run:
    """Raises InputError if the files hold nothing of use, or more than one run."""
    dialect, metrics = merge(dialects, readings)
    overflowed = [field for field in ("gradient_norm", "kl") if _ends_as_nan(dialect, field, metrics)]
    signs = {sign for reading in readings for sign in reading.signs}
    kinds = {reading.kind for reading in readings if reading.metrics}
    whole = {JsonLines.kind, *(console.kind for console in dialects.consoles if console.has_whole_steps)}
    meaning = dialect(metrics, signs, has_whole_steps=kinds <= whole)
    steps = meaning.steps()
    medians, series, found = {}, {}, {}
    for field in [field for field in dialect.names.sources if field in meaning.sources]:
        values = meaning.values(field, steps)
        if (known := values[~np.isnan(values)]).size:
            medians[field] = float(np.median(known, overwrite_input=True))
            series[field], found[field] = values[-MAX_STEPS_KEPT:].copy(), meaning.describe(field)
    if not medians:
        files = ", ".join(reading.name for reading in readings)
        cause = " ".join(meaning.notes) or "Times must be above zero."
        raise InputError(f"No step in {files} has a value that can be used. {cause} Export more metrics.")

    notes = meaning.notes + [
        f"{meaning.describe(field)} has no value at any step that has a step time."
        for field in meaning.sources
        if field not in medians and field not in PAUSES
    ]
    if len(steps) < MIN_COVERAGE * (span := int(steps[-1]) - int(steps[0]) + 1):
        notes.append(
            f"The log has {len(steps):,} of the {span:,} steps that it spans, and the medians are of those. "
            "If it is from Weights & Biases, which samples its charts, run.scan_history() gives every row."
        )
    if len(steps) > MAX_STEPS_KEPT:
        notes.append(f"The fit and the curves use the last {MAX_STEPS_KEPT:,} steps.")
    unknown_timers = {
        timer: total_s / max(count, len(steps))
        for reading in readings
        for timer, (total_s, count) in reading.unknown_timers.items()
    }
    ignored = {name: reason for name, reason in dialects.names.look_alikes.items() if name in signs} | {
        timer: f"is a timer that halfbyte doesn't know, of {time_s:,.3g} s a step"
        for timer, time_s in unknown_timers.items()
    }
    return Run(
        framework=dialect.names.framework,
        dialect=dialect,
        step_count=len(steps),
        medians=medians,
        steps=steps[-MAX_STEPS_KEPT:].copy(),
        series=series,
        found=found,
        ignored=ignored,
        notes=notes,
        files=[_describe_file(reading) for reading in readings],
        unknown_timers=unknown_timers,
        passes=meaning.passes,
        overflowed=overflowed,
        total_steps=next((each.total_steps for each in reversed(readings) if each.total_steps), None),
        is_asynchronous=meaning.is_asynchronous,
        is_synchronous=meaning.is_synchronous,
        counts_syncs=meaning.counts_syncs,
        printed_knobs={knob: value for each in readings for knob, value in each.printed_knobs.items()},
    )


def _ends_as_nan(dialect: type[Dialect], field: str, metrics: dict[str, Series]) -> bool:
    names = dialect.names.sources[field].names if field in dialect.names.sources else ()
    logged = next((metrics[name].values for name in names if name in metrics), None)
    return logged is not None and bool(np.isnan(logged[-OVERFLOWED_ENTRIES:]).all())


def _describe_file(reading: Reading) -> dict[str, Any]:
    return {
        "name": reading.name,
        "kind": reading.kind,
        "run": reading.run,
        "lines": reading.lines,
        "lines_used": reading.lines_used,
        "repeated_steps": reading.repeated_steps,
        "skipped": [vars(entry) for entry in reading.skipped],
        "notes": [*reading.notes, *filter(None, [reading.problem])],
    }


def merge(dialects: Dialects, readings: Sequence[Reading]) -> tuple[type[Dialect], dict[str, Series]]:
    """The framework, and its metrics. Of two files that share a step, the one that starts later wins."""
    usable = [reading for reading in readings if reading.metrics]
    if not usable:
        problems = [reading.problem for reading in readings if reading.problem]
        raise InputError(problems[0] if problems else "There is no log to fit to. Give one or more files.")
    for pair in combinations(usable, 2):
        _check_same_run(*pair)
    dialect = _choose_dialect(dialects, usable)

    metrics = {}
    for name in {name for reading in usable for name in reading.metrics} & {
        *dialect.names.metrics,
        UPDATES_DONE,
    }:
        parts = [reading.metrics[name] for reading in usable if name in reading.metrics]
        parts.sort(key=lambda part: (part.steps[0], part.steps[-1]))
        metrics[name] = (
            parts[0] if len(parts) == 1 else last_wins(*map(np.concatenate, zip(*parts, strict=True)))
        )
    return dialect, metrics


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


def _choose_dialect(dialects: Dialects, readings: Sequence[Reading]) -> type[Dialect]:
    """Of those that have its step time, the one with the most names that no other uses."""
    logged = {name for reading in readings for name in reading.metrics}
    step_times = logged & dialects.names.step_times
    known = {each: step_times.intersection(each.names.sources["step_time_s"].names) for each in dialects.all}
    if not (candidates := [each for each in dialects.all if known[each] == step_times]):
        files = " and ".join(each.name for each in readings if each.metrics.keys() & step_times)
        kinds = ", ".join(sorted(each.names.framework for each in known if known[each]))
        raise InputError(
            f"There are step times of more than one kind ({kinds}) in {files}. Fit one run at a time."
        )
    users = Counter(name for each in dialects.all for name in each.names.metrics)

    def evidence(dialect: type[Dialect]) -> tuple[int, bool, int, bool]:
        used = logged & dialect.names.metrics
        own = sum(users[name] == 1 for name in used)
        return own, own > 0 and dialect is not Dialect, len(used), dialect is Dialect

    return max(candidates, key=evidence)
