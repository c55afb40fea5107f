"""A whole search, as a stream of its trials that ends in the answer."""

import math
from collections import deque
from collections.abc import Collection, Generator, Mapping, Sequence
from typing import NotRequired, TypedDict

from ..config import MAX_GPUS, Config
from ..config.conflicts import check_conflicts
from ..errors import InputError, quote, refuse
from ..factors.refit import refitted
from ..profile import Profile, Terms, shipped_profile
from ..result.prediction import predict
from ..result.verdict import ADDED_RISK_LIMIT
from ..stability.forecast import Forecast
from ..stability.mismatch import no_lag
from ..throughput.layout import plan_layout
from ..throughput.shortage import describe_shortage
from ..throughput.trainer.choice import plan_trainer
from .answer import Answer, Found, describe_trial, make_answer
from .confirm import Confirmation, confirm_finalists, verify_finalists
from .explore import Explorer
from .goal import Goal
from .space import Space
from .trials import Trial, Trials, measure

MAX_ASKED_TRIALS = 10_000
SCREENING_SHARE = 0.85  # Of the time, roughly.
LATER_PROGRESS = {"refining": 0.9, "confirming": 0.95}


class Event(TypedDict):
    stage: str  # exploring, refining, confirming or done.
    progress: float
    point: NotRequired[Found]
    leader: NotRequired[Found]  # The best so far, when that has changed.
    goal: NotRequired[dict[str, object]]  # In the first event, with its target filled in.
    answer: NotRequired[Answer]


def search(
    config: Config,
    profile: Profile | None = None,
    goal: Goal | None = None,
    *,
    fix: Collection[str] = (),
    only: Mapping[str, Sequence[object]] | None = None,
    trials: int | None = None,
) -> Answer:
    """The fastest configuration within a risk limit. The same input gives the same answer.

    Knobs in `fix` keep their values in `config`, and those in `only` take none but the values listed.
    """
    events = stream_search(config, profile, goal, fix=fix, only=only, trials=trials)
    return deque(events, maxlen=1)[0]["answer"]


def stream_search(
    config: Config,
    profile: Profile | None = None,
    goal: Goal | None = None,
    *,
    fix: Collection[str] = (),
    only: Mapping[str, Sequence[object]] | None = None,
    trials: int | None = None,
) -> Generator[Event, None, None]:
    """Like `search`. It works only while it is read, and refuses bad input before its first event."""
    if trials is not None and (type(trials) is not int or not 1 <= trials <= MAX_ASKED_TRIALS):
        raise InputError(
            f"trials can't be {quote(trials)}. Give a whole number from 1 to {MAX_ASKED_TRIALS:,}."
        )
    profile, goal = profile or shipped_profile(), goal or Goal()
    config = config.with_local_gpu(profile)
    space = Space(config, fix, only)
    home = config.replace(**space.home)
    for quantizer in filter(None, (home.sampler_precision.weights, home.trainer_precision.weights)):
        Terms(profile).value(f"{quantizer}.weights_kl")  # Refuses to set out from an unmeasured format.
    if goal.max_risk is None:
        usual_risk = Forecast(config, refitted(profile), no_lag(config)).baseline_risk
        goal = goal.model_copy(update={"max_risk": min(1.0, usual_risk + ADDED_RISK_LIMIT)})
    if goal.objective == "time_to_reward" and goal.target_reward is None:
        goal = goal.model_copy(update={"target_reward": _usual_target(config, profile)})
    record = Trials(goal, profile)
    explorer = Explorer(space, record, trials)
    confirmations: list[Confirmation] = []
    stages = {
        "exploring": explorer.explore(),
        "refining": verify_finalists(config, record),
        "confirming": confirm_finalists(config, record, confirmations),
    }

    leader: Trial | None = None
    for stage, stage_trials in stages.items():
        for trial in stage_trials:
            progress = LATER_PROGRESS.get(stage) or SCREENING_SHARE * min(explorer.spent, 1)
            event: Event = {"stage": stage, "progress": progress, "point": describe_trial(trial)}
            if leader is None:
                event["goal"] = goal.model_dump()
            # A full run can demote the leader that it repeats.
            if leader is None or trial.rank > leader.rank or trial.point == leader.point:
                leader = record.ranked()[0]
                event["leader"] = describe_trial(leader)
            yield event
    if not record.ranked(in_full=True):
        raise _nothing_runs(config, fix, only)

    start = measure(config, profile, goal.target_reward, in_full=True).figures
    yield {"stage": "done", "progress": 1.0, "answer": make_answer(space, record, confirmations, start)}


def _usual_target(config: Config, profile: Profile) -> float:
    """What synchronous BF16 reaches in half of the steps, which leaves slower learners room to get there."""
    defaults = ("gpus", "sampler_gpus", "sampler_tp", "kv_memory_fraction", "staleness_rule", "sync_interval")
    formats = ("rollout_format", "train_format", "kv_format")
    reference = config.replace(**dict.fromkeys((*defaults, *formats)), placement="colocated", off_policy=0)
    reward = predict(reference, profile, budget_turns=0).stability.reward
    return math.floor(100 * float(reward[: (config.steps + 1) // 2].max())) / 100


def _nothing_runs(
    config: Config, fix: Collection[str], only: Mapping[str, Sequence[object]] | None
) -> InputError:
    lead = "No configuration within these locks can run."
    # Training on every GPU takes the least memory on each. If even that is too much, no lock is at fault.
    trainer = plan_trainer(config, config.gpus)
    if not trainer.fits:
        lead = f"No configuration fits in the memory of {config.gpus} GPUs."
    else:
        try:
            check_conflicts(config)
            trainer = plan_layout(config).trainer
        except InputError as error:
            return InputError(f"{lead} {error}", knob=error.knob, fix=error.fix)
        if trainer.fits:
            return InputError(f"{lead} Unlock a knob, or allow it more values.")
        lead = (
            "No configuration within these locks fits in memory, unless you free placement or sampler_gpus."
        )

    cause = f"{lead} {describe_shortage(trainer)}"
    for gpus in (1 << shift for shift in range(config.gpus.bit_length(), MAX_GPUS.bit_length())):
        if Space(config.replace(gpus=gpus), fix, only).starting_points():
            return refuse("gpus", cause, gpus=gpus)
    return InputError(f"{cause} Choose a smaller model or a larger GPU, or unlock a knob.", knob="gpus")
