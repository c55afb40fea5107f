"""Running points, and keeping count of the work. It is counted, not timed, so that a search repeats exactly."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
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
PRICE_OF_A_CHANGE = 0.01  # The share of the speed that each must earn.


class Trial(NamedTuple):
    point: Point
    figures: Figures
    meets_goal: bool
    load: float  # As `Goal.load` gives it.
    shortfall: float  # Of the final reward, under the least that is allowed.
    in_full: bool  # If so, these are the figures that `simulate` gives. Otherwise, the shortest window's.
    difference: Comparison | None  # From the baseline, if there is one.
    suffices: bool = True  # Besides meeting the goal, as `Trials.suffices` judges it.


@dataclass
class Trials:
    """The points that have run at one length. Windows err alike, so they are compared only with one another."""

    goal: Goal
    profile: Profile
    baseline: Prediction | None = None
    _: KW_ONLY
    in_full: bool
    suffices: Callable[[Prediction], bool] = lambda _: True  # A run that does outranks any that doesn't.
    by_point: dict[Point, Trial | None] = field(default_factory=dict)  # None if the run was refused.
    turns: float = 0

    def __iter__(self) -> Iterator[Trial]:
        return filter(None, self.by_point.values())

    def run(self, points: Iterable[Point | None], most: float = math.inf) -> Iterator[Trial]:
        """Those that are new, until `most` have run in all."""
        new = [point for point in dict.fromkeys(points) if point and point not in self.by_point]
        new = new[: max(0, int(min(len(new), most - len(self.by_point))))]
        for point, (trial, turns) in zip(new, in_parallel(self._try, new), strict=True):
            self.by_point[point] = trial
            self.turns += turns
            if trial:
                yield trial

    def get(self, point: Point) -> Trial | None:
        deque(self.run([point]), maxlen=0)
        return self.by_point[point]

    def _try(self, point: Point) -> tuple[Trial | None, float]:
        goal, config = self.goal, point.config
        try:
            run = predict(config, self.profile, budget_turns=BUDGET_TURNS if self.in_full else 0)
        except InputError as error:
            return None, REFUSAL_TURNS * (error.knob == "staleness_rule")
        figures, in_full = goal.read(run), self.in_full or is_in_full(run)
        difference = self.baseline and compare(run, self.baseline, self.profile)
        shortfall = max(0, 1 - figures.final_reward / goal.least_reward) if goal.least_reward else 0
        is_met, load = goal.is_met(figures), goal.load(run, figures)
        suffices = is_met and self.suffices(run)
        trial = Trial(point, figures, is_met, load, shortfall, in_full, difference, suffices)
        return trial, run.timing.window.work_turns(config) / max(1 - run.summary["dropped_share"], 1e-3)

    def worth(self, trial: Trial) -> float:
        """Its speed, less the price of its changes."""
        return self.goal.speed(trial.figures) * (1 - PRICE_OF_A_CHANGE) ** len(trial.point.changes)

    def rank(self, trial: Trial) -> tuple[float, ...]:
        """Higher is better: worth if the goal is met, else reward if it is stable, else margin."""
        if trial.meets_goal:
            return 2 + trial.suffices, self.worth(trial)
        if self.goal.is_stable(trial.figures):
            return 1, trial.figures.final_reward
        return 0, trial.figures.stability_margin

    def choose(self, among: Iterable[Trial] | None = None) -> Trial:
        """The best, or a safer one with as many changes that is as fast, and worth more than any with fewer."""
        best, *rest = sorted(self if among is None else among, key=self.rank, reverse=True)
        tied, changes = [best], len(best.point.changes)
        least = self.rank(best)[0], (1 - TIMING_NOISE) * self.worth(best)
        for trial in rest if best.meets_goal else ():
            if self.rank(trial) < least or len(trial.point.changes) < changes:
                break
            if len(trial.point.changes) == changes:
                tied.append(trial)
        return max(tied, key=lambda trial: trial.figures.stability_margin)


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
