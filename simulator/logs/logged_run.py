"""A logged run under the summary's names: what each framework's metrics mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from . import metrics as names
from .console import JSON_LINES, VERL_CONSOLE
from .merging import merge
from .metrics import LOOK_ALIKES, MILES, SOURCES, VERL, Source
from .reading import Reading, Series

MAX_STEPS_KEPT = 20_000  # The latest. Medians are over all.
MIN_COVERAGE = 0.8  # With fewer of its steps, a log is called a sample.
MAY_BE_NEGATIVE = ("reward", "kl")  # verl's plain estimate of KL is a mean of signed terms.
TRAINER_TIMES = ("step_time_s", "generation_s", "waiting_s", "train_s")

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Run:
    framework: str
    step_count: int
    medians: dict[str, float]
    steps: NDArray[np.int32]
    series: dict[str, Values]  # One value for each of `steps`, NaN where there is none.
    found: dict[str, str]  # The logged metrics that each field came from.
    ignored: dict[str, str]  # Look-alikes, and why each is not what it seems.
    notes: list[str]
    files: list[dict[str, Any]]
    is_asynchronous: bool  # Shown to be. A log may show neither this nor the opposite.
    counts_pushes: bool  # One logged step is all the trainer steps between two pushes.

    def per_trainer_step(self, sync_interval: int) -> "Run":
        if not self.counts_pushes:
            return self
        scale = {field: sync_interval if field in TRAINER_TIMES else 1 for field in self.series}
        note = (
            "This mode logs once per weight push, and sums its timers over the steps between two. "
            f"They were divided by sync_interval, which is {sync_interval}."
        )
        return replace(
            self,
            medians={field: value / scale[field] for field, value in self.medians.items()},
            series={field: values / scale[field] for field, values in self.series.items()},
            notes=[*self.notes, note],
        )


def observe(readings: Sequence[Reading]) -> Run:
    """Raises InputError if the files hold nothing of use, or more than one run."""
    framework, metrics = merge(readings)
    signs = {sign for reading in readings for sign in reading.signs}
    kinds = {reading.kind for reading in readings if reading.metrics}
    meaning = Meaning(framework, metrics, signs, has_whole_steps=kinds <= {VERL_CONSOLE, JSON_LINES})
    steps = meaning.steps()
    medians, series, found = {}, {}, {}
    for field in [field for field in SOURCES[framework] if field in meaning.sources]:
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
        if field not in medians
    ]
    if len(steps) < MIN_COVERAGE * (span := int(steps[-1]) - int(steps[0]) + 1):
        notes.append(
            f"The log has {len(steps):,} of the {span:,} steps that it spans, and the medians are of those. "
            "Weights & Biases samples its charts and run.history(); run.scan_history() gives every row."
        )
    if len(steps) > MAX_STEPS_KEPT:
        notes.append(f"The fit and the curves use the last {MAX_STEPS_KEPT:,} steps.")
    return Run(
        framework=framework,
        step_count=len(steps),
        medians=medians,
        steps=steps[-MAX_STEPS_KEPT:].copy(),
        series=series,
        found=found,
        ignored={name: reason for name, reason in LOOK_ALIKES.items() if name in signs},
        notes=notes,
        files=[_describe_file(reading) for reading in readings],
        is_asynchronous=meaning.is_asynchronous,
        counts_pushes=framework == VERL and names.VERL_FULLY_ASYNC in signs,
    )


class Meaning:
    """Which metrics give which field in this log. Some mean different things in different modes."""

    def __init__(
        self, framework: str, metrics: dict[str, Series], signs: set[str], has_whole_steps: bool
    ) -> None:
        # In a whole step, a missing timer is a pass that didn't run. In an export, it is a gap.
        self.missing_timer_s = 0.0 if has_whole_steps else np.nan
        self.framework, self.metrics = framework, metrics
        self.notes: list[str] = []
        self.sources: dict[str, Source] = {}
        for field, source in SOURCES[framework].items():
            present, addends = (tuple(name for name in part if name in metrics) for part in source)
            if present:
                self.sources[field] = Source(present, addends)
        staleness = SOURCES[framework]["mean_staleness"]
        self.is_asynchronous = bool(signs & {names.VERL_FULLY_ASYNC, names.MILES_FULLY_ASYNC}) or any(
            (metrics[name].values > 0).any() for part in staleness for name in part if name in metrics
        )
        if framework == VERL:
            self._settle_verl()
        elif framework == MILES:
            self._settle_miles()
        elif framework == names.NEMO:
            self.is_asynchronous |= "waiting_s" in self.sources
        passes = SOURCES[framework]["train_s"].addends
        if passes and "train_s" in self.sources and not self.sources["train_s"].addends:
            self.notes.append(f"train_s lacks the log-probability pass, since the log has no {passes[0]}.")

    def _settle_verl(self) -> None:
        sources = self.sources
        self.is_asynchronous |= "generation_s" in sources
        if "waiting_s" in sources and not self.is_asynchronous:
            sources["generation_s"] = sources.pop("waiting_s")
        elif "waiting_s" in sources:
            self.notes.append(
                f"The run is asynchronous, so {names.VERL_GENERATION} is the trainer's wait, not generation time."
            )
        if "kl" in sources:  # The two estimates differ in noise, so they aren't mixed.
            sources["kl"] = Source(sources["kl"].names[:1])
        if len(lacking := [name for name in names.VERL_STALENESS if name not in self.metrics]) == 1:
            sources.pop("mean_staleness", None)
            self.notes.append(f"Staleness is the midpoint of two metrics, and the log lacks {lacking[0]}.")

    def _settle_miles(self) -> None:
        self.is_asynchronous |= "mean_staleness" in self.sources
        if self.is_asynchronous and "generation_s" in self.sources:
            del self.sources["generation_s"]
            self.notes.append("The run is fully asynchronous, so perf/rollout_time is not generation time.")
        if "logprob_gap" in self.sources and not self.metrics[names.MILES_GAP].values.any():
            del self.sources["logprob_gap"]
            if "kl" in self.sources and not self.metrics[names.MILES_KL].values.any():
                del self.sources["kl"]
            self.notes.append(
                "The logged gap is 0 throughout, as under --use-rollout-logprobs, and was left out."
            )

    def steps(self) -> NDArray[np.int32]:
        """Those that have a step time, or in a log without one, any value."""
        timed = self.sources.get("step_time_s")
        parts = (
            [self.metrics[name].steps[self.metrics[name].values > 0] for name in timed.names]
            if timed
            else [series.steps[~np.isnan(series.values)] for series in self.metrics.values()]
        )
        return reduce(np.union1d, parts) if parts else np.empty(0, np.int32)

    def values(self, field: str, steps: NDArray[np.int32]) -> Values:
        source = self.sources[field]
        values = _at(self.metrics[source.names[0]], steps)
        for name in source.names[1:]:
            values = np.where(np.isnan(values), _at(self.metrics[name], steps), values)
        for name in source.addends:
            values += _at(self.metrics[name], steps, self.missing_timer_s if field == "train_s" else np.nan)
        if field not in MAY_BE_NEGATIVE:
            values[values < 0] = np.nan
        if field == "mean_staleness" and self.framework == VERL:
            return values / 2  # Between a rollout's newest token and its oldest.
        if field == "mean_staleness" and self.framework == MILES:
            return values + 1  # Batches are collected a step before they are trained.
        return values

    def describe(self, field: str) -> str:
        source = self.sources[field]
        parts = " + ".join((source.names[0], *source.addends))
        if field != "mean_staleness":
            return parts
        return {VERL: f"({parts}) / 2", MILES: f"{parts} + 1"}.get(self.framework, parts)


def _at(series: Series, steps: NDArray[np.int32], missing: float = np.nan) -> Values:
    places = np.searchsorted(series.steps, steps).clip(max=len(series.steps) - 1)
    values: Values = series.values[places]
    values[series.steps[places] != steps] = missing
    return values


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
