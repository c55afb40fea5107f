"""Running points, and keeping count of the work. It is counted, not timed, so that a search repeats exactly."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..errors import InputError
from ..profile import Profile
from ..result.prediction import Prediction, predict
from ..throughput.layout import plan_layout
from ..throughput.window import BUDGET_TURNS, plan_window
from .goal import Figures, Goal, Rank
from .parallel import in_parallel
from .space import Point

# Work is in rollout turns, of which the engine simulates about eight million a second.
DRIFT_TURNS_PER_STEP = 40
FIXED_TURNS = 6000
UNKNOWN_MARGIN, MOST_MARGIN_ASKED = 0.15, 0.99
MOST_ON_FRONTIER = 10


class Trial(NamedTuple):
    point: Point
    figures: Figures
    rank: Rank
    in_full: bool  # If so, these are the figures that `simulate` gives.


class Measurement(NamedTuple):
    figures: Figures | None  # None if the engine refused the run.
    in_full: bool
    turns: float


class Trials:
    """All that a search has run. A point has its best figures: a full run's replace a window's."""

    def __init__(self, goal: Goal, profile: Profile) -> None:
        self.goal, self.profile = goal, profile
        self.by_point: dict[Point, Trial] = {}
        self.tried: set[Point] = set()
        self.turns = 0.0
        # The margins between which the risk crosses the limit. At 0, half of the runs collapse by definition.
        self._too_little = 0.0 if goal.limit < 0.5 else -1.0 if goal.limit < 1 else -math.inf
        self._enough = 1.0

    @property
    def least_margin(self) -> float:
        """What the limit asks for, as far as is known. Unlike a risk, a margin moves even far from the edge."""
        return min(self._enough, self._too_little + UNKNOWN_MARGIN, MOST_MARGIN_ASKED)

    def ranked(self, *, in_full: bool | None = None) -> list[Trial]:
        """The best first."""
        chosen = (trial for trial in self.by_point.values() if in_full in (None, trial.in_full))
        return sorted(chosen, key=lambda trial: trial.rank, reverse=True)

    def screen(self, points: Iterable[Point], has_budget: Callable[[], bool]) -> Iterator[Trial]:
        """Time a window of each point that is new, for as long as there is budget."""
        new = [point for point in dict.fromkeys(points) if point not in self.tried]
        return self._run(new if has_budget() else [], has_budget, in_full=False)

    def verify(self, points: Iterable[Point]) -> Iterator[Trial]:
        """Run in full each screened point that hasn't been."""
        rough = [point for point in dict.fromkeys(points) if not self.by_point[point].in_full]
        return self._run(rough, lambda: True, in_full=True)

    def _run(self, points: list[Point], has_budget: Callable[[], bool], *, in_full: bool) -> Iterator[Trial]:
        def run(point: Point) -> Measurement:
            return measure(point.config, self.profile, self.goal.target_reward, in_full=in_full)

        for point, found in zip(points, in_parallel(run, points), strict=True):
            if not has_budget():
                return
            self.tried.add(point)
            self.turns += found.turns
            if found.figures is None:
                self.by_point.pop(point, None)
                continue
            rank = self.goal.rank(found.figures, len(point.changes))
            if rank.within_limit:
                self._enough = min(self._enough, rank.stability_margin)
            else:
                self._too_little = max(self._too_little, rank.stability_margin)
            self.by_point[point] = Trial(point, found.figures, rank, found.in_full)
            yield self.by_point[point]


def measure(config: Config, profile: Profile, target_reward: float | None, *, in_full: bool) -> Measurement:
    try:
        prediction = predict(config, profile, budget_turns=BUDGET_TURNS if in_full else 0)
    except InputError as error:
        # The size limit takes that much work to find.
        too_large = error.knob == "staleness_rule"
        return Measurement(None, in_full, BUDGET_TURNS if too_large else _turns_besides_the_engine(config))
    kept_share = max(1 - prediction.summary["dropped_share"], 1e-3)
    turns = prediction.timing.window.work_turns(config) / kept_share + _turns_besides_the_engine(config)
    return Measurement(read_figures(prediction, target_reward), in_full or is_in_full(prediction), turns)


def is_in_full(prediction: Prediction) -> bool:
    """Whether these are the figures that `simulate` gives."""
    return prediction.timing.window == plan_window(prediction.config, prediction.layout)


def full_run_turns(config: Config) -> float:
    return plan_window(config, plan_layout(config)).work_turns(config) + _turns_besides_the_engine(config)


def _turns_besides_the_engine(config: Config) -> float:
    return DRIFT_TURNS_PER_STEP * config.steps + FIXED_TURNS


def read_figures(prediction: Prediction, target_reward: float | None) -> Figures:
    summary, reward = prediction.summary, prediction.stability.reward
    peak_reward, time_s = float(reward.max()), None
    if target_reward is not None and peak_reward >= target_reward:
        first = int(np.argmax(reward >= target_reward))
        around = slice(max(0, first - 1), first + 1)
        time_s = float(np.interp(target_reward, reward[around], prediction.timing.series["time_s"][around]))
    return Figures(
        summary["tokens_per_s"], summary["collapse_risk"], summary["stability_margin"], peak_reward, time_s
    )


def find_frontier(goal: Goal, trials: Iterable[Trial], most: int) -> list[Trial]:
    """From the safest to the fastest, thinned to the ends and the largest gains between them."""
    frontier: list[Trial] = []
    speeds = [0.0]
    for trial in sorted(trials, key=lambda trial: (trial.figures.collapse_risk, -goal.speed(trial.figures))):
        if (speed := goal.speed(trial.figures)) > speeds[-1]:
            frontier.append(trial)
            speeds.append(speed)
    while len(frontier) > max(most, 2):
        least = min(range(1, len(frontier) - 1), key=lambda at: speeds[at + 1] - speeds[at])
        del frontier[least], speeds[least + 1]
    return frontier
