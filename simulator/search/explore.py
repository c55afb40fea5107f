"""Finding good points on short windows: the schedule first, then each format, then the leaders' surroundings."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator

from ..errors import Changes
from .space import Point, Space
from .trials import Trial, Trials
from .walker import GENTLE, STEEP, Walker, best_first, format_moves, moves_along, promising_pairs, score

# Screening ends at the most trials, or once it has both the fewest and the usual work behind it.
MOST_TRIALS, FEWEST_TRIALS = 900, 400
USUAL_TURNS, MOST_TURNS = 32e6, 200e6

# The order of a sweep, with the weightier knobs first in case the budget cuts it short.
CHEAP_STABILIZERS = ("importance_correction", "routing_replay")
BALANCE = ("off_policy", "sampler_gpus", "sampler_tp", "sync_interval")
RECIPE = (
    *("backward", "quantized_layers", "four_over_six", "macro_block_scaling", "rollout_correction"),
    *("bf16_shared_experts", "adaptive_noise", "bf16_last_fraction"),
)
# A change of one of these shifts the balance, so it can look bad until that has been struck again.
KIND = ("placement", "staleness_rule", "rollout_format", "backward", "quantized_layers", "kv_format")

FRONTIER_REACHES = (0.8, 1.3, math.inf)  # Safer than the limit, riskier, and at any risk.
WALKERS = 4
PAIRS = 16
MOST_RESTARTS = 20


class Explorer:
    """Each stage ends by the share of the budget given as `until`, so that the later ones get their turn."""

    def __init__(self, space: Space, trials: Trials, asked_trials: int | None = None) -> None:
        self.space, self.trials, self.asked_trials = space, trials, asked_trials
        self.every_knob = tuple(dict.fromkeys((*BALANCE, "kv_format", *RECIPE, *space.choices)))

    @property
    def spent(self) -> float:
        """The share of the budget."""
        count, turns = len(self.trials.tried), self.trials.turns
        by_count = count / (self.asked_trials or MOST_TRIALS)
        by_work = 0 if self.asked_trials else min(count / FEWEST_TRIALS, turns / USUAL_TURNS)
        return max(by_count, by_work, turns / MOST_TURNS)

    def explore(self) -> Iterator[Trial]:
        if self.space.size <= (self.asked_trials or FEWEST_TRIALS):
            yield from self._screen(self.space.every_point())
            return
        walkers = [self._walker(point.values) for point in self.space.starting_points()]
        yield from self._sweep(walkers, (*CHEAP_STABILIZERS, *BALANCE, "kv_format"), GENTLE, until=0.15)
        if walkers := best_first(walkers):
            yield from self._try_formats(walkers[0])
            yield from self._climb(until=0.75)
            yield from self._scout_the_frontier()
            for rivals in itertools.chain(self._rivals(), self._restarts()):
                yield from self._sweep(*rivals, STEEP, until=0.9)
                yield from self._climb(until=0.9)
                if self.spent >= 0.9:
                    break
            yield from self._climb(until=1)

    def _try_formats(self, walker: Walker) -> Iterator[Trial]:
        # A schedule that was tuned for one format has spent the margin that a coarser one needs.
        choices = self.space.choices
        room: Changes = {
            name: choices[name][0] for name in ("sync_interval", "sampler_tp") if name in choices
        }
        if lags := choices.get("off_policy"):
            room["off_policy"] = lags[math.ceil(lags.index(walker.wanted["off_policy"]) / 3)]
        recipes = [self._walker(walker.wanted | move | room) for move in format_moves(self.space)]
        yield from self._sweep(recipes, RECIPE, GENTLE, until=0.4)
        recipes = best_first(recipes)[:WALKERS]
        yield from self._sweep(recipes, (*BALANCE, "kv_format"), GENTLE, until=0.55)
        yield from self._sweep(best_first([*recipes, walker])[:2], self.every_knob, GENTLE, until=0.65)

    def _scout_the_frontier(self) -> Iterator[Trial]:
        scouts = [self._walker(self.trials.ranked()[0].point.values, reach) for reach in FRONTIER_REACHES]
        yield from self._sweep(scouts, (*BALANCE, "kv_format", *RECIPE), STEEP, until=0.85)

    def _rivals(self) -> Iterator[tuple[list[Walker], Iterable[str]]]:
        """The best of each kind of point, to get a balance of its own."""
        balanced: set[tuple[object, ...]] = set()
        while True:
            rivals: list[Walker] = []
            for trial in sorted(self.trials.ranked(), key=lambda trial: -score(trial, self.trials, GENTLE)):
                kind = tuple(trial.point.values.get(name) for name in KIND)
                if kind not in balanced and len(rivals) < WALKERS:
                    balanced.add(kind)
                    rivals.append(self._walker(trial.point.values))
            if not rivals:
                return
            yield rivals, (*BALANCE, "off_policy")

    def _restarts(self) -> Iterator[tuple[list[Walker], Iterable[str]]]:
        """Locks can leave so little to try that there is budget to spare."""
        chance = random.Random(self.space.start.seed)
        for _ in range(MOST_RESTARTS):
            yield [self._walker(self.space.draw(chance)) for _ in range(WALKERS)], self.every_knob

    def _climb(self, until: float) -> Iterator[Trial]:
        """Under the hard limit: every single move from the leader, then the pairs of them that look best."""
        space, by_point, climbed = self.space, self.trials.by_point, None
        while self.spent < until and (leader := self.trials.ranked()[0]) is not climbed:
            climbed = leader
            values = leader.point.values
            moves = [move for name in self.every_knob for move in moves_along(space, leader.point, name)]
            points = [space.settle(values | move) for move in moves]
            yield from self._screen(points)
            found = [
                (move, by_point[point])
                for move, point in zip(moves, points, strict=True)
                if point in by_point
            ]
            pairs = (space.settle(values | pair) for pair in promising_pairs(leader, found, self.trials))
            new = (point for point in pairs if point and point not in self.trials.tried)
            yield from self._screen(itertools.islice(new, PAIRS))

    def _sweep(
        self, walkers: list[Walker], names: Iterable[str], steepness: float, until: float
    ) -> Iterator[Trial]:
        """In step, so that their points can run side by side."""
        walks = [walker.sweep(names, steepness) for walker in walkers]
        for turn, requests in enumerate(itertools.zip_longest(*walks, fillvalue=[])):
            if turn and self.spent >= until:
                return
            yield from self._screen(itertools.chain(*requests))

    def _screen(self, points: Iterable[Point | None]) -> Iterator[Trial]:
        return self.trials.screen(filter(None, points), has_budget=lambda: self.spent < 1)

    def _walker(self, wanted: Changes, reach: float = 1.0) -> Walker:
        return Walker(self.space, self.trials, dict(wanted), reach)
