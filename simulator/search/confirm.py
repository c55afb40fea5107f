"""Running the finalists again with fresh seeds, so that luck doesn't pick the winner."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from ..config import Config
from .goal import Figures, Rank
from .parallel import in_parallel
from .trials import Trial, Trials, full_run_turns, measure

SEEDS = 2**32
MOST_ATTEMPTS = 8
# Beyond this many turns, a run averages over so many lengths that its seed matters little.
LARGE_RUN_TURNS = 1e6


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
