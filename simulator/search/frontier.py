"""The points that no other beats on both speed and risk."""

from collections.abc import Iterable

from .goal import Goal
from .trials import Trial

MOST_ON_FRONTIER = 10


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
