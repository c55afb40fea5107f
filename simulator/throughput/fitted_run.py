"""The run that a profile was fitted to, as a configuration to start from and to measure distance from."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..config import Config
from ..errors import InputError
from ..profile.factors import FittedRun
from ..profile.outcomes import KnownRun
from .workload import draw_workload

NEAR = 2.0  # A size within this factor of the run's leaves the same things as the bottleneck.
SIZES: tuple[Callable[[Config], float], ...] = (
    lambda config: config.batch_size * config.group_size * config.oversampling,
    lambda config: config.input_tokens + config.mean_response_tokens,
    lambda config: config.turns,
)


def config_of(run: FittedRun | KnownRun) -> Config:
    knobs: dict[str, Any] = run.knobs
    try:
        return Config(**knobs)
    except InputError as error:
        raise InputError(
            f"The run that the profile was fitted to is damaged. {error} Or run `halfbyte fit` again.",
            knob="profile",
        ) from None


def adopted_knobs(run: FittedRun) -> dict[str, Any]:
    return {name: value for name, value in config_of(run).explicit.items() if name in run.adopted}


def change_run(run: FittedRun, changes: dict[str, Any], *, keep_adopted: bool = True) -> Config:
    """The run with some knobs changed. Nobody chose what the log filled in, so that yields to a conflict."""
    logged = config_of(run)
    knobs = {
        name: value for name, value in logged.explicit.items() if keep_adopted or name not in run.adopted
    }
    config, may_yield = Config(**knobs | changes), (knobs.keys() & run.adopted) - changes.keys()
    needs_lag = config.staleness_rule == "queue" or config.sync_interval > config.off_policy + 1
    if "off_policy" in may_yield and needs_lag:
        config = config.replace(off_policy=max(1, config.sync_interval - 1))
    if "placement" in may_yield and "sampler_gpus" in changes:
        config = config.replace(placement="split")
    if (
        "horizon" in may_yield
        and "mean_response_tokens" in changes
        and config.mean_response_tokens > config.horizon
    ):
        config = config.replace(horizon=2 * math.ceil(config.mean_response_tokens))
    if "mean_response_tokens" in may_yield:
        if config.response_lengths:
            config = config.replace(mean_response_tokens=None)
        elif config.mean_response_tokens > config.horizon:
            config = config.replace(mean_response_tokens=_mean_tokens_cut(logged, config.horizon))
    return config


def _mean_tokens_cut(config: Config, horizon: int) -> int:
    drawn = draw_workload(config)
    return round(float(np.clip(drawn.median_tokens[0] * drawn.relative_lengths, 1, horizon).mean()))


def is_near(config: Config, run: FittedRun) -> bool:
    """The same model on the same cluster, laid out alike, with a workload of about the same size."""
    logged = config_of(run)
    return _setup(config) == _setup(logged) and all(
        1 / NEAR <= size(config) / size(logged) <= NEAR for size in SIZES
    )


def model_and_gpu(config: Config) -> tuple[object, ...]:
    return (
        config.custom_model if config.model == "custom" else config.model,
        config.custom_gpu if config.gpu in ("custom", "local") else config.gpu,
    )


def _setup(config: Config) -> tuple[object, ...]:
    return *model_and_gpu(config), config.gpus, config.sampler_gpus if config.placement == "split" else None
