"""Running the finalists in full. A window errs by a percent or so, which is enough to misplace them."""

from collections.abc import Iterator

from ..config import Config
from .frontier import MOST_ON_FRONTIER, find_frontier
from .trials import Trial, Trials, full_run_turns

FULL_RUN_TURNS = 5e6
MOST_FULL_RUNS, FEWEST_FULL_RUNS = 32, 4
WINDOW_ERROR = 0.015  # A window's throughput is rarely further off than this share.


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
        if goal.max_risk < trial.figures.collapse_risk < 1.25 * goal.max_risk + 0.03
        and goal.speed(trial.figures) > (1 + WINDOW_ERROR / 3) * goal.speed(leader.figures)
    ]
    return [*within[:1], *beyond[:1], *within[1:2], *beyond[1:2]][:2]
