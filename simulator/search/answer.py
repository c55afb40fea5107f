"""What a search reports: its points as they come, and in the end the best one, the frontier and a verdict."""

from typing import Any, TypedDict

from ..errors import Changes
from ..result.simulation import simulate
from .confirm import Confirmation
from .goal import Figures, Goal
from .parallel import in_parallel
from .space import Space
from .trials import MOST_ON_FRONTIER, Trial, Trials, find_frontier


class Found(TypedDict):
    knobs: Changes  # Set these on the start to get the point.
    changes: Changes  # Those of them that differ from the start's.
    figures: dict[str, Any]
    meets_goal: bool
    in_full: bool


class Answer(TypedDict):
    """Results are as `simulate` gives them, without `series`. docs/guide.md explains each field."""

    best: dict[str, Any] | None
    nearest: dict[str, Any] | None
    frontier: list[dict[str, Any]]
    verdict: str
    pick: int
    points: list[Found]
    start: dict[str, float | None] | None
    confirmations: list[dict[str, Any]]
    goal: dict[str, Any]
    varied: list[str]
    trials: int


def describe_trial(trial: Trial) -> Found:
    return {
        "knobs": trial.point.knobs,
        "changes": trial.point.changes,
        "figures": trial.figures._asdict(),
        "meets_goal": trial.rank.meets_goal,
        "in_full": trial.in_full,
    }


def make_answer(
    space: Space, trials: Trials, confirmations: list[Confirmation], start: Figures | None
) -> Answer:
    goal, verified = trials.goal, trials.ranked(in_full=True)
    confirmed = goal.choose(confirmations) if confirmations else None
    pick = confirmed.trial if confirmed else verified[0]
    is_met = confirmed is not None and confirmed.rank.meets_goal
    frontier = _frontier_through(pick, goal, verified)

    def result_of(trial: Trial) -> dict[str, Any]:
        result = simulate(trial.point.config, trials.profile)
        return {name: value for name, value in result.items() if name != "series"}

    results, place = list(in_parallel(result_of, frontier)), frontier.index(pick)
    return {
        "best": results[place] if is_met else None,
        "nearest": None if is_met else results[place],
        "frontier": results,
        "verdict": _success(goal, confirmed, start)
        if confirmed and is_met
        else _failure(goal, pick, confirmed),
        "pick": place,
        "points": [describe_trial(trial) for trial in frontier],
        "start": start._asdict() if start else None,
        "confirmations": [
            {
                "changes": each.trial.point.changes,
                "seeds": each.seeds,
                "figures": each.figures._asdict(),
                "passed": each.rank.meets_goal,
                "is_pick": each is confirmed,
            }
            for each in confirmations
        ],
        "goal": goal.model_dump(),
        "varied": [name for name, values in space.choices.items() if len(values) > 1],
        "trials": len(trials.tried),
    }


def _frontier_through(pick: Trial, goal: Goal, verified: list[Trial]) -> list[Trial]:
    """A point that outruns the pick within the limit has lost to it: by its luck, its margin or a needless change."""
    speed, risk = goal.speed(pick.figures), pick.figures.collapse_risk
    safer = [t for t in verified if t.figures.collapse_risk < risk and goal.speed(t.figures) < speed]
    limit = max(risk, goal.limit)
    faster = [t for t in verified if t.figures.collapse_risk > limit and goal.speed(t.figures) > speed]
    below = find_frontier(goal, safer, MOST_ON_FRONTIER // 3)
    return [*below, pick, *find_frontier(goal, faster, MOST_ON_FRONTIER - 1 - len(below))]


def _success(goal: Goal, winner: Confirmation, start: Figures | None) -> str:
    figures, seeds = winner.trial.figures, len(winner.seeds)
    gain = ""
    if not winner.trial.point.changes:
        gain = ", which is your own setting"
    elif start and goal.speed(start):
        gain = f", {goal.speed(figures) / goal.speed(start):.2f} times your speed"
    if goal.objective == "throughput":
        speed = f"trains {figures.tokens_per_s:,.0f} tokens/s"
    else:
        speed = f"reaches a reward of {goal.target_reward:g} in {spell_duration(figures.time_to_reward_s)}"
    return (
        f"The best point within a collapse risk of {spell_risk(goal.limit)} {speed}{gain}. Its risk is "
        f"{spell_risk(figures.collapse_risk)}, and {spell_risk(winner.figures.collapse_risk)} with {seeds} fresh seeds."
    )


def _failure(goal: Goal, nearest: Trial, confirmed: Confirmation | None) -> str:
    figures = confirmed.figures if confirmed else nearest.figures
    seeds, limit = " with fresh seeds" if confirmed else "", spell_risk(goal.limit)
    if figures.collapse_risk > goal.limit:
        return (
            f"No point was found within a collapse risk of {limit}. The nearest has a risk of "
            f"{spell_risk(figures.collapse_risk)}{seeds}, and a margin of {figures.stability_margin:.0%}. "
            "Unlock a knob, lower learning_rate or steps, or raise the limit."
        )
    return (
        f"No point within a collapse risk of {limit} reliably reaches a reward of {goal.target_reward:g}. "
        f"The nearest peaks at {figures.peak_reward:.3f}{seeds}. Lower the target, or raise steps."
    )


def spell_risk(share: float) -> str:
    return f"{round(100 * share, 1):g}%"


def spell_duration(time_s: float | None) -> str:
    if time_s is None:
        return "never"
    unit, seconds = ("h", 3600) if time_s >= 3 * 3600 else ("min", 60) if time_s >= 600 else ("s", 1)
    return f"{time_s / seconds:,.{0 if time_s >= 100 * seconds else 1}f} {unit}"
