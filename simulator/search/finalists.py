"""Running the leaders in full, and the winner again with fresh seeds.

A window errs by a percent or so, which is enough to misplace them, and luck must not pick the winner.
"""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from .goal import TIMING_NOISE, Figures, Goal
from .parallel import WORKERS, in_parallel
from .pruning import prune
from .space import Point, Space
from .trials import Trial, Trials, try_predict

MOST_FINALISTS = 10
MOST_ON_FRONTIER = 7
FRESH_SEEDS, SEEDS = 2, 2**32


class Confirmation(NamedTuple):
    trial: Trial
    seeds: list[int]
    figures: Figures  # Means over those seeds.
    passed: bool


def run_finalists(screened: Trials, verified: Trials, wanted: int) -> Iterator[Trial]:
    """Until so many have met the goal in full. After a failure, only points with more room are worth a try."""
    left, most = list(screened), len(verified.by_point) + MOST_FINALISTS
    while left and wanted > 0 and len(verified.by_point) < most:
        finalists: list[Point] = []
        while left and len(finalists) < min(wanted, WORKERS):
            finalists.append(screened.choose(left).point)
            left = [each for each in left if each.meets_goal and each.point != finalists[-1]]
        yield from verified.run(finalists)
        for trial in filter(None, map(verified.get, finalists)):
            wanted -= trial.meets_goal
            if not trial.meets_goal:
                left = _with_more_room(left, screened.get(trial.point) or trial, trial.figures, screened.goal)


def _with_more_room(trials: Iterable[Trial], than: Trial, failed: Figures, goal: Goal) -> list[Trial]:
    room = attrgetter("figures.final_reward" if goal.is_stable(failed) else "figures.stability_margin")
    return [each for each in trials if room(each) > room(than)]


def confirm(space: Space, screened: Trials, verified: Trials, found: list[Confirmation]) -> Iterator[Trial]:
    """Prune the best, and add it to `found`, until one has passed."""
    goal = verified.goal
    while any(trial.meets_goal for trial in verified):
        yield from prune(space, verified, screened)
        trial = verified.choose()
        config = trial.point.config
        configs = [config.replace(seed=(config.seed + 1 + offset) % SEEDS) for offset in range(FRESH_SEEDS)]
        # A run at the very edge of the size limit may pass it with another seed.
        runs = list(filter(None, in_parallel(lambda each: try_predict(each, verified.profile), configs)))
        columns = zip(*([goal.read(run) for run in runs] or [trial.figures]), strict=True)
        means = Figures._make(None if None in column else fmean(column) for column in columns)
        found.append(Confirmation(trial, [run.config.seed for run in runs], means, goal.is_met(means)))
        yield trial
        if found[-1].passed:
            return
        for trials in screened, verified:
            kept = _with_more_room(trials, trials.get(trial.point) or trial, means, goal)
            trials.by_point |= {
                each.point: each._replace(meets_goal=False) for each in trials if each not in kept
            }
        yield from run_finalists(screened, verified, 1)


def frontier_through(pick: Trial, trials: Trials, most: int = MOST_ON_FRONTIER) -> list[Trial]:
    """From the safest to the fastest. What outruns the pick within the risk limit has lost to it, and is left out."""
    goal = trials.goal
    speed, risk = goal.speed(pick.figures), pick.figures.collapse_risk
    safer = (
        t for t in trials if t.meets_goal and t.figures.collapse_risk < risk and goal.speed(t.figures) < speed
    )
    limit = max(risk, goal.risk_limit)
    faster = (
        t
        for t in trials
        if t.figures.collapse_risk > limit and goal.speed(t.figures) > (1 + TIMING_NOISE) * speed
    )
    below = _frontier(goal, safer, most // 2)
    return [*below, pick, *_frontier(goal, faster, most - 1 - len(below))]


def _frontier(goal: Goal, trials: Iterable[Trial], most: int) -> list[Trial]:
    """Thinned to the ends and the largest gains between them."""
    frontier: list[Trial] = []
    speeds = [0.0]
    for trial in sorted(trials, key=lambda trial: (trial.figures.collapse_risk, -goal.speed(trial.figures))):
        if (speed := goal.speed(trial.figures)) > (1 + TIMING_NOISE) * speeds[-1]:
            frontier.append(trial)
            speeds.append(speed)
    while len(frontier) > most:
        least = min(range(1, len(frontier) - 1), key=lambda at: speeds[at + 1] - speeds[at], default=0)
        del frontier[least], speeds[least + 1]
    return frontier
