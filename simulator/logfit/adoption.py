"""Knobs that the user left out and the log gives."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..logs.dialect import PLAIN, Values
from ..logs.logged_run import Run
from .findings import Finding, finding
from .targets import seems_synchronous, settled, typical

LENGTH_NOISE = 1.05
LARGE_DIFFERENCE = 1.12
FROM_EARLIER = "the log of the profile's run showed it"


class Adopted(NamedTuple):
    knob: str
    value: int
    why: str


def adopt(run: Run, config: Config, earlier: Mapping[str, int]) -> list[Adopted]:
    """`earlier` is what another log of this run filled in. It stands where this one is silent."""
    adopted = []
    is_schedule_set = config.explicit.keys() & {"off_policy", "sync_interval", "staleness_rule", "sync_mode"}
    # A table's columns could add up by chance. A framework's timers say what they mean.
    is_shown = run.framework != PLAIN or "mean_staleness" in run.series
    if config.off_policy > 0 and not is_schedule_set and is_shown and seems_synchronous(run):
        adopted.append(Adopted("off_policy", 0, "sampling and training take turns in the log"))
    elif config.off_policy > 0 and not is_schedule_set and "off_policy" in earlier and not _overlaps(run):
        adopted.append(Adopted("off_policy", 0, FROM_EARLIER))
    length = _first_step_tokens(run, config)
    is_length_set = config.explicit.keys() & {"mean_response_tokens", "response_lengths"}
    if length and not is_length_set and length <= LENGTH_NOISE * config.horizon:
        tokens = min(max(1, round(length)), config.horizon)
        adopted.append(Adopted("mean_response_tokens", tokens, "that is the log's response length"))
    elif not length and not is_length_set and 0 < earlier.get("mean_response_tokens", 0) <= config.horizon:
        adopted.append(Adopted("mean_response_tokens", earlier["mean_response_tokens"], FROM_EARLIER))
    return adopted


def _overlaps(run: Run) -> bool:
    is_timed = run.medians.keys() >= {"step_time_s", "generation_s", "train_s"}
    return run.is_asynchronous or (is_timed and not seems_synchronous(run))


def about_length(run: Run, config: Config) -> Iterator[Finding]:
    length, given = _first_step_tokens(run, config), config.mean_response_tokens
    if length and 1 <= length <= config.horizon and max(length / given, given / length) > LARGE_DIFFERENCE:
        text = f"The log's responses average {length:,.0f} tokens, but mean_response_tokens is {given:,.0f}."
        yield finding("knobs", text, mean_response_tokens=round(length))


def grown_by(run: Run, config: Config) -> Values:
    """How much longer than at the first step `length_growth` makes responses, at each step that is fitted."""
    steps = run.steps[settled(run, config)] * float(config.sync_interval if run.counts_syncs else 1)
    return 1 + (config.length_growth - 1) * np.clip((steps - 1) / max(1, config.steps - 1), 0, 1)


def _first_step_tokens(run: Run, config: Config) -> float | None:
    lengths = run.series.get("mean_response_tokens")
    logged = None if lengths is None else typical(lengths[settled(run, config)] / grown_by(run, config))
    return None if logged is None else logged.value
