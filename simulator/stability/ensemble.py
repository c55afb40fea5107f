"""The runs that a user might get. Each has its own constants, stack and luck, given what is known.

The draws depend on what is known and never on the setting asked about, so two settings are compared draw by draw.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri, softmax

from .constants import CONSTANTS, DRIFT_NAMES, Constants
from .drift import critical_log_load
from .load import Exposure, log_load, pace
from .mismatch import Numbers

DRAWS, STACKS = 256, 2048
GOLDEN = (5**0.5 - 1) / 2  # Its multiples fill the unit interval more evenly than random numbers do.


def _standard_draws(columns: int) -> NDArray[np.float64]:
    """With a mean of exactly 0 and a covariance of exactly 1."""
    half = np.linalg.qr(np.random.default_rng(0).standard_normal((DRAWS // 2, columns)))[0]
    return np.asarray(np.vstack([half, -half]) * math.sqrt(DRAWS / 2))


# These are all in standard deviations.
CONSTANT_DRAWS, ROUNDING_DRAWS = np.split(_standard_draws(len(DRIFT_NAMES) + 2).T, [len(DRIFT_NAMES)])
STACK_DRAWS = ndtri((np.arange(STACKS) * GOLDEN + 0.5) % 1)
STACK_NODES = np.linspace(-8, 8, 49)[:, None]
LOAD_NODES = np.linspace(-5, 5, 41)


class Observation(NamedTuple):
    exposure: Exposure
    steps: int
    collapsed: bool  # By then.
    runs: int = 1


class Loads(NamedTuple):
    """How a setting's log load is distributed over runs. That is near normal, so probits interpolate well."""

    nodes: NDArray[np.float64]
    probits: NDArray[np.float64]

    def quantile(self, share: float) -> float:
        return float(np.interp(ndtri(share), self.probits, self.nodes))

    def share_above(self, log_load: Numbers) -> Numbers:
        return ndtr(-np.interp(log_load, self.nodes, self.probits))


class Ensemble:
    """What is known weighs the draws of the constants. Under each, it leaves the stack's effect about normal."""

    def __init__(self, constants: Constants, observations: Sequence[Observation] = ()) -> None:
        self.constants = constants
        mode = np.array([getattr(constants.drift, name) for name in DRIFT_NAMES])
        values = mode[:, None] * np.exp(constants.scatter @ CONSTANT_DRAWS)
        drift = replace(constants.drift, **dict(zip(DRIFT_NAMES, values, strict=True)))
        self._drawn = constants._replace(drift=drift)

        stacks = STACK_NODES * drift.stack_spread  # By node and draw.
        log_weights = np.zeros_like(stacks) - STACK_NODES**2 / 2
        for seen in observations:
            excess = log_load(seen.exposure, self._drawn) + stacks - self.critical(seen.exposure, seen.steps)
            log_weights += seen.runs * log_ndtr((excess if seen.collapsed else -excess) / drift.run_spread)
        self._weights, within_draw = softmax(log_weights).sum(axis=0), softmax(log_weights, axis=0)
        self._stack = (within_draw * stacks).sum(axis=0)
        self._stack_sd = np.sqrt((within_draw * (stacks - self._stack) ** 2).sum(axis=0))

    def critical(self, exposure: Exposure, steps: Numbers) -> Numbers:
        """The log load that collapses a run at just these steps.

        One pace for all runs keeps them in the order of their loads, so a band's edge is itself a run.
        """
        return critical_log_load(pace(exposure, self.constants) * steps)

    def loads(self, exposure: Exposure) -> Loads:
        means, spreads = self._means(exposure), np.hypot(self._stack_sd, self._drawn.drift.run_spread)
        mean = self._weights @ means
        nodes = mean + LOAD_NODES * math.sqrt(self._weights @ ((means - mean) ** 2 + spreads**2))
        return Loads(nodes, ndtri(ndtr((nodes[:, None] - means) / spreads) @ self._weights))

    def risk(self, exposure: Exposure, steps: int) -> float:
        return float(self.loads(exposure).share_above(self.critical(exposure, steps)))

    def chances(self, exposure: Exposure, steps: int) -> NDArray[np.float64]:
        """For equally likely stacks, each with its constants, the risk that someone who knew them would give."""
        draws = np.searchsorted(np.cumsum(self._weights), (np.arange(STACKS) + 0.5) / STACKS)
        log_loads = self._means(exposure)[draws] + self._stack_sd[draws] * STACK_DRAWS
        spreads = np.asarray(self._drawn.drift.run_spread)[draws]
        return np.asarray(ndtr((log_loads - self.critical(exposure, steps)) / spreads))

    def _means(self, exposure: Exposure) -> Numbers:
        """Of the log load, by draw."""
        drawn = exposure._replace(
            weights_kl=exposure.weights_kl * np.exp(exposure.weights_log_sd * ROUNDING_DRAWS[0]),
            activations_kl=exposure.activations_kl * np.exp(exposure.activations_log_sd * ROUNDING_DRAWS[1]),
        )
        return log_load(drawn, self._drawn) + self._stack


def draw_ensemble(constants: Constants, observations: Sequence[Observation]) -> Ensemble:
    """The settings of one workload share theirs, except while the constants are being tuned."""
    if constants is CONSTANTS:
        return _shipped_ensemble(tuple(observations))
    return Ensemble(constants, observations)


@lru_cache(maxsize=16)
def _shipped_ensemble(observations: tuple[Observation, ...]) -> Ensemble:
    return Ensemble(CONSTANTS, observations)
