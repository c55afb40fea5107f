"""What a framework's metrics mean. Each framework subclasses `Dialect`, which itself reads the summary's names."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .lines import LineReader
from .metrics import UPDATES_DONE, Names, Source, Vocabulary, one_of
from .reading import Series

PLAIN = "summary names"
PLAIN_FIELDS = (
    *("step_time_s", "generation_s", "waiting_s", "train_s", "sync_s", "tokens_per_s", "tokens_per_s_per_gpu"),
    *("sampler_utilization", "trainer_utilization", "dropped_share", "truncated_share"),
    *("mean_staleness", "max_staleness", "mean_rollout_age", "logprob_gap", "kl", "prompt_tokens"),
    *("reward_s", "checkpoint_s", "eval_s", "entropy", "effective_sample_share", "clipped_share"),
)  # fmt: skip
SUMS_OF_TIMERS = ("step_time_s", "waiting_s", "train_s")
PAUSES = ("checkpoint_s", "eval_s")
# Some frameworks time a pause at every step. One this much shorter than the longest was not taken.
IDLE_SHARE, IDLE_S = 0.02, 0.1
MAY_BE_NEGATIVE = ("reward", "kl")  # The plain estimate of KL is a mean of signed terms.

Values = NDArray[np.float64]


class Dialect:
    """Which metrics give which field in one log. Some mean different things in different modes."""

    names = Names(
        PLAIN,
        {field: one_of(field) for field in PLAIN_FIELDS}
        | {
            "step_time_s": one_of("step_time_s", "step_time"),
            "mean_response_tokens": one_of("mean_response_tokens", "response_length"),
            "reward": one_of("reward", "final_reward"),
            "gradient_norm": one_of("gradient_norm", "grad_norm"),
        },
    )
    knob: str | None = None  # Its value of `framework`.
    files = "CSV with columns such as step_time_s"  # For the message that lists what can be read.
    console: ClassVar[type[LineReader] | None] = None
    staleness_divisor, staleness_offset = 1, 0  # From the logged staleness to ours.
    staleness_field = "mean_staleness"  # The field of a result's summary that its staleness compares with.
    wait_is_idle = True  # The logged wait holds nothing but waiting for rollouts.
    colocates_if_synchronous = False  # It has no synchronous mode on split GPUs.
    without_staleness = ""  # What to add where a log without staleness seems synchronous.

    def __init__(self, metrics: dict[str, Series], signs: set[str], has_whole_steps: bool) -> None:
        # In a whole step, a missing timer is a pass that didn't run. In an export, it is a gap.
        self.missing_timer_s = 0.0 if has_whole_steps else np.nan
        self.metrics = metrics = self.number_by_step(metrics, metrics.pop(UPDATES_DONE, None))
        self.signs = signs
        self.notes: list[str] = []
        self.sources: dict[str, Source] = {}
        for field, source in self.names.sources.items():
            present, addends = (tuple(name for name in part if name in metrics) for part in source[:2])
            if present and (source.less is None or source.less in metrics):
                self.sources[field] = Source(present, addends, source.less)
        self.passes = {
            knob: is_timed
            for knob, timers in self.names.passes.items()
            if (is_timed := not metrics.keys().isdisjoint(timers))
            or (has_whole_steps and "train_s" in self.sources)
        }
        staleness = self.names.sources.get("mean_staleness", one_of())
        self.is_asynchronous = self.names.async_prefix in signs or any(
            (metrics[name].values > 0).any() for name in staleness.metrics if name in metrics
        )
        self.is_synchronous = self.counts_syncs = False
        self.settle()
        passes = self.names.sources["train_s"].addends if "train_s" in self.sources else ()
        if passes and not self.sources["train_s"].addends:
            self.notes.append(f"train_s lacks the log-probability pass, since the log has no {passes[0]}.")

    def number_by_step(self, metrics: dict[str, Series], updates_done: Series | None) -> dict[str, Series]:
        """For a framework that numbers some metrics by something else."""
        return metrics

    def settle(self) -> None:
        """Adjust `sources`, `passes`, the flags and `notes` to the mode that the log shows."""

    def describe(self, field: str) -> str:
        parts = " + ".join((self.sources[field].names[0], *self.sources[field].addends))
        if field != "mean_staleness":
            return " - ".join(filter(None, [parts, self.sources[field].less]))
        if self.staleness_divisor != 1:
            parts = f"({parts}) / {self.staleness_divisor}"
        return f"{parts} + {self.staleness_offset}" if self.staleness_offset else parts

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
            values += _at(
                self.metrics[name], steps, self.missing_timer_s if field in SUMS_OF_TIMERS else np.nan
            )
        if source.less:
            values -= _at(self.metrics[source.less], steps)
        if field in PAUSES:
            values[values < max(IDLE_S, IDLE_SHARE * np.nanmax(values, initial=0))] = np.nan
        if field not in MAY_BE_NEGATIVE:
            values[values < 0] = np.nan
        return (
            values / self.staleness_divisor + self.staleness_offset if field == "mean_staleness" else values
        )


class Dialects:
    """All that can be read. `read_settings` gives the knobs that the start of a console prints, if any."""

    def __init__(
        self, frameworks: Sequence[type[Dialect]], read_settings: Callable[[str], dict[str, Any] | None]
    ) -> None:
        self.read_settings = read_settings
        self.all: list[type[Dialect]] = [*frameworks, Dialect]
        self.names = Vocabulary([dialect.names for dialect in self.all])
        self.consoles = [dialect.console for dialect in frameworks if dialect.console]
        self.kinds_read = (
            f"halfbyte reads {', '.join(dialect.files for dialect in frameworks)}, TensorBoard's event files, CSV from "
            f"TensorBoard or Weights & Biases, the rows of run.scan_history() as CSV or JSONL, and {Dialect.files}."
        )


def averaged(steps: NDArray[np.integer], series: Series) -> Series:
    """A series under other step numbers, with the mean of the values that share one."""
    known = ~np.isnan(series.values)
    distinct, group = np.unique(steps[known], return_inverse=True)
    return Series(distinct.astype(np.int32), np.bincount(group, series.values[known]) / np.bincount(group))


def _at(series: Series, steps: NDArray[np.int32], missing: float = np.nan) -> Values:
    places = np.searchsorted(series.steps, steps).clip(max=len(series.steps) - 1)
    values: Values = series.values[places]
    values[series.steps[places] != steps] = missing
    return values
