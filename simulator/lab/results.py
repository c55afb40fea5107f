"""A lab run's records as a result, and many runs as the study's data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..config import Config
from ..config.relevance import inactive_knobs
from .design import Setting
from .setup import lab_timing

Records = Sequence[dict[str, float]]  # One a step.

WINDOW_STEPS = 10  # A step's reward is a mean of few rollouts, so peaks and ends are read from windows.
FINAL_STEPS = 20
SPIKE_FACTOR = 3  # Times the run's median gradient norm.
SCHEDULE = ("mean_staleness", "max_staleness", "mean_rollout_age")
# The lab's model has shared experts, and the noise acts on any sampler, whatever the cluster's model allows.
ALWAYS_ACTIVE = ("bf16_shared_experts", "routing_replay", "adaptive_noise")


def lab_result(config: Config, records: Records) -> dict[str, Any]:
    """As `simulate` gives one. The cluster only sets the lags, so its times are null."""
    timing = lab_timing(config)
    schedule = {name: value if name in SCHEDULE else None for name, value in timing.summary.items()}
    return {
        "config": config.model_dump(),
        "summary": schedule | summarize(records),
        "series": {"step": list(range(1, config.steps + 1))}
        | {name: timing.series[name].tolist() for name in SCHEDULE}
        | {name: values.tolist() for name, values in _columns(records).items()},
        "warnings": [
            f"{knob} does nothing here. {entry['reason']}"
            for knob, entry in inactive_knobs(config).items()
            if knob in config.explicit and knob not in ALWAYS_ACTIVE
        ],
    }


def summarize(records: Records) -> dict[str, Any]:
    columns, window = _columns(records), min(WINDOW_STEPS, len(records))
    reward = np.convolve(columns["reward"], np.ones(window) / window, "valid")
    fallen = np.flatnonzero(reward < np.maximum.accumulate(reward) / 2)
    norms = columns["gradient_norm"]
    usual_norm = float(np.median(norms[norms > 0])) if norms.any() else 0.0
    return {
        "logprob_gap": float(columns["logprob_gap"].mean()),
        "kl": float(columns["kl"].mean()),
        "stability_margin": None,  # One run has none.
        "collapse_risk": float(len(fallen) > 0),
        "collapse_step": int(fallen[0]) + window if len(fallen) else None,
        "final_reward": float(columns["reward"][-FINAL_STEPS:].mean()),
        "mean_reward": float(columns["reward"].mean()),
        "peak_reward": float(reward.max()),
        "entropy": float(columns["entropy"].mean()),
        "gradient_norm": usual_norm,
        "spike_share": float((norms > SPIKE_FACTOR * usual_norm).mean()),
        "effective_sample_share": float(columns["effective_sample_share"].mean()),
    }


def describe_setting(setting: Setting, runs: Sequence[Records]) -> dict[str, Any]:
    """Each seed's summary, and curves by window: the median over seeds, and for reward also the extremes."""
    windows = [{name: by_window(values) for name, values in _columns(run).items()} for run in runs]
    rewards = [run["reward"] for run in windows]
    curves = {name: np.median([run[name] for run in windows], axis=0) for name in windows[0]}
    curves |= {"reward_low": np.min(rewards, axis=0), "reward_high": np.max(rewards, axis=0)}
    curves["step"] = by_window(np.arange(1.0, len(runs[0]) + 1))
    summaries = [summarize(run) for run in runs]
    measured = [name for name in summaries[0] if name not in ("stability_margin", "collapse_risk")]
    return setting._asdict() | {
        "seeds": {name: [summary[name] for summary in summaries] for name in measured},
        "curves": {name: values.tolist() for name, values in curves.items()},
    }


def _columns(records: Records) -> dict[str, NDArray[np.float64]]:
    return {name: np.array([record[name] for record in records]) for name in records[0]}


def by_window(steps: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(steps, float)
    return np.array(
        [part.mean() for part in np.split(values, range(WINDOW_STEPS, len(values), WINDOW_STEPS))]
    )
