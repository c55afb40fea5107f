"""Checkpoints and validation: how often they stop the run, for how long, and its steps without them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..logs.dialect import Values
from ..logs.logged_run import Run
from .targets import NOTABLE_SHARE, outlying, settled

KNOBS = {"checkpoint_s": "checkpoint_every", "eval_s": "eval_every"}
REGULAR_SHARE = 0.8


class Pause(NamedTuple):
    every: int  # Trainer steps.
    time_s: float
    is_timed: bool


def find_pauses(run: Run, config: Config) -> tuple[Run, dict[str, Pause]]:
    """The run with its pauses taken out of its step times, and the pauses by the knob of their time."""
    pauses, steps_s = {}, run.series.get("step_time_s")
    rest_s = None if steps_s is None else steps_s - _timed_work_s(run)
    for field in [field for field in KNOBS if field in run.series]:
        pauses_s = np.nan_to_num(run.series[field])
        if not pauses_s.any():
            continue
        pauses[field] = Pause(
            _interval(run, pauses_s > 0), float(pauses_s[pauses_s > 0].mean()), is_timed=True
        )
        if steps_s is not None and rest_s is not None and _holds(rest_s, pauses_s := pauses_s / run.stride):
            steps_s, rest_s = steps_s - pauses_s, rest_s - pauses_s
    if steps_s is None or rest_s is None:
        return run, pauses

    untimed = next((field for field in KNOBS if field not in pauses), None)
    if untimed and (pauses_s := _regular_excess_s(run, config, steps_s, rest_s)).any():
        time_s = float(pauses_s[pauses_s > 0].mean()) * run.stride
        pauses[untimed] = Pause(_interval(run, pauses_s > 0), time_s, is_timed=False)
        steps_s = steps_s - pauses_s
    return replace(run, series=run.series | {"step_time_s": steps_s}), pauses


def _timed_work_s(run: Run) -> Values:
    rollouts = "waiting_s" if "waiting_s" in run.series and run.dialect.wait_is_idle else "generation_s"
    parts = [
        np.nan_to_num(run.series[field]) for field in (rollouts, "train_s", "sync_s") if field in run.series
    ]
    return sum(parts, np.zeros(len(run.steps)))


def _interval(run: Run, is_paused: NDArray[np.bool_]) -> int:
    """The usual one, since a run also saves at its last step. A single pause is taken as the first."""
    steps = run.trainer_steps[is_paused]
    return max(1, int(np.quantile(np.diff(steps), 0.5, method="higher") if len(steps) > 1 else steps[0]))


def _holds(rest_s: Values, pauses_s: Values) -> bool:
    """Whether the step's timer ran through a pause. That differs by framework, and by its version."""
    is_paused = pauses_s > 0
    usual_s = 0.0 if is_paused.all() else np.median(rest_s[~is_paused])
    return bool(np.median((rest_s[is_paused] - usual_s) / pauses_s[is_paused]) > 0.5)


def _regular_excess_s(run: Run, config: Config, steps_s: Values, rest_s: Values) -> Values:
    """The time that no timer explains, in steps that are long at a fixed interval which isn't the schedule's."""
    excess_s, none = rest_s - np.median(rest_s), np.zeros(len(rest_s))
    is_settled = np.arange(len(rest_s)) >= settled(run, config).start
    is_long = is_settled & (excess_s > 0) & outlying(rest_s, NOTABLE_SHARE * float(np.median(steps_s)))
    if is_long.sum() < 2:
        return none
    every = _interval(run, is_long)
    phases = run.trainer_steps % every
    phase = int(np.median(phases[is_long]))
    is_due = is_settled & (phases == phase)
    is_schedule = every == config.sync_interval or (
        every <= config.off_policy + 1 and "waiting_s" not in run.series
    )
    # Two could be chance, unless they fall on multiples, however the log counts.
    is_regular = is_long[is_due].sum() > (1 if phase in (0, 1, every - 1) else 2)
    if is_schedule or not is_regular or is_long[is_due].mean() < REGULAR_SHARE:
        return none
    return np.where(is_due & is_long, excess_s, 0.0)
