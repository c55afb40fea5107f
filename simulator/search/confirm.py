"""Running the finalists in full, and then again with fresh seeds.

A window errs by a percent or so, which is enough to misplace them, and luck must not pick the winner.
"""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from ..config import Config
from .goal import Figures, Rank
from .parallel import in_parallel
from .trials import MOST_ON_FRONTIER, Trial, Trials, find_frontier, full_run_turns, measure

FULL_RUN_TURNS = 5e6
MOST_FULL_RUNS, FEWEST_FULL_RUNS = 32, 4
WINDOW_ERROR = 0.015  # A window's throughput is rarely further off than this share.
SEEDS = 2**32
MOST_ATTEMPTS = 8
# Beyond this many turns, a run averages over so many lengths that its seed matters little.
LARGE_RUN_TURNS = 1e6


def verify_finalists(start: Config, trials: Trials) -> Iterator[Trial]:
    affordable = int(FULL_RUN_TURNS / full_run_turns(start))
    runs = min(max(affordable, FEWEST_FULL_RUNS), MOST_FULL_RUNS)
    for _ in range(runs // 2):
        yield from trials.verify(trial.point for trial in _contenders(trials))
    for _ in range(runs // 4):  # The safest of the fastest can rank too low to be among those.
        if ranked := trials.ranked():
            yield from trials.verify([trials.goal.choose(ranked).point])
    frontier = find_frontier(trials.goal, trials.ranked(), most=min(runs, MOST_ON_FRONTIER))
    yield from trials.verify(trial.point for trial in frontier)


def _contenders(trials: Trials) -> list[Trial]:
    """The best point that a window may have underrated, and the safest that it may have wrongly ruled out."""
    goal, rough, verified = trials.goal, trials.ranked(in_full=False), trials.ranked(in_full=True)
    if not verified or not verified[0].rank.meets_goal:
        return rough[:2]
    leader = verified[0]
    within = [t for t in rough if t.rank.meets_goal and t.rank.merit + WINDOW_ERROR > leader.rank.merit]
    beyond = [
        trial
        for trial in rough
        if goal.limit < trial.figures.collapse_risk < 1.25 * goal.limit + 0.03
        and goal.speed(trial.figures) > (1 + WINDOW_ERROR / 3) * goal.speed(leader.figures)
    ]
    return [*within[:1], *beyond[:1], *within[1:2], *beyond[1:2]][:2]


class Confirmation(NamedTuple):
    trial: Trial
    seeds: list[int]
    figures: Figures  # Means over those seeds.
    rank: Rank


def confirm_finalists(start: Config, trials: Trials, found: list[Confirmation]) -> Iterator[Trial]:
    """Add to `found` until enough have passed. After a failure, only safer points are worth a try."""
    finalists, seeds = (1, 2) if full_run_turns(start) > LARGE_RUN_TURNS else (3, 4)
    least_margin, passed = -math.inf, 0
    for attempt in range(1, MOST_ATTEMPTS + 1):
        done = {each.trial.point for each in found}
        left = [t for t in trials.ranked() if t.rank.meets_goal and t.point not in done]
        left = [t for t in left if t.figures.stability_margin > least_margin]
        if not left or passed == finalists:
            return
        if attempt == MOST_ATTEMPTS and not passed:
            finalist = max(left, key=lambda trial: trial.figures.stability_margin)
        elif attempt > 1 and not passed:  # The other full runs may all be at the edge too.
            finalist = trials.goal.choose(left)
        else:
            finalist = trials.goal.choose([trial for trial in left if trial.in_full] or left)

        yield from trials.verify([finalist.point])
        trial = trials.by_point.get(finalist.point)
        if trial and trial.rank.meets_goal:
            found.append(_confirm(trials, trial, seeds))
            yield trial
            passed += found[-1].rank.meets_goal
            if found[-1].rank.within_limit:
                continue
        least_margin = finalist.figures.stability_margin


def _confirm(trials: Trials, trial: Trial, count: int) -> Confirmation:
    config, goal = trial.point.config, trials.goal
    seeds = [(config.seed + offset) % SEEDS for offset in range(1, count + 1)]

    def run(seed: int) -> Figures | None:
        return measure(config.replace(seed=seed), trials.profile, goal.target_reward, in_full=True).figures

    # A run at the very edge of the size limit may pass it with another seed.
    runs = {seed: figures for seed, figures in zip(seeds, in_parallel(run, seeds), strict=True) if figures}
    columns = zip(*(runs.values() or [trial.figures]), strict=True)
    means = Figures._make(None if None in column else fmean(column) for column in columns)
    return Confirmation(trial, list(runs), means, goal.rank(means, len(trial.point.changes)))
