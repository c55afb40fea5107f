"""Figures with 95% confidence intervals. Tokens of one sequence are correlated, so the unit is the sequence."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def at_least_zero(self) -> "Estimate":
        return Estimate(*(max(number, 0.0) for number in self))


def jackknife(estimator: Callable[[Tensor], Tensor], sequences: int) -> Estimate:
    """`estimator` takes a mask of the sequences to use. Its error comes from leaving out one at a time."""
    everything = torch.ones(sequences, dtype=torch.bool)
    value = float(estimator(everything))
    without = torch.stack([estimator(torch.arange(sequences) != index) for index in range(sequences)])
    margin = student_t(sequences - 1) * math.sqrt((sequences - 1) * float(without.var(correction=0)))
    return Estimate(value, value - margin, value + margin)


def ratio(sums: Tensor, weights: Tensor) -> Estimate:
    """The ratio of two totals, such as KL to tokens, from each sequence's part in them."""
    return jackknife(lambda kept: sums[kept].sum() / weights[kept].sum(), len(sums))


def student_t(freedom: int) -> float:
    """The 97.5% quantile, by Abramowitz and Stegun 26.7.5: within 0.2% from three degrees of freedom."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / math.pow(freedom, power) for power, term in enumerate(terms))
