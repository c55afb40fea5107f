"""The random draws of a run. They depend on the seed and the workload alone, so no other knob reshuffles them."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..config.custom.lengths import SHARES, ResponseLengths
from .constants import SAMPLER
from .engine.inputs import Workload

# A run that needs more draws than these goes through them again.
POOL_ROLLOUTS = 2**16
POOL_GROUPS = 2**12
POOL_WAITS, MOST_POOL_WAITS = 2**16, 2**22


def draw_workload(config: Config) -> Workload:
    mean_tokens = _mean_tokens_by_version(config)
    if measured := config.response_lengths:
        medians = _median(measured) * _length_scales(mean_tokens, measured, config.horizon)
    else:
        medians = _median_tokens(mean_tokens, config)
    return Workload(
        median_tokens=medians,
        relative_lengths=_relative_lengths(config.seed, config.group_size, measured or config.length_spread),
        waits_s=config.turn_wait_s
        * _relative_waits(
            config.seed, config.batch_size * config.group_size, config.turns - 1, config.turn_wait_spread
        ),
    )


@lru_cache(maxsize=1)
def _relative_waits(seed: int, batch_rollouts: int, each: int, sigma: float | None) -> NDArray[np.float64]:
    """With a mean of 1, for a whole number of rollouts: those of several steps, so that a batch has its tail."""
    if not each:
        return np.ones(1)
    size = min(max(POOL_WAITS, 16 * batch_rollouts * each), MOST_POOL_WAITS) // each * each
    random = np.random.default_rng([seed, 1])
    return (
        random.standard_exponential(size) if sigma is None else random.lognormal(-(sigma**2) / 2, sigma, size)
    )


@lru_cache(maxsize=1)  # A run and its baseline share them.
def _relative_lengths(seed: int, group_size: int, shape: float | ResponseLengths) -> NDArray[np.float64]:
    """`shape` is a log-normal's sigma, or measured lengths. Either way, the same rollouts are the long ones."""
    groups = max(POOL_GROUPS, POOL_ROLLOUTS // group_size)
    normal = np.random.default_rng([seed, 0]).standard_normal((groups, 1 + group_size))
    common = SAMPLER.group_correlation
    scores = (math.sqrt(common) * normal[:, :1] + math.sqrt(1 - common) * normal[:, 1:]).ravel()
    if isinstance(shape, ResponseLengths):
        grid = np.linspace(-5, 5, 501)
        return shape.at(np.interp(scores, grid, [_normal_cdf(z) for z in grid.tolist()])) / _median(shape)
    return np.exp(shape * scores)


def _median(measured: ResponseLengths) -> float:
    return float(np.interp(0.5, SHARES, measured.percentiles))


def _length_scales(
    mean_tokens: NDArray[np.float64], measured: ResponseLengths, horizon: int
) -> NDArray[np.float64]:
    """The factors on every measured length that give these means after the cut at the horizon."""
    log_means, log_factors = _scale_table(measured, horizon)
    factors: NDArray[np.float64] = np.exp(np.interp(np.log(mean_tokens), log_means, log_factors))
    # Exactly 1 at the measured mean, or responses that were measured at the horizon could stop short of it.
    return np.where(np.isclose(mean_tokens, measured.mean_tokens(horizon), rtol=1e-4), 1.0, factors)


@lru_cache(maxsize=32)
def _scale_table(measured: ResponseLengths, horizon: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """In logarithms. The mean is straight until the longest meets the horizon, and flat once the shortest has."""
    bend = np.linspace(math.log(horizon / measured.longest), math.log(horizon / measured.percentiles[0]), 128)
    log_factors = np.append(-30, bend)
    lengths = measured.at((np.arange(2000) + 0.5) / 2000)
    return np.log(np.minimum(np.exp(log_factors)[:, None] * lengths, horizon).mean(axis=1)), log_factors


def _mean_tokens_by_version(config: Config) -> NDArray[np.float64]:
    """The policy sets the length, so it grows with the weights' version, from 0 to `steps`."""
    progress = np.minimum(np.arange(config.steps + 1) / max(1, config.steps - 1), 1)
    mean_tokens = config.mean_response_tokens * (1 + (config.length_growth - 1) * progress)
    return np.clip(mean_tokens, 1, config.horizon)


def _median_tokens(mean_tokens: NDArray[np.float64], config: Config) -> NDArray[np.float64]:
    """Invert the mean of a log-normal that is cut at the horizon, by a table of that rising function."""
    if config.length_spread < 1e-3:
        return mean_tokens
    log_means, log_medians = _cut_mean_table(config.length_spread)
    medians: NDArray[np.float64] = np.exp(
        np.interp(np.log(mean_tokens / config.horizon), log_means, log_medians)
    )
    return config.horizon * medians


@lru_cache(maxsize=32)
def _cut_mean_table(sigma: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """In logarithms of shares of the horizon. The mean bends within a few sigma of it, and is straight below."""
    log_medians = np.append(-30, np.linspace(-6 * sigma, 6 * sigma, 256))
    means = [
        math.exp(mu + sigma**2 / 2) * _normal_cdf(-mu / sigma - sigma) + _normal_cdf(mu / sigma)
        for mu in log_medians.tolist()
    ]
    return np.log(means), log_medians


def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2
