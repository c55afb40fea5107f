"""Robust least squares on the logarithms of one group's tuned constants, held near their priors."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from ..catalogue.constants import tuned_names

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Group = TypeVar("Group", bound="DataclassInstance")
Vector = NDArray[np.float64]


def solve(start: Group, residuals: Callable[[Group], Vector], doubt_share: float | None = None) -> Group:
    """`residuals` are in standard deviations. Past two they count less and less: the sources contradict each other.

    With `doubt_share`, `start` stands in for the priors, with that share of their doubt.
    """
    priors = as_vector(start if doubt_share else type(start)())
    sigmas = (doubt_share or 1) * np.log(doubts(start))

    def constants_at(deviations: Vector) -> Group:
        return with_values(start, priors * np.exp(deviations * sigmas))

    def objective(deviations: Vector) -> Vector:
        errors = residuals(constants_at(deviations))
        # The Cauchy loss, applied here so that it spares the priors.
        return np.concatenate([np.sign(errors) * 2 * np.sqrt(np.log1p(errors**2 / 4)), deviations])

    first = np.log(as_vector(start) / priors) / sigmas
    # Shifted away from 0, since SciPy's finite-difference step is relative.
    found = least_squares(lambda shifted: objective(shifted - 10), first + 10, diff_step=1e-3, ftol=1e-4)
    return constants_at(found.x - 10)


def as_vector(group: Group) -> Vector:
    return np.array([getattr(group, name) for name in tuned_names(group)])


def doubts(group: Group) -> Vector:
    return np.array([item.metadata["doubt"] for item in fields(group) if item.metadata["basis"] == "tuned"])


def with_values(group: Group, values: Vector) -> Group:
    return replace(group, **dict(zip(tuned_names(group), values.tolist(), strict=True)))
