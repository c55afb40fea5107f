"""Coordinate ascent: turn one knob at a time, and keep what helps.

A hard risk limit would stop a walker wherever it first touched it. So a walker pays for mismatch instead, little
far below the limit and steeply beyond, and can trade one knob's share of the margin for another's.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..config import KNOBS
from ..errors import Changes, Value
from .goal import PRICE_OF_A_CHANGE
from .space import Point, Space
from .trials import Trial, Trials

# At the limit, 1% more mismatch must buy this many percent of speed.
PRICE_OF_MISMATCH = 0.5
GENTLE, STEEP = 3, 10  # Powers of the mismatch in that price.
LOG_SPEED_OF_A_MISS = -100  # Below that of any run that reaches its target.
FORMAT_KNOBS = ("rollout_format", "train_format")
MARGIN_SLACK, LEAST_GAIN = 0.02, 1.002  # For a pair of moves to be worth a trial.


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


def moves_along(space: Space, point: Point, name: str) -> list[Changes]:
    if name not in space.choices or name in point.inactive:
        return []
    choices, now = space.choices[name], point.values[name]
    if not isinstance(now, str | bool):
        steps: list[Changes] = [{name: value} for value in _nearby(space, point, name)]
        return steps + _with_the_lag(space, point, steps) if name == "sync_interval" else steps

    moves: list[Changes] = [{name: choice} for choice in choices if choice != now]
    if name == "rollout_format":
        moves += format_moves(space)
    if name == "placement" and now == "colocated" and "sampler_gpus" in space.choices:
        splits = space.choices["sampler_gpus"]
        moves.append({name: "split", "sampler_gpus": splits[len(splits) // 2]})
    return moves


def format_moves(space: Space) -> list[Changes]:
    """Each format on both sides, where the errors of its weights cancel. With one side locked, on the other."""
    free = [name for name in FORMAT_KNOBS if name in space.choices]
    formats = dict.fromkeys(format_ for name in free for format_ in space.choices[name])
    return [{name: format_ for name in free if format_ in space.choices[name]} for format_ in formats]


def promising_pairs(origin: Trial, found: list[tuple[Changes, Trial]], trials: Trials) -> list[Changes]:
    """From the outcomes of single moves, if effects on speed multiply and those on the margin add. Best first."""
    speed, promising = trials.goal.speed, []
    for (move, one), (more, other) in itertools.combinations(found, 2):
        margin = (
            one.figures.stability_margin + other.figures.stability_margin - origin.figures.stability_margin
        )
        joint_speed = speed(one.figures) * speed(other.figures)
        gains = joint_speed > LEAST_GAIN * speed(origin.figures) ** 2
        if gains and margin > trials.least_margin - MARGIN_SLACK and not move.keys() & more.keys():
            promising.append((joint_speed, move | more))
    return [pair for _, pair in sorted(promising, key=lambda each: -each[0])]


def _with_the_lag(space: Space, point: Point, steps: list[Changes]) -> list[Changes]:
    """Rarer weight syncs take up some of the lag, so each new interval is also tried with the lag moved along."""
    lags = space.choices.get("off_policy", ())
    if not lags:
        return []
    at = lags.index(point.config.off_policy)
    signs = (1 if int(step["sync_interval"]) > point.config.sync_interval else -1 for step in steps)
    return [
        step | {"off_policy": lags[at + sign]}
        for step, sign in zip(steps, signs, strict=True)
        if 0 <= at + sign < len(lags)
    ]


def _nearby(space: Space, point: Point, name: str) -> list[Value]:
    now, tp = point.values[name], point.config.sampler_tp or 1
    values = [
        value
        for value in space.choices[name]
        if name != "sampler_gpus" or value == now or int(value) % tp == 0
    ]
    at, last = values.index(now), len(values) - 1
    strides = {*KNOBS[name].strides, *([last // 6] if name == "sampler_gpus" and last > 30 else [])}
    places = {min(max(at + sign * stride, 0), last) for stride in strides for sign in (-1, 1)}
    # The way back to the user's own value is always open.
    return list(
        dict.fromkeys([*(values[place] for place in sorted(places - {at})), *({space.home[name]} - {now})])
    )
