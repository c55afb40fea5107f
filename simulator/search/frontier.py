"""The points that no other beats on both speed and risk."""

from collections.abc import Callable, Iterable

from .goal import Figures, Goal
from .trials import Trial


def undominated(goal: Goal, trials: Iterable[Trial], danger: Callable[[Figures], float]) -> list[Trial]:
    """From the safest and slowest to the fastest."""
    found, fastest = [], 0.0
    for trial in sorted(trials, key=lambda trial: (danger(trial.figures), -goal.speed(trial.figures))):
        if (speed := goal.speed(trial.figures)) > fastest:
            found.append(trial)
            fastest = speed
    return found


def spread_frontier(goal: Goal, trials: Iterable[Trial], most: int) -> list[Trial]:
    """The frontier of speed against risk, thinned to its ends and the largest gains between them."""
    frontier = undominated(goal, trials, lambda figures: figures.collapse_risk)
    while len(frontier) > max(most, 2):
        speeds = [goal.speed(trial.figures) for trial in frontier]
        del frontier[min(range(1, len(frontier) - 1), key=lambda at: speeds[at] - speeds[at - 1])]
    return frontier
