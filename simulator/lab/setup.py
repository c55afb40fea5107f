"""A lab run's configuration, and the lags that the event engine gives it."""

import numpy as np

from ..config import Config
from ..config.conflicts import check_conflicts
from ..errors import Changes, refuse
from ..throughput.timing import Timing, time_run

LAB_RATE = 3e-4
LAB_DEFAULTS: Changes = {"batch_size": 8, "group_size": 8, "steps": 150, "learning_rate": LAB_RATE}
MAX_ROLLOUTS = 8192  # In a step, which the trainer holds at once: about 1.5 GB.


def lab_config(config: Config) -> Config:
    """The user's knobs over the lab's own sizes and learning rate."""
    config = Config().replace(**LAB_DEFAULTS | config.explicit)
    check_conflicts(config)
    if config.group_size == 1:
        raise refuse(
            "group_size",
            "GRPO compares the completions of a group, so with one it can't learn.",
            group_size=8,
        )
    if config.batch_size * config.group_size > MAX_ROLLOUTS:
        raise refuse(
            "batch_size",
            f"batch_size x group_size is past the lab's limit of {MAX_ROLLOUTS:,} rollouts a step.",
            batch_size=MAX_ROLLOUTS // config.group_size,
        )
    if (
        config.bf16_layers
    ):  # They count the configured model's layers, so the lab spares a like share of its own.
        return config.replace(bf16_layers=None, bf16_last_fraction=config.bf16_share)
    return config


def lab_timing(config: Config) -> Timing:
    """The schedule of the configured cluster and model. A tiny model's own would have no stragglers or waits."""
    return time_run(config)


def token_lags(timing: Timing) -> list[tuple[float, float]]:
    """For each step, the lag of a rollout's first token, and that of its last which gives the engine's mean."""
    first = timing.series["mean_rollout_age"]
    last = np.maximum(0, 2 * timing.series["mean_staleness"] - first)
    return list(zip(first.tolist(), last.tolist(), strict=True))
