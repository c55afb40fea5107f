"""The steps from one point to the next."""

import itertools

from ..config import KNOBS
from ..errors import Changes, Value
from .space import Point, Space
from .trials import Trial, Trials

FORMAT_KNOBS = ("rollout_format", "train_format")
MARGIN_SLACK, LEAST_GAIN = 0.02, 1.002  # For a pair of moves to be worth a trial.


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
