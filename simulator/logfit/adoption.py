"""Knobs that the user left out and the log gives."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..errors import Changes, InputError
from ..logs.dialect import PLAIN
from ..logs.logged_run import Run
from .pauses import KNOBS as PAUSE_KNOBS
from .pauses import Pause
from .targets import grown_by, seems_synchronous, settled, trend, typical

LARGE_DIFFERENCE = 1.12
NEGLIGIBLE_SHARE = 0.01  # Of a step.
LEAST_SEEN_SHARE = 0.25  # Of the run. A trend in less of it is not drawn out to the end.
LEAST_RESPONSE_TOKENS = 16  # Shorter ones are a collapse, and no setting.
SCHEDULE = {"off_policy", "sync_interval", "staleness_rule", "sync_mode"}
# What `take_workload` fills in.
MEASURED = {"horizon", "mean_response_tokens", "prompt_tokens", "length_growth", "reward_s"}.union(
    *PAUSE_KNOBS.items()
)
PASSES = {
    "recompute_logprobs": "an old-policy pass",
    "reference_model": "a reference pass",
    "critic": "a critic",
}

Proposals = Iterator[tuple[Changes, str]]  # Knobs that go together, and why.


class Adopted(NamedTuple):
    knob: str
    value: Any
    why: str


class Adoption:
    """A configuration as the log fills it in. What the user set stays, and a later source wins over an earlier."""

    def __init__(self, config: Config) -> None:
        self.config, self.given = config, set(config.explicit)
        self.adopted: dict[str, Adopted] = {}

    def take(self, knobs: Changes, why: str) -> None:
        """Together if they can be, and else each that conflicts with nothing."""
        knobs = {knob: _within_bounds(knob, value) for knob, value in knobs.items() if knob not in self.given}
        if _trouble(self.config, knobs) in (None, _trouble(self.config, {})):
            self.config = self.config.replace(**knobs)
            self.adopted |= {knob: Adopted(knob, value, why) for knob, value in knobs.items()}
        elif len(knobs) > 1:
            for knob, value in knobs.items():
                self.take({knob: value}, why)

    def take_changes(self, knobs: Changes, why: str) -> None:
        self.take({knob: value for knob, value in knobs.items() if value != getattr(self.config, knob)}, why)

    def take_setup(self, run: Run) -> None:
        """What the log says of the job. Its printed settings win over what its timers only suggest."""
        if run.dialect.knob:
            self.take({"framework": run.dialect.knob}, "the log is that framework's")
        self.take(run.printed_knobs, "the log prints it at its start")
        stated = self.given | run.printed_knobs.keys()
        for knobs, why in _schedule(run, self.config, stated):
            self.take_changes(knobs, why)
        for knob, is_on in run.passes.items():
            if is_on or knob not in stated:
                self.take_changes(
                    {knob: is_on}, f"the log {'shows' if is_on else 'has no timer of'} {PASSES[knob]}"
                )

    def take_workload(self, run: Run, last_step: int, pauses: Mapping[str, Pause]) -> None:
        """From a run's healthy steps, since a collapse distorts its lengths."""
        if run.total_steps and last_step <= run.total_steps <= _within_bounds("steps", run.total_steps):
            self.take({"steps": run.total_steps}, "the log counts toward it")
        elif last_step > self.config.steps:
            self.take({"steps": last_step}, "the log goes that far")
        for proposals in (_horizon, partial(self._growth, last_step), _lengths, _scoring):
            for knobs, why in proposals(run, self.config):
                self.take(knobs, why)
        for field, (every, time_s, is_timed) in pauses.items():
            why = "the log times it" if is_timed else "steps are long at that interval, and no timer says why"
            self.take({PAUSE_KNOBS[field]: every, field: round(time_s, 2)}, why)

    def _growth(self, last_step: int, run: Run, config: Config) -> Proposals:
        line = length_trend(run, config)
        if line is None or self.given & {"length_growth", "response_lengths"}:
            return
        first, per_step = line
        if "mean_response_tokens" in self.given and not is_close(first, config.mean_response_tokens):
            return
        steps = config.steps if "steps" in config.explicit else last_step
        if run.trainer_steps[-1] >= LEAST_SEEN_SHARE * steps:
            yield (
                {"steps": steps} if steps != config.steps else {},
                "the log's lengths are known only that far",
            )
            growth = (first + per_step * (steps - 1)) / max(first, 1)
            yield {"length_growth": round(growth, 3)}, "the log's lengths change at that pace"


def _trouble(config: Config, knobs: Changes) -> str | None:
    """The user's own knobs may conflict with a default, until the log replaces that."""
    try:
        check_conflicts(config.replace(**knobs))
    except InputError as error:
        return str(error)
    return None


def _within_bounds(knob: str, value: Any) -> Any:
    bounds = KNOBS[knob].bounds if knob in KNOBS and isinstance(value, int | float) else None
    return min(max(value, bounds[0]), bounds[1]) if bounds else value


def _schedule(run: Run, config: Config, stated: set[str]) -> Proposals:
    if stated & SCHEDULE:
        return
    staleness = typical(run.series["mean_staleness"]) if "mean_staleness" in run.series else None
    # A table's columns could add up by chance. A framework's timers say what they mean.
    if seems_synchronous(run) and (run.framework != PLAIN or staleness):
        yield {"off_policy": 0}, "sampling and training take turns in the log"
        if run.dialect.colocates_if_synchronous and not stated & {"placement", "sampler_gpus"}:
            yield {"placement": "colocated"}, f"a synchronous run of {run.framework} shares its GPUs"
    elif run.is_asynchronous or (
        run.medians.keys() >= {"step_time_s", "generation_s", "train_s"} and not seems_synchronous(run)
    ):
        least = max(1, math.ceil(staleness.value - 0.05) if staleness else 1)
        yield {"off_policy": max(least, config.off_policy)}, "the log's rollouts are that stale"


def _horizon(run: Run, config: Config) -> Proposals:
    longest = longest_response(run)
    if "horizon" in run.printed_knobs or longest is None:
        return
    if is_cap(run, longest):
        if longest != config.horizon:
            yield {"horizon": math.ceil(longest)}, "the log's responses stop there"
    elif "max_response_tokens" not in run.series and longest > config.horizon:
        yield (
            {"horizon": 2 ** math.ceil(math.log2(1.5 * longest))},
            "a guess, since the log's responses pass the default",
        )
    elif longest > config.horizon:
        yield {"horizon": 2 ** math.ceil(math.log2(longest))}, "the log's responses reach nearly that far"


def _lengths(run: Run, config: Config) -> Proposals:
    length = first_step_tokens(run, config)
    if length and "response_lengths" not in config.explicit and length <= LARGE_DIFFERENCE * config.horizon:
        yield (
            {"mean_response_tokens": min(round(length), config.horizon)},
            "that is the log's response length",
        )
    if "prompt_tokens" in run.medians:
        yield {"prompt_tokens": round(run.medians["prompt_tokens"])}, "that is the log's prompt length"


def _scoring(run: Run, config: Config) -> Proposals:
    scoring = typical(run.series["reward_s"][settled(run, config)]) if "reward_s" in run.series else None
    if scoring and scoring.value > NEGLIGIBLE_SHARE * run.medians.get("step_time_s", 0):
        yield {"reward_s": round(scoring.value, 2)}, "the log times it"


def longest_response(run: Run) -> float | None:
    """In a log with no maximum, a high mean."""
    if "max_response_tokens" in run.series:
        return float(np.nanmax(run.series["max_response_tokens"]))
    lengths = run.series.get("mean_response_tokens")
    return None if lengths is None else float(np.nanquantile(lengths, 0.9))


def is_cap(run: Run, longest: float) -> bool:
    """Several steps reach it and none passes it, or it is a round number."""
    if "max_response_tokens" not in run.series or longest < LEAST_RESPONSE_TOKENS:
        return False
    count = int((run.series["max_response_tokens"] == longest).sum())
    return longest % 256 == 0 or count >= max(3, len(run.steps) // 5)


def is_close(one: float, other: float) -> bool:
    return one <= LARGE_DIFFERENCE * other and other <= LARGE_DIFFERENCE * one


def first_step_tokens(run: Run, config: Config) -> float | None:
    """With which the model's lengths average the log's."""
    lengths = run.series.get("mean_response_tokens")
    if lengths is None:
        return None
    lengths, growth = lengths[settled(run, config)], grown_by(run, config)
    if config.length_growth == 1 or (known := ~np.isnan(lengths)).sum() == 0:
        return (logged := typical(lengths)) and logged.value
    return float(lengths[known].sum() / growth[known].sum())


def length_trend(run: Run, config: Config) -> tuple[float, float] | None:
    """The mean length at step 1 and its change per step, if that is large and no chance."""
    if "mean_response_tokens" not in run.series:
        return None
    steps = run.trainer_steps[settled(run, config)] - 1
    line = trend(steps, run.series["mean_response_tokens"][settled(run, config)])
    return None if line is None or is_close(*(line[0] + line[1] * steps[[0, -1]])) else line
