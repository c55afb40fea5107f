"""Mismatch feeds drift, the optimizer corrects it up to a capacity, and reward follows, in many seeded runs."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .compiled import entry_point
from .config import Config
from .constants import DRIFT, MISMATCH, DriftConstants
from .mismatch import Mismatch, optimizer_exposure

RUNS = 128
BAND = (0.1, 0.9)
REFERENCE_ROLLOUTS = 256
REFERENCE_TOKENS = 4096
MAX_DRIFT = 1000.0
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


class Ensemble(NamedTuple):
    drift: NDArray[np.float32]  # By step and run.
    reward: NDArray[np.float32]
    collapse_step: NDArray[np.float64]  # By run, from 1; infinite for a run that holds.
    latest: NDArray[np.float64]  # Each run's drift, skill and peak reward so far.


class Stability(NamedTuple):
    critical_ratio: float  # The critical mismatch over the actual one.
    collapse_risk: float
    collapse_step: int | None
    series: dict[str, NDArray[np.float64]]


def simulate_drift(
    config: Config, mismatch: Mismatch, length_tokens: NDArray[np.float64], constants: DriftConstants = DRIFT
) -> Stability:
    dynamics = _dynamics(config, mismatch, length_tokens, constants)
    shape = (config.steps, RUNS)
    ensemble = Ensemble(
        np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(RUNS), np.empty((3, RUNS))
    )
    critical_ratio = _critical_ratio(dynamics, ensemble)
    collapsed = evolve(dynamics, 1.0, ensemble)
    collapse_steps = np.sort(ensemble.collapse_step)
    collapsed_share = np.searchsorted(collapse_steps, np.arange(1, config.steps + 1), side="right") / RUNS
    return Stability(
        critical_ratio,
        collapse_risk=collapsed / RUNS,
        collapse_step=int(collapse_steps[RUNS // 2 - 1]) if collapsed >= RUNS // 2 else None,
        series=_band("reward", ensemble.reward)
        | _band("drift", ensemble.drift)
        | {"collapse_risk": collapsed_share},
    )


@entry_point
def evolve(dynamics: Dynamics, mismatch_scale: float, ensemble: Ensemble) -> int:
    """Fill in the ensemble with the mismatch scaled by a factor, and count the runs that collapse."""
    drifts, skills, peaks = ensemble.latest[0], ensemble.latest[1], ensemble.latest[2]
    for run in range(len(drifts)):
        drifts[run], ensemble.collapse_step[run] = 0.0, np.inf
        skills[run] = peaks[run] = dynamics.first_reward

    collapsed = 0
    for step in range(len(dynamics.gain)):
        gain, speed = mismatch_scale * dynamics.gain[step], dynamics.speed[step]
        for run in range(len(drifts)):
            drift = drifts[run]
            growth = gain * dynamics.run_gain[run] * (1 + drift + dynamics.noise[step, run])
            drift = min(max(drift + growth - dynamics.capacity * drift / (1 + drift), 0.0), MAX_DRIFT)
            health = 1 / (1 + (drift / dynamics.runaway_drift) ** 2)
            learned = min(speed * dynamics.run_speed[run], 1.0) * health
            skills[run] += learned * (dynamics.reward_ceiling - skills[run])
            reward = skills[run] * health
            drifts[run], peaks[run] = drift, max(peaks[run], reward)
            ensemble.drift[step, run], ensemble.reward[step, run] = drift, reward
            if reward < peaks[run] / 2 and ensemble.collapse_step[run] == np.inf:
                ensemble.collapse_step[run] = step + 1
                collapsed += 1
    return collapsed


def _critical_ratio(dynamics: Dynamics, ensemble: Ensemble) -> float:
    """Bisect for the scale at which half of the runs collapse. The first trial is 1, so margin and risk agree."""
    low, high = -32.0, 32.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        if evolve(dynamics, 2**middle, ensemble) >= RUNS // 2:
            high = middle
        else:
            low = middle
    return float(2 ** ((low + high) / 2))


def _dynamics(
    config: Config, mismatch: Mismatch, length_tokens: NDArray[np.float64], constants: DriftConstants
) -> Dynamics:
    correction, kept_samples = {
        "none": (constants.uncorrected_gain, 1.0),
        "truncated": (1.0, constants.truncated_samples),
        "masked": (constants.masked_gain, constants.masked_samples),
        "decoupled": (constants.decoupled_gain, constants.decoupled_samples),
    }[config.importance_correction]
    rollouts = config.batch_size * config.group_size / REFERENCE_ROLLOUTS
    effective = rollouts * kept_samples * np.exp(-2 * constants.weight_window_tokens * mismatch.kl)
    pace = (config.learning_rate / MISMATCH.reference_learning_rate) ** constants.rate_exponent
    length_factor = (length_tokens / REFERENCE_TOKENS) ** constants.length_exponent

    # Separate streams, so that a longer run begins as a shorter one does.
    shuffle, jitter, spikes = (np.random.default_rng([config.seed, stream]) for stream in (2, 3, 4))
    shape = (config.steps, RUNS)
    noise = jitter.standard_normal(shape, np.float32) * (constants.step_noise / math.sqrt(rollouts))
    spike = constants.spike_size * math.sqrt(mismatch.gradient_variance)
    noise[spikes.random(shape, np.float32) < constants.spike_chance] += spike
    noise *= optimizer_exposure(config)

    spread = np.exp(constants.run_spread * RUN_QUANTILES)
    quality = math.exp(-constants.sampler_damage * mismatch.sampler_kl)
    return Dynamics(
        gain=constants.gain * correction * pace * length_factor * sum(mismatch.harm.values()),
        speed=constants.learning_speed * pace * 2 * effective / (1 + effective / config.minibatches),
        run_gain=spread,
        run_speed=shuffle.permutation(spread),
        noise=noise,
        capacity=float(constants.capacity),
        runaway_drift=float(constants.runaway_drift),
        first_reward=constants.first_reward,
        reward_ceiling=constants.first_reward + (constants.reward_ceiling - constants.first_reward) * quality,
    )


def _band(name: str, values: NDArray[np.float32]) -> dict[str, NDArray[np.float64]]:
    ordered = np.sort(values, axis=1)
    low, median, high = (
        ordered[:, round(share * (RUNS - 1))].astype(float) for share in (BAND[0], 0.5, BAND[1])
    )
    return {name: median, f"{name}_low": low, f"{name}_high": high}
