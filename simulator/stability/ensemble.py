"""The runs that a user might get. Each has its own constants, stack and luck, given what is known.

The draws depend on what is known and never on the setting asked about, so two settings are compared run by run.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri

from .constants import CONSTANTS, DRIFT_NAMES, Constants
from .drift import critical_log_load
from .load import Exposure, log_load, pace
from .mismatch import Numbers

DRAWS, RUNS = 256, 2048
GOLDEN = (5**0.5 - 1) / 2  # Its multiples fill the unit interval more evenly than random numbers do.
SILVER = 2**0.5 - 1  # So do these, and independently.


def _standard_draws(columns: int) -> NDArray[np.float64]:
    """With a mean of exactly 0 and a covariance of exactly 1."""
    half = np.linalg.qr(np.random.default_rng(0).standard_normal((DRAWS // 2, columns)))[0]
    return np.asarray(np.vstack([half, -half]) * math.sqrt(DRAWS / 2))


CONSTANT_DRAWS, ROUNDING_DRAWS = np.split(_standard_draws(len(DRIFT_NAMES) + 2).T, [len(DRIFT_NAMES)])
# By node and draw, in standard deviations. Each draw's nodes are shifted, so that together they leave no gaps.
STACK_NODES = (np.arange(-24, 24)[:, None] + np.arange(DRAWS) * GOLDEN % 1) / 3
LUCK = ndtri((np.arange(RUNS) * GOLDEN + 0.5) % 1)


class Observation(NamedTuple):
    exposure: Exposure
    steps: int
    collapsed: bool  # By then.
    runs: int = 1


class Ensemble:
    """`good_news` counts as `observations` do, but only the runs that it refutes are drawn again.

    Drawing all of them again would move a risk by half a point either way, which is more than weak news is worth.
    """

    def __init__(
        self,
        constants: Constants,
        observations: Sequence[Observation] = (),
        good_news: Sequence[Observation] = (),
    ) -> None:
        self.constants = constants
        mode = np.array([getattr(constants.drift, name) for name in DRIFT_NAMES])
        values = mode[:, None] * np.exp(constants.scatter @ CONSTANT_DRAWS)
        drawn = dict(zip(DRIFT_NAMES, values, strict=True))
        # One pace for all runs keeps them in the order of their loads, so a band's edge is itself a run.
        drawn["response"] = constants.drift.response
        self._drawn = constants._replace(drift=replace(constants.drift, **drawn))

        stacks, log_weights = STACK_NODES * drawn["stack_spread"], -(STACK_NODES**2) / 2

        def log_chance(seen: Observation) -> NDArray[np.float64]:
            excess = log_load(seen.exposure, self._drawn) + stacks - self.critical(seen.exposure, seen.steps)
            signed = excess if seen.collapsed else -excess
            return np.asarray(seen.runs * log_ndtr(signed / drawn["run_spread"]))

        for seen in observations:
            log_weights += log_chance(seen)
        cells = _resample(log_weights, RUNS)
        for place, seen in enumerate(good_news):
            log_weights += (log_chances := log_chance(seen))
            chances = np.exp(log_chances.ravel()[cells])
            refuted = (np.arange(RUNS) * SILVER + place * GOLDEN + 0.5) % 1 > chances
            cells[refuted] = _resample(log_weights, int(refuted.sum()))
        self._draw, self._stack = cells % DRAWS, stacks.ravel()[cells]
        self._spread = drawn["run_spread"][self._draw]

    def critical(self, exposure: Exposure, steps: Numbers) -> Numbers:
        """The log load that collapses a run at just these steps."""
        return critical_log_load(pace(exposure, self.constants) * steps)

    def log_loads(self, exposure: Exposure) -> NDArray[np.float64]:
        """By run."""
        return np.asarray(self._before_luck(exposure) + self._spread * LUCK)

    def chances(self, exposure: Exposure, steps: int) -> NDArray[np.float64]:
        """For each run's constants and stack, the risk that someone who knew them would give."""
        excess = self._before_luck(exposure) - self.critical(exposure, steps)
        return np.asarray(ndtr(excess / self._spread))

    def risk(self, exposure: Exposure, steps: int) -> float:
        return float(np.mean(self.log_loads(exposure) >= self.critical(exposure, steps)))

    def _before_luck(self, exposure: Exposure) -> Numbers:
        drawn = exposure._replace(
            weights_kl=exposure.weights_kl * np.exp(exposure.weights_log_sd * ROUNDING_DRAWS[0]),
            activations_kl=exposure.activations_kl * np.exp(exposure.activations_log_sd * ROUNDING_DRAWS[1]),
        )
        return log_load(drawn, self._drawn)[self._draw] + self._stack


def draw_ensemble(
    constants: Constants, observations: Sequence[Observation], good_news: Sequence[Observation]
) -> Ensemble:
    """The settings of one workload share theirs, except while the constants are being tuned."""
    if constants is CONSTANTS:
        return _shipped_ensemble(tuple(observations), tuple(good_news))
    return Ensemble(constants, observations, good_news)


@lru_cache(maxsize=16)
def _shipped_ensemble(observations: tuple[Observation, ...], good_news: tuple[Observation, ...]) -> Ensemble:
    return Ensemble(CONSTANTS, observations, good_news)


def _resample(log_weights: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    shares = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.asarray(np.searchsorted(shares, (np.arange(count) + 0.5) / count * shares[-1]))
