"""Running points, and keeping count of the work. It is counted, not timed, so that a search repeats exactly."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..config import Config
from ..errors import InputError
from ..profile import Profile
from ..result.comparison import Comparison, compare
from ..result.prediction import Prediction, predict
from ..throughput.window import BUDGET_TURNS, plan_window
from .goal import TIMING_NOISE, Figures, Goal
from .parallel import in_parallel
from .space import Point

REFUSAL_TURNS = 2 * BUDGET_TURNS  # The work that it takes to find a run past the size limit.


class Trial(NamedTuple):
    point: Point
    figures: Figures
    meets_goal: bool
    load: float  # As `Goal.load` gives it.
    shortfall: float  # Of the final reward, under the least that is allowed.
    in_full: bool  # If so, these are the figures that `simulate` gives. Otherwise, the shortest window's.
    difference: Comparison | None  # From the baseline, if there is one.


class Trials:
    """The points that have run at one length. Windows err alike, so they are compared only with one another."""

    def __init__(self, goal: Goal, profile: Profile, baseline: Prediction | None, *, in_full: bool) -> None:
        self.goal, self.profile, self.baseline, self.in_full = goal, profile, baseline, in_full
        self.by_point: dict[Point, Trial | None] = {}  # None if the run was refused.
        self.turns = 0.0

    def __iter__(self) -> Iterator[Trial]:
        return filter(None, self.by_point.values())

    def run(self, points: Iterable[Point | None], most: float = math.inf) -> Iterator[Trial]:
        """Those that are new, until `most` have run in all."""
        new = [point for point in dict.fromkeys(points) if point and point not in self.by_point]
        new = new[: max(0, int(min(len(new), most - len(self.by_point))))]
        outcomes = in_parallel(self._try, new) if len(new) > 1 else map(self._try, new)
        for point, (trial, turns) in zip(new, outcomes, strict=True):
            self.by_point[point] = trial
            self.turns += turns
            if trial:
                yield trial

    def _try(self, point: Point) -> tuple[Trial | None, float]:
        goal, config = self.goal, point.config
        try:
            run = predict(config, self.profile, budget_turns=BUDGET_TURNS if self.in_full else 0)
        except InputError as error:
            return None, REFUSAL_TURNS * (error.knob == "staleness_rule")
        figures, in_full = goal.read(run), self.in_full or is_in_full(run)
        difference = self.baseline and compare(run, self.baseline, self.profile)
        shortfall = max(0, 1 - figures.final_reward / goal.least_reward) if goal.least_reward else 0
        trial = Trial(point, figures, goal.is_met(figures), goal.load(run), shortfall, in_full, difference)
        return trial, run.timing.window.work_turns(config) / max(1 - run.summary["dropped_share"], 1e-3)

    def rank(self, trial: Trial) -> tuple[float, ...]:
        """Higher is better: speed if the goal is met, else reward within the risk limit, else margin."""
        figures = trial.figures
        if trial.meets_goal:
            return 2, self.goal.speed(figures), -len(trial.point.changes)
        if figures.collapse_risk <= self.goal.risk_limit:
            return 1, figures.final_reward
        return 0, figures.stability_margin

    def choose(self, among: Iterable[Trial] | None = None) -> Trial:
        """Of those that are as fast as the best, the one with the fewest changes, and then the safest."""
        trials = list(self if among is None else among)
        best = max(trials, key=self.rank)
        least_speed = (1 - TIMING_NOISE) * self.goal.speed(best.figures)
        tied = (each for each in trials if each.meets_goal and self.goal.speed(each.figures) >= least_speed)
        return max(
            tied,
            key=lambda each: (-len(each.point.changes), each.figures.stability_margin, self.rank(each)),
            default=best,
        )


def is_in_full(run: Prediction) -> bool:
    """Whether these are the figures that `simulate` gives."""
    return run.timing.window == plan_window(run.config, run.layout)


def try_predict(config: Config, profile: Profile) -> Prediction | None:
    """None if it is refused, or wouldn't start."""
    try:
        run = predict(config, profile)
    except InputError:
        return None
    return run if run.layout.trainer.fits else None
