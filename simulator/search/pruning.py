"""Undoing the winner's changes, until each that is left earns its place."""

import math
from collections.abc import Iterator

from ..config import KNOBS, STABILITY_KNOBS
from ..config.groups.precision import SIDES
from .goal import TIMING_NOISE
from .moves import moves_along, step
from .space import Point, Space
from .trials import Trial, Trials

WINDOW_ERROR = 0.04  # A point that a window puts further behind than this is not run in full.
MOST_FULL_TURNS = 3e6  # Of the engine's work. Beyond it, the windows have the last word.


def prune(space: Space, trials: Trials, windows: Trials | None = None) -> Iterator[Trial]:
    """With `windows`, `trials` are full runs, and only what a window leaves in doubt gets one."""
    affordable = MOST_FULL_TURNS * len(trials.by_point) / max(trials.turns, 1) if windows else math.inf
    most = len(trials.by_point) + affordable
    before = None
    while any(trials) and (pick := trials.choose()) is not before and pick.meets_goal:
        before = pick
        for names in _undoings(pick.point):
            yield from _undo(space, trials, windows, names, most)
        yield from trials.run(_other_stabilizers(space, trials.choose().point), most)


def _other_stabilizers(space: Space, point: Point) -> Iterator[Point | None]:
    """One of them may do as well, and leave more margin."""
    for name in point.changes:
        if KNOBS[name].group == "Stabilizers" and KNOBS[name].choices:
            yield from (space.settle(point.values | move) for move in moves_along(space, point, name, 0))


def _undoings(point: Point) -> list[tuple[str, ...]]:
    """Nothing, which tries less lag; then changes that may help only together; then each alone."""
    groups: dict[str, list[str]] = {}
    for name in point.changes:
        groups.setdefault(KNOBS[name].group, []).append(name)
    return list(dict.fromkeys([(), *map(tuple, groups.values()), SIDES, *zip(reversed(point.changes))]))


def _undo(
    space: Space, trials: Trials, windows: Trials | None, names: tuple[str, ...], most: float
) -> Iterator[Trial]:
    """If that breaks a limit, less lag may make up for it."""
    pick = trials.choose()
    point = space.settle(pick.point.values | {name: space.home[name] for name in names})
    while point and len(point.changes) <= len(pick.point.changes) - bool(names):
        if windows and not _is_near(point, pick.point, windows):
            return
        moved = {name for name, value in point.values.items() if value != pick.point.values[name]}
        needs_engine = not moved <= STABILITY_KNOBS
        yield from trials.run([point], most if needs_engine else math.inf)
        trial = trials.by_point.get(point)
        if not trial or (trial.meets_goal and (names or trial.suffices < pick.suffices)):
            return
        if trials.worth(trial) < (1 - TIMING_NOISE) * trials.worth(pick):
            return
        point = _with_less_lag(space, point)


def _is_near(point: Point, pick: Point, windows: Trials) -> bool:
    rival, lead = windows.get(point), windows.get(pick)
    return not (rival and lead) or windows.worth(rival) >= (1 - WINDOW_ERROR) * windows.worth(lead)


def _with_less_lag(space: Space, point: Point) -> Point | None:
    moves = step(space, point, "off_policy", -1)
    moved = space.settle(point.values | moves[0]) if moves else None
    return moved if moved and moved.config.off_policy < point.config.off_policy else None
