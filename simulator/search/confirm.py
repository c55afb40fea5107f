"""Running the finalists again with fresh seeds, so that luck doesn't pick the winner."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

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


def confirm_finalists(trials: Trials, found: list[Confirmation]) -> Iterator[Trial]:
    """Add to `found` until enough have passed. After a failure, only safer points are worth a try."""
    while len(found) < MOST_ATTEMPTS:
        failed = [each.trial.figures for each in found if not each.rank.within_limit]
        least_margin = max((figures.stability_margin for figures in failed), default=-math.inf)
        passed = sum(each.rank.meets_goal for each in found)
        done = {each.trial.point for each in found}
        left = [
            trial
            for trial in trials.ranked()
            if trial.rank.meets_goal
            and trial.point not in done
            and trial.figures.stability_margin > least_margin
        ]
        if not left:
            return
        if len(found) == MOST_ATTEMPTS - 1 and not passed:
            finalist = max(left, key=lambda trial: trial.figures.stability_margin)
        elif found and not passed:
            finalist = left[0]
        else:
            finalist = next((trial for trial in left if trial.in_full), left[0])

        finalists, seeds = (1, 2) if full_run_turns(finalist.point.config) > LARGE_RUN_TURNS else (3, 4)
        if passed >= finalists:
            return
        if finalist.in_full:
            found.append(_confirm(trials, finalist, seeds))
            yield finalist
        else:
            yield from trials.verify([finalist.point])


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
