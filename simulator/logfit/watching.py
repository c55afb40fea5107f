"""Where a running job stands: its pace against the forecast, its bottleneck, its finish and its health."""

import math
from typing import Any

import numpy as np

from ..config import Config
from ..logs.dialect import Values
from ..logs.logged_run import Run
from ..profile import Profile
from ..result.prediction import predict
from .fitting import Fit, fit_run
from .signals import RECENT_STEPS, SIGNALS
from .targets import settled, trend

PACE_STEPS = 40
EIGHTY_PERCENT_SIGMAS = 1.28
UNKNOWN_NOISE = 0.3  # Of a step's time, while too few steps show it.
LEAST_DOUBT = 0.03  # However quiet the log has been, a cluster's pace wanders.
PARTS = {"generation_s": "sampling", "waiting_s": "sampling", "train_s": "training", "sync_s": "weight sync"}
FROM_FIT = (
    "alarms",
    "verdict",
    "findings",
    "warnings",
    "adopted",
    "framework",
    "ignored",
    "notes",
    "files",
    "config",
)


def watch_run(run: Run, config: Config, profile: Profile | None = None, *, same_run: bool = False) -> Fit:
    """A fit, with the report that docs/your-run.md describes for `watch`."""
    fit = fit_run(run, config, profile, same_run=same_run)
    run, forecast = fit.run, predict(fit.config, profile).summary
    latest = {
        field: float(np.median(known[-RECENT_STEPS:]))
        for field in dict.fromkeys(["step_time_s", *(signal.field for signal in SIGNALS)])
        if field in run.series and (known := run.series[field][~np.isnan(run.series[field])]).size
    }
    report = {
        "step": int(run.trainer_steps[-1]),
        "observed": fit.report["observed"],
        "latest": latest,
        "predicted": forecast,
        "bottleneck": _bottleneck(run),
        "finish": _finish(run, fit.config, fit.report["predicted"]["step_time_s"]),
    }
    return fit._replace(report=report | {name: fit.report[name] for name in FROM_FIT})


def _bottleneck(run: Run) -> dict[str, Any] | None:
    """The largest part of the recent steps, as the trainer spends them. Its wait for rollouts is sampling's."""
    means = {
        field: float(np.nan_to_num(run.series[field][-PACE_STEPS:]).mean())
        for field in ("step_time_s", *PARTS)
        if field in run.series
    }
    step_s, is_idle = means.pop("step_time_s", 0), run.dialect.wait_is_idle
    if "waiting_s" in means and (is_idle or "generation_s" not in means):
        means.pop("generation_s", None)
        means["waiting_s"] -= 0 if is_idle else means.get("sync_s", 0)
    else:
        means.pop("waiting_s", None)
    if step_s <= 0 or not means:
        return None
    parts_s = {PARTS[field]: time_s for field, time_s in means.items()}
    parts_s["untimed work"] = step_s - sum(means.values())
    part = max(parts_s, key=parts_s.__getitem__)
    return {"part": part, "share": min(1.0, parts_s[part] / step_s)}


def _finish(run: Run, config: Config, fitted_step_s: float) -> dict[str, Any]:
    """At the recent pace, or halfway to where its trend leads. The range spans both, and the steps' noise."""
    done = int(run.trainer_steps[-1]) + (run.steps[0] == 0) * run.stride
    left = max(0, config.steps - int(done))
    steps_s = run.series["step_time_s"][settled(run, config)] if "step_time_s" in run.series else np.empty(0)
    recent_s = steps_s[-PACE_STEPS:] if steps_s.size else np.array([fitted_step_s])
    pace_s = float(recent_s.mean())
    noise = float(recent_s.std(ddof=1)) / pace_s if recent_s.size > 2 and pace_s > 0 else UNKNOWN_NOISE
    doubt = EIGHTY_PERCENT_SIGMAS * math.hypot(
        noise * math.sqrt(1 / recent_s.size + 1 / max(left, 1)), LEAST_DOUBT
    )
    # A few steps' rise says nothing of hundreds, so a trend is followed no further than it was seen.
    steps_ahead = min((left + recent_s.size * run.stride) / 2, steps_s.size * run.stride)
    trend_s = max(pace_s + _slope_s(steps_s) / run.stride * steps_ahead, pace_s / 2)
    low_s, high_s = min(pace_s, trend_s) / math.exp(doubt), max(pace_s, trend_s) * math.exp(doubt)
    pauses_s = sum(
        (config.steps // every - min(done, config.steps) // every) * pause_s
        for every, pause_s in (
            (config.checkpoint_every, config.checkpoint_s),
            (config.eval_every, config.eval_s),
        )
        if every
    )
    return {
        "steps": config.steps,
        "steps_assumed": "steps" not in config.explicit,
        "steps_left": left,
        "remaining_s": float(left * (pace_s + trend_s) / 2 + pauses_s),
        "range_s": [float(left * each_s + pauses_s) for each_s in (low_s, high_s)],
    }


def _slope_s(steps_s: Values) -> float:
    """How much longer each step takes than the one before, if they clearly do."""
    steps_s = steps_s[-4 * PACE_STEPS :]
    line = trend(np.arange(steps_s.size), steps_s)
    return line[1] if line else 0.0
