"""Measured response lengths, as percentiles that are few enough for a link."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_serializer

from ...errors import InputError
from ...parsing.knobs import Knob
from .table import CustomTable

MAX_TOKENS = 1_048_576
# Closer in the tail, since a batch waits for its longest rollout. They belong to link version 1.
PERCENTS = (*range(0, 90, 2), *range(90, 100), 99.5, 99.8, 99.9, 100)
SHARES = np.array(PERCENTS) / 100


def _read_percentiles(value: object) -> tuple[int, ...]:
    if isinstance(value, str):  # As a link writes them.
        value = [
            int(item) if item.isdecimal() and len(item) < 8 else None
            for item in value.split(",", len(PERCENTS))
        ]
    if (
        isinstance(value, list | tuple)
        and len(value) == len(PERCENTS)
        and all(type(item) is int for item in value)
        and all(shorter <= longer for shorter, longer in pairwise([1, *value, MAX_TOKENS]))
    ):
        return tuple(value)
    raise InputError(
        f"response_lengths.percentiles must be {len(PERCENTS)} rising lengths, as halfbyte wrote them. "
        "Copy them whole, or give the file of lengths again.",
        knob="response_lengths",
    )


class ResponseLengths(CustomTable):
    owner = "response_lengths"

    count: int = Knob("Lengths", "Responses", "How many were measured.", bounds=(1, 10**12)).field()
    percentiles: tuple[int, ...] = Knob(
        "Lengths", "Percentiles", "Lengths at fixed percentiles, from 0 to 100.", build=_read_percentiles
    ).field()

    @classmethod
    def read(cls, value: object) -> Self:
        """Its own fields, or a list of lengths."""
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if not isinstance(value, list | tuple):
            return super().read(value)
        if not value or not all(type(item) in (int, float) and 0 <= item <= MAX_TOKENS for item in value):
            raise InputError(
                f"response_lengths must list numbers of tokens, from 0 to {MAX_TOKENS:,}. Check its entries.",
                knob=cls.owner,
            )
        return cls.from_lengths(value)

    @classmethod
    def from_lengths(cls, tokens: ArrayLike) -> Self:
        # An empty response still ends with a token.
        lengths = np.maximum(np.asarray(tokens, dtype=np.float64), 1)
        percentiles = np.quantile(lengths, SHARES, method="hazen")  # The method that keeps a sample's mean.
        return cls(count=len(lengths), percentiles=np.rint(percentiles).astype(int).tolist())

    @model_serializer
    def as_dict(self) -> dict[str, Any]:
        return {"count": self.count, "percentiles": list(self.percentiles)}

    @property
    def longest(self) -> int:
        return self.percentiles[-1]

    @property
    def capped_share(self) -> float:
        """Of the responses, those that all stop at the longest length."""
        return 1 - float(SHARES[self.percentiles.index(self.longest)])

    @property
    def spread(self) -> float:
        """The sigma of a log-normal with the same variance for its mean."""
        lengths = self.at((np.arange(2000) + 0.5) / 2000)
        return float(np.sqrt(np.log1p(lengths.var() / lengths.mean() ** 2)))

    def at(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The length below which each share of the responses lies."""
        lengths: NDArray[np.float64] = np.interp(shares, SHARES, self.percentiles)
        return lengths

    def mean_tokens(self, horizon: float) -> float:
        """After the cut at the horizon. Between two percentiles, lengths are spread evenly."""
        total = 0.0
        for (start, end), (low, high) in zip(pairwise(PERCENTS), pairwise(self.percentiles), strict=True):
            if low >= horizon:
                total += (end - start) * horizon
            else:
                excess = (high - horizon) ** 2 / (high - low) if high > horizon else 0
                total += (end - start) * (low + high - excess) / 2
        return min(horizon, max(1.0, round(total / 100, 2)))
