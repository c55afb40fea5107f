"""Figures with 95% confidence intervals. Tokens of one sequence are correlated, so the unit is the sequence."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

Z_95 = NormalDist().inv_cdf(0.975)
MAX_RELATIVE_ERROR = 10.0


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, margin: float) -> "Estimate":
        return cls(value, value - margin, value + margin)

    @property
    def margin(self) -> float:
        return self.high - self.value

    @property
    def relative_error(self) -> float:
        """The standard error over the value, widened as the interval is where sequences are few."""
        if self.value <= 0:
            return MAX_RELATIVE_ERROR if self.margin else 0.0
        return min(self.margin / Z_95 / self.value, MAX_RELATIVE_ERROR)

    def at_least_zero(self) -> "Estimate":
        return Estimate(*(max(number, 0.0) for number in self))


def jackknife(estimator: Callable[[Tensor], Tensor], sequences: int) -> Estimate:
    """`estimator` takes a mask of the sequences to use. Its error comes from leaving out one at a time."""
    without = torch.stack([estimator(torch.arange(sequences) != index) for index in range(sequences)])
    return _from_leaving_out(estimator(torch.ones(sequences, dtype=torch.bool)), without)


def ratio(sums: Tensor, weights: Tensor) -> Estimate:
    """The ratio of two totals, such as KL to tokens, from each sequence's part in them."""
    return _from_leaving_out(sums.sum() / weights.sum(), (sums.sum() - sums) / (weights.sum() - weights))


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Of independent estimates from equally many sequences."""
    margin = math.hypot(*(each.margin for each in estimates)) / len(estimates)
    return Estimate.around(sum(each.value for each in estimates) / len(estimates), margin)


def _from_leaving_out(value: Tensor, without: Tensor) -> Estimate:
    freedom = len(without) - 1
    return Estimate.around(
        float(value), student_t(freedom) * math.sqrt(freedom * float(without.var(correction=0)))
    )


def student_t(freedom: int) -> float:
    """The 97.5% quantile, by Abramowitz and Stegun 26.7.5: within 0.2% from three degrees of freedom."""
    z = Z_95
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / math.pow(freedom, power) for power, term in enumerate(terms))
