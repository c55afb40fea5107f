"""How a search gets from the points that it has to new ones."""

import random
from collections.abc import Iterator

from ..errors import Changes
from .space import Point, Space

FORMATS = ("rollout_format", "train_format")
STRIDES = (1, 2, 4, 8)  # Along a numeric knob's values.
# These set most of the speed and most of the risk, and have the most values.
WEIGHTS = {"off_policy": 4, "sampler_gpus": 4, "rollout_format": 3, "sampler_tp": 2}
GROUPS = (
    ("placement", "sampler_gpus", "sampler_tp"),
    ("off_policy", "sync_interval", "staleness_rule", "max_concurrent"),
    (*FORMATS, "backward", "four_over_six", "activation_scale", "macro_block_scaling"),
)


class Moves:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.random = space, random.Random(seed)

    def anywhere(self, share_moved: float = 1.0) -> Point | None:
        """Each knob takes any of its values, or with the remaining chance stays as the user has it."""
        choices = self.space.choices
        moved = [name for name in choices if self.random.random() < share_moved * WEIGHTS.get(name, 1)]
        return self.space.settle({name: self.random.choice(choices[name]) for name in moved})

    def neighbours(self, point: Point) -> Iterator[Point]:
        """All that are one move away."""
        moves = (move for name in self._active(point) for move in self._along(name, point.values))
        return filter(None, (self.space.settle(point.values | move) for move in moves))

    def mutate(self, point: Point) -> Point | None:
        """Up to three moves, since a gain in speed often needs a stabilizer or a new split to go with it."""
        values, names = dict(point.values), self._active(point)
        count = self.random.choices((1, 2, 3), (5, 4, 2))[0] if names else 0
        for _ in range(count):
            name = self.random.choices(names, [WEIGHTS.get(name, 1) for name in names])[0]
            values |= self.random.choice(self._along(name, values))
        return self.space.settle(values)

    def cross(self, point: Point, other: Point) -> Point | None:
        """Knobs that work only together come from the same parent."""
        grouped = {name for group in GROUPS for name in group}
        groups = [*GROUPS, *((name,) for name in point.values if name not in grouped)]
        taken = {name for group in groups if self.random.random() < 0.5 for name in group}
        return self.space.settle(
            point.values | {name: other.values[name] for name in taken & {*point.values}}
        )

    def _active(self, point: Point) -> list[str]:
        return [
            name
            for name, values in self.space.choices.items()
            if len(values) > 1 and name not in point.inactive
        ]

    def _along(self, name: str, values: Changes) -> list[Changes]:
        choices, now = self.space.choices[name], values[name]
        if not isinstance(now, str | bool):
            at = choices.index(now)
            places = {
                min(max(at + sign * stride, 0), len(choices) - 1) for stride in STRIDES for sign in (-1, 1)
            }
            return [{name: choices[place]} for place in sorted(places - {at})]

        moves: list[Changes] = [{name: choice} for choice in choices if choice != now]
        if name == "rollout_format":  # The same weights on both sides cancel their error.
            shared = [choice for choice in choices if choice in self.space.choices.get("train_format", ())]
            moves += [dict.fromkeys(FORMATS, choice) for choice in shared if choice != now]
        if name == "placement" and now == "colocated" and "sampler_gpus" in values:
            splits = self.space.choices["sampler_gpus"]
            moves += [
                {name: "split", "sampler_gpus": splits[len(splits) * eighths // 8]} for eighths in range(3, 7)
            ]
        return moves
