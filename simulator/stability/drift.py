"""Mismatch feeds drift, the optimizer corrects it up to a capacity, and reward follows, in many seeded runs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..jit import entry_point
from ..pacing import checkpoint
from .dynamics import RUNS, Dynamics

BAND = (0.1, 0.9)
MAX_DRIFT = 1000.0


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


def simulate_drift(dynamics: Dynamics) -> Stability:
    ensemble = empty_ensemble(dynamics)
    critical_ratio = _critical_ratio(dynamics, ensemble)
    collapsed = evolve(dynamics, 1.0, ensemble)
    collapse_steps = np.sort(ensemble.collapse_step)
    collapsed_share = (
        np.searchsorted(collapse_steps, np.arange(1, len(dynamics.gain) + 1), side="right") / RUNS
    )
    return Stability(
        critical_ratio,
        collapse_risk=collapsed / RUNS,
        collapse_step=int(collapse_steps[RUNS // 2 - 1]) if collapsed >= RUNS // 2 else None,
        series=_band("reward", ensemble.reward)
        | _band("drift", ensemble.drift)
        | {"collapse_risk": collapsed_share},
    )


def reward_curve(run: Dynamics) -> NDArray[np.float32]:
    """Of a single run, by step."""
    ensemble = empty_ensemble(run)
    evolve(run, 1.0, ensemble)
    return ensemble.reward[:, 0]


def empty_ensemble(dynamics: Dynamics) -> Ensemble:
    steps, runs = dynamics.noise.shape
    curves = np.empty((2, steps, runs), np.float32)
    return Ensemble(curves[0], curves[1], np.empty(runs), np.empty((3, runs)))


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
        checkpoint()
        middle = (low + high) / 2
        if evolve(dynamics, 2**middle, ensemble) >= RUNS // 2:
            high = middle
        else:
            low = middle
    return float(2 ** ((low + high) / 2))


def _band(name: str, values: NDArray[np.float32]) -> dict[str, NDArray[np.float64]]:
    checkpoint()
    ordered = np.sort(values, axis=1)
    low, median, high = (
        ordered[:, round(share * (RUNS - 1))].astype(float) for share in (BAND[0], 0.5, BAND[1])
    )
    return {name: median, f"{name}_low": low, f"{name}_high": high}
