"""The posterior of the drift constants, by Laplace's approximation.

A study shares one stack effect, which a quadrature integrates out. A run says that it had collapsed by some step,
or had not by its last. The exact step informs only the pace, in a term of its own: studies choose their length to
suit their collapses, so a survival likelihood forecasts the outcomes worse than the base rate does.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp

from ..stability.constants import DRIFT_NAMES, Constants, DriftConstants
from ..stability.drift import COLLAPSE_DRIFT, DAMPING, critical_log_load, time_to
from ..stability.ensemble import Observation
from ..stability.load import Exposure, log_load, pace, undamped_pace
from .solver import Vector, as_vector

PRIORS = as_vector(DriftConstants())
DOUBTS = np.log([item.metadata["doubt"] for item in fields(DriftConstants)])
NODES = np.linspace(-4, 4, 17)
LOG_NODE_WEIGHTS = -(NODES**2) / 2 - logsumexp(-(NODES**2) / 2)
NUDGE, WIDE_NUDGE = 1e-5, 0.05  # For the gradient and the curvature, in the priors' standard deviations.
# Published collapses are timed against a run at twice its capacity.
TYPICAL_TIME = time_to(COLLAPSE_DRIFT, 2.0) * 2**DAMPING
# In logarithms. They scatter by 0.9, but a closer fit to the steps forecasts the outcomes worse.
STEP_SIGMA = 1.5


class Evidence(NamedTuple):
    study: str
    observation: Observation
    weight: float
    is_exact: bool  # Whether it collapsed at just those steps.


def fit_posterior(evidence: Sequence[Evidence], start: Constants) -> Constants:
    energy = Energy(evidence, start)
    first = np.log(as_vector(start.drift) / PRIORS) / DOUBTS
    mode = minimize(energy.with_gradient, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    gradient = energy.with_gradient(mode)[1]
    slopes = np.array([energy.with_gradient(mode + nudge)[1] for nudge in WIDE_NUDGE * np.eye(len(mode))])
    curvature = (slopes - gradient) / WIDE_NUDGE
    # Data can't leave us less sure than the prior, though the curvature at one point may say so.
    precisions, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    covariance = directions / np.maximum(precisions, 1) @ directions.T
    values = dict(zip(DRIFT_NAMES, (PRIORS * np.exp(DOUBTS * mode)).tolist(), strict=True))
    return start.with_values(values)._replace(scatter=DOUBTS[:, None] * np.linalg.cholesky(covariance))


class Energy:
    """The negative log posterior, of many points at once. A point is in the priors' standard deviations."""

    def __init__(self, evidence: Sequence[Evidence], constants: Constants) -> None:
        self.constants = constants
        exposures, steps, collapsed, _ = zip(*(each.observation for each in evidence), strict=True)
        self.exposure = Exposure._make(map(np.array, zip(*exposures, strict=True)))
        self.steps, self.signs = np.array(steps), np.where(collapsed, 1.0, -1.0)
        studies = np.array([each.study for each in evidence])
        members = np.unique(studies)[:, None] == studies
        self.weights = members * [each.weight for each in evidence]
        # A study's collapses share a pace, so together they count as one.
        exact = members * [each.is_exact for each in evidence]
        self.step_weights = (exact / np.maximum(exact.sum(axis=1, keepdims=True), 1)).sum(axis=0)

    def __call__(self, points: NDArray[np.float64]) -> Vector:
        values = (PRIORS * np.exp(DOUBTS * points)).T[..., None]  # By constant, point and case.
        drift = replace(self.constants.drift, **dict(zip(DRIFT_NAMES, values, strict=True)))
        trial = self.constants._replace(drift=drift)
        excess = log_load(self.exposure, trial) - critical_log_load(pace(self.exposure, trial) * self.steps)
        by_node = (excess + NODES[:, None, None] * drift.stack_spread) / drift.run_spread
        by_study = log_ndtr(self.signs * by_node) @ self.weights.T + LOG_NODE_WEIGHTS[:, None, None]
        lateness = np.log(undamped_pace(self.exposure, trial) * self.steps / TYPICAL_TIME) / STEP_SIGMA
        squares = (points**2).sum(axis=1) + lateness**2 @ self.step_weights
        return np.asarray(squares / 2 - logsumexp(by_study, axis=0).sum(axis=1))

    def with_gradient(self, point: Vector) -> tuple[float, Vector]:
        here, *around = self(np.vstack([point, point + NUDGE * np.eye(len(point))]))
        return here, (np.array(around) - here) / NUDGE
