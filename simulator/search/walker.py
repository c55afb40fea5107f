"""Coordinate ascent: turn one knob at a time, and keep what helps.

A hard risk limit would stop a walker wherever it first touched it. So a walker pays for mismatch instead, little
far below the limit and steeply beyond, and can trade one knob's share of the margin for another's.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..errors import Changes
from .goal import PRICE_OF_A_CHANGE
from .moves import moves_along
from .space import Point, Space
from .trials import Trial, Trials

# At the limit, 1% more mismatch must buy this many percent of speed.
PRICE_OF_MISMATCH = 0.5
GENTLE, STEEP = 3, 10  # Powers of the mismatch in that price.
LOG_SPEED_OF_A_MISS = -100  # Below that of any run that reaches its target.


def score(trial: Trial, trials: Trials, steepness: float, reach: float = 1.0) -> float:
    """`reach` is the mismatch that counts as the limit, over the real limit's."""
    speed = trials.goal.speed(trial.figures)
    log_speed = math.log(speed) if speed else LOG_SPEED_OF_A_MISS + 10 * trial.figures.peak_reward
    share_of_limit = (1 - trial.figures.stability_margin) / (1 - trials.least_margin) / reach
    price = PRICE_OF_MISMATCH * math.pow(share_of_limit, steepness) / steepness
    return log_speed - price - PRICE_OF_A_CHANGE * len(trial.point.changes)


@dataclass
class Walker:
    """Its walks yield the points that they need run before they can go on."""

    space: Space
    trials: Trials
    wanted: Changes  # Unlike a point, it remembers a knob while that is inactive.
    reach: float = 1.0
    trial: Trial | None = None

    def score(self, steepness: float) -> float:
        return score(self.trial, self.trials, steepness, self.reach) if self.trial else -math.inf

    def sweep(self, names: Iterable[str], steepness: float) -> Iterator[list[Point]]:
        if self.trial is None:
            yield from self._take_best([{}], steepness)
        for name in names:
            before = None
            while self.trial is not before and self.trial:
                before = self.trial
                yield from self._take_best(moves_along(self.space, before.point, name), steepness)
                if isinstance(before.point.values.get(name), str | bool):  # All its values have been tried.
                    break

    def _take_best(self, moves: list[Changes], steepness: float) -> Iterator[list[Point]]:
        points = [point for move in moves if (point := self.space.settle(self.wanted | move))]
        yield points
        for trial in filter(None, map(self.trials.by_point.get, points)):
            if score(trial, self.trials, steepness, self.reach) > self.score(steepness):
                self.trial = trial
        if self.trial:
            point = self.trial.point
            self.wanted |= {name: value for name, value in point.values.items() if name not in point.inactive}


def best_first(walkers: list[Walker]) -> list[Walker]:
    """Only one of those that stand on the same point."""
    distinct = {walker.trial.point: walker for walker in walkers if walker.trial}
    return sorted(distinct.values(), key=lambda walker: walker.score(GENTLE), reverse=True)
