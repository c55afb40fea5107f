"""What a search reports: its points as they come, and in the end the best one, the frontier and a verdict."""

from typing import Any, TypedDict

from ..errors import Changes
from ..result.comparison import Comparison, describe_gain
from ..result.simulation import simulate
from ..result.words import spell_duration
from .finalists import Confirmation, frontier_through
from .goal import Figures, Goal
from .parallel import in_parallel
from .space import Space
from .trials import Trial, Trials


class Found(TypedDict):
    knobs: Changes  # Set these on the start to get the point.
    changes: Changes  # Those of them that differ from the start's.
    figures: dict[str, Any]
    difference: Comparison | None  # From the start, if that runs.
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
        "difference": trial.difference,
        "meets_goal": trial.meets_goal,
        "in_full": trial.in_full,
    }


def make_answer(space: Space, verified: Trials, confirmations: list[Confirmation], trials: int) -> Answer:
    goal, last = verified.goal, confirmations[-1] if confirmations else None
    pick, is_met = last.trial if last else verified.choose(), bool(last and last.passed)
    frontier = frontier_through(pick, verified)

    def result_of(trial: Trial) -> dict[str, Any]:
        result = simulate(space.start.replace(**trial.point.knobs), verified.profile)
        return {name: value for name, value in result.items() if name != "series"}

    results, place = list(in_parallel(result_of, frontier)), frontier.index(pick)
    start = verified.baseline and goal.read(verified.baseline)
    return {
        "best": results[place] if is_met else None,
        "nearest": None if is_met else results[place],
        "frontier": results,
        "verdict": _success(goal, pick, start) if is_met else _failure(goal, (last or pick).figures),
        "pick": place,
        "points": [describe_trial(trial) for trial in frontier],
        "start": start._asdict() if start else None,
        "confirmations": [
            {
                "changes": each.trial.point.changes,
                "seeds": each.seeds,
                "figures": each.figures._asdict(),
                "passed": each.passed,
                "is_pick": each is last,
            }
            for each in confirmations
        ],
        "goal": goal.model_dump(),
        "varied": [name for name, values in space.choices.free.items() if len(values) > 1],
        "trials": trials,
    }


def _success(goal: Goal, pick: Trial, start: Figures | None) -> str:
    figures, gain = pick.figures, ""
    if not pick.point.changes:
        gain = " It is your own setting."
    elif pick.difference and start and goal.speed(start):
        # Only the pace of learning sets the objective apart from throughput, and the doubt about times is the same.
        ratio = goal.speed(figures) / goal.speed(start)
        ends = [end * ratio / pick.difference["ratio"] for end in pick.difference["ratio_range"]]
        gain = f" Its speed against your setting is {describe_gain(ratio, ends)['words']}."
    if goal.objective == "throughput":
        speed = f"trains {figures.tokens_per_s:,.0f} tokens/s"
    else:
        speed = f"reaches a reward of {goal.target_reward:g} in {spell_duration(figures.time_to_reward_s)}"
    alarm = " It is clearly safer than the logged run, which raised an alarm." * bool(figures.share_of_alarm)
    return (
        f"The best point {speed}.{gain} Its collapse risk is {figures.collapse_risk:.1%}, within "
        f"{goal.risk_limit:.1%}. Its final reward is {figures.final_reward:.3f}, no more than "
        f"{100 * goal.max_reward_loss:g}% under the baseline's {goal.baseline_reward:.3f}.{alarm}"
    )


def _failure(goal: Goal, nearest: Figures) -> str:
    miss = goal.find_miss(nearest)
    assert miss
    return f"No point was found within the limits. The nearest {miss.fault}. {miss.remedy}"
