"""Drift grows with the load and with itself, and the optimizer corrects it up to a capacity:

    d(drift) / d(time) = load * (1 + drift) - 4 * drift / (1 + drift)

Under a load of 1, drift settles below TIPPING_DRIFT. Above, it passes that and then grows exponentially.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import odeint

from .mismatch import Numbers

TIPPING_DRIFT = 1.0
COLLAPSE_DRIFT = 6.0  # Half of the reward is lost here.
# The learning rate sets how fast the weights move, and the load mostly where to. So the equation's time is divided
# by this power of a setting's typical load. Undamped, the riskiest published runs come out several times too early.
DAMPING = 0.5


def time_to(drift: float, load: Numbers) -> Numbers:
    """The equation's integral from no drift, for a load above 1."""
    root = 2 * np.sqrt(load - 1)

    def integral(size: float) -> Numbers:
        return np.log(load * size**2 - 4 * size + 4) / 2 + 2 / root * np.arctan((load * size - 2) / root)

    return (integral(1 + drift) - integral(1.0)) / load


def critical_log_load(time: Numbers, drift: float = COLLAPSE_DRIFT, damping: float = 0.0) -> Numbers:
    """The load that takes a run to this drift in just `time / load**damping`."""
    log_times, log_loads = _inverse(drift)
    log_times = log_times + damping * log_loads
    return np.interp(np.log(time), log_times, log_loads)


@cache
def _inverse(drift: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    log_loads = np.geomspace(40, 1e-9, 2000)
    return np.log(time_to(drift, np.exp(log_loads))), log_loads


def grow(log_load: float, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The logarithm of 1 + drift, which doesn't overflow."""
    load = math.exp(log_load)

    def slope(level: NDArray[np.float64], _: float) -> float:
        share = math.exp(-max(level.item(), 0.0))
        return 1 - 4 * share * (1 - share) / load

    return np.asarray(odeint(slope, 0.0, load * np.append(0, times), rtol=1e-5, atol=1e-9)[1:, 0])


def learning_share(level: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of a healthy run's progress, at this level of `grow`. None is left once the run has tipped."""
    return np.maximum(0, 1 - (level / math.log1p(TIPPING_DRIFT)) ** 2)


def health(level: NDArray[np.float64]) -> NDArray[np.float64]:
    """The share of its peak reward that a run keeps."""
    tipping, collapse = math.log1p(TIPPING_DRIFT), math.log1p(COLLAPSE_DRIFT)
    return 1 / (1 + (np.maximum(level - tipping, 0) / (collapse - tipping)) ** 2)
