"""The rates at which a configuration drifts and learns: in its typical run, and in an ensemble around that."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from .constants import CONSTANTS, Constants, DriftConstants
from .mismatch import Mismatch, fragility, relative_rate, soft_minimum
from .weighting import WeightedKl, optimizer_exposure, relative_batch

RUNS = 128
REFERENCE_TOKENS = 4096
# Evenly spaced quantiles, so that the risk carries less sampling noise than random draws would give it.
RUN_QUANTILES = np.array([NormalDist().inv_cdf((run + 0.5) / RUNS) for run in range(RUNS)])


class Dynamics(NamedTuple):
    gain: NDArray[np.float64]  # By step, with the mismatch multiplied in.
    speed: NDArray[np.float64]
    run_gain: NDArray[np.float64]  # By run.
    run_speed: NDArray[np.float64]
    noise: NDArray[np.float32]  # By step and run.
    capacity: float
    runaway_drift: float
    first_reward: float
    reward_ceiling: float


def typical_run(
    config: Config,
    mismatch: Mismatch,
    weighted_kl: WeightedKl,
    length_tokens: NDArray[np.float64],
    constants: Constants,
) -> Dynamics:
    """One run, with each random quantity at its mean."""
    drift, reward = constants.drift, constants.reward
    correction, kept_samples = {
        "none": (drift.uncorrected_gain, 1.0),
        "truncated": (1.0, reward.truncated_samples),
        "masked": (drift.masked_gain, reward.masked_samples),
        "decoupled": (drift.decoupled_gain, reward.decoupled_samples),
    }[config.importance_correction]
    rate = relative_rate(config, constants.mismatch)
    pace = soft_minimum(
        rate**drift.rate_exponent * config.minibatches**drift.updates_exponent, drift.pace_limit
    )
    length_factor = (length_tokens / REFERENCE_TOKENS) ** drift.length_exponent
    gain = drift.gain * correction * pace * length_factor * fragility(config, constants.mismatch)
    samples = relative_batch(config) * kept_samples * np.exp(-2 * reward.weight_window_tokens * mismatch.kl)
    mean_noise = drift.spike_chance * _spike(mismatch, drift) * optimizer_exposure(config, drift)
    return Dynamics(
        gain=gain * sum(weighted_kl.values()),
        speed=reward.learning_speed * rate * 2 * samples / (1 + samples / config.minibatches),
        run_gain=np.ones(1),
        run_speed=np.ones(1),
        noise=np.full((config.steps, 1), mean_noise, np.float32),
        capacity=float(drift.capacity),
        runaway_drift=float(drift.runaway_drift),
        first_reward=reward.first_reward,
        reward_ceiling=_reward_ceiling(config, mismatch, constants),
    )


def many_runs(typical: Dynamics, config: Config, mismatch: Mismatch, constants: DriftConstants) -> Dynamics:
    # Separate streams, so that a longer run begins as a shorter one does.
    shuffle, normal, spikes = (np.random.default_rng([config.seed, stream]) for stream in (2, 3, 4))
    shape = (config.steps, RUNS)
    noise = normal.standard_normal(shape, np.float32)
    noise *= constants.step_noise / math.sqrt(relative_batch(config))
    noise[spikes.random(shape, np.float32) < constants.spike_chance] += _spike(mismatch, constants)
    noise *= optimizer_exposure(config, constants)
    spread = np.exp(constants.run_spread * RUN_QUANTILES)
    return typical._replace(run_gain=spread, run_speed=shuffle.permutation(spread), noise=noise)


def jitter_share(config: Config, constants: Constants = CONSTANTS) -> float:
    """Of the reward's rise, the part that is lost as long, noisy updates keep the policy off its optimum."""
    rate = relative_rate(config, constants.mismatch)
    variance = (rate * optimizer_exposure(config, constants.drift)) ** 2 / relative_batch(config)
    return 1 - math.exp(-constants.reward.jitter_damage * variance)


def _spike(mismatch: Mismatch, constants: DriftConstants) -> float:
    return constants.spike_size * math.sqrt(mismatch.gradient_variance)


def _reward_ceiling(config: Config, mismatch: Mismatch, constants: Constants) -> float:
    """Worse samples teach less, and so do stale ones, which get clipped."""
    reward, exposure = constants.reward, optimizer_exposure(config, constants.drift)
    # In the lab, what rounding costs grows with the rate, and depends on the optimizer.
    pressure = soft_minimum(relative_rate(config, constants.mismatch), constants.drift.pace_limit) * exposure
    rounding = reward.sampler_damage * mismatch.sampler_kl * pressure
    rounding *= 1 - reward.noise_relief if config.adaptive_noise else 1
    # The allowed lag, not the reached one: AReaL's scores go on falling after its throughput has flattened.
    clipping = reward.clipping_damage * float(mismatch.allowed_stale_kl.mean())
    clipping *= 1 if config.importance_correction == "none" else reward.reweighted_share
    kept = math.exp(-rounding - clipping) * (1 - jitter_share(config, constants))
    return reward.first_reward + (reward.reward_ceiling - reward.first_reward) * kept
