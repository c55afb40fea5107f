"""A whole search, as a stream of its trials that ends in the answer."""

from collections import deque
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict

from ..config import MAX_GPUS, Config
from ..config.conflicts import check_conflicts
from ..errors import InputError, quote, refuse
from ..frameworks import first_objection
from ..profile import Profile, Terms, shipped_profile
from ..throughput.layout import plan_layout
from ..throughput.shortage import describe_shortage
from ..throughput.window import plan_window
from .answer import Answer, Found, describe_trial, make_answer
from .explore import Explorer
from .finalists import MOST_ON_FRONTIER, Confirmation, confirm, frontier_through, run_finalists
from .goal import Goal
from .pruning import prune
from .space import Space, roomiest_trainer
from .trials import Trial, Trials, try_predict

MAX_ASKED_TRIALS = 10_000
LARGE_RUN_TURNS = 1e6  # A search runs fewer of these in full.
FINALISTS, LARGE_FINALISTS, LARGE_FRONTIER = 4, 2, 3
SCREENING_SHARE = 0.75  # Of the time, roughly.
LATER_PROGRESS = {"refining": 0.85, "confirming": 0.95}


class Event(TypedDict):
    stage: str  # exploring, refining, confirming or done.
    progress: float
    point: NotRequired[Found]
    leader: NotRequired[Found]  # The best so far, when that has changed.
    goal: NotRequired[dict[str, object]]  # In the first event, filled in.
    answer: NotRequired[Answer]


def search(
    config: Config,
    profile: Profile | None = None,
    goal: Goal | None = None,
    *,
    fix: Collection[str] = (),
    only: Mapping[str, Sequence[object]] | None = None,
    trials: int | None = None,
    research: bool = False,
) -> Answer:
    """The fastest configuration within limits on risk and reward. The same input gives the same answer.

    Knobs in `fix` keep their values in `config`, and those in `only` take none but the values listed.
    `research` adds the formats and corrections that no framework runs.
    """
    events = stream_search(config, profile, goal, fix=fix, only=only, trials=trials, research=research)
    return deque(events, maxlen=1)[0]["answer"]


def stream_search(
    config: Config,
    profile: Profile | None = None,
    goal: Goal | None = None,
    *,
    fix: Collection[str] = (),
    only: Mapping[str, Sequence[object]] | None = None,
    trials: int | None = None,
    research: bool = False,
) -> Generator[Event, None, None]:
    """Like `search`. It works only while it is read, and refuses bad input before its first event."""
    if trials is not None and (type(trials) is not int or not 1 <= trials <= MAX_ASKED_TRIALS):
        raise InputError(
            f"trials can't be {quote(trials)}. Give a whole number from 1 to {MAX_ASKED_TRIALS:,}."
        )
    profile = profile or shipped_profile()
    config = config.with_local_gpu(profile)
    space = Space(config, fix, only, research=research)
    home = config.replace(**space.home)
    for quantizer in filter(None, (home.sampler_precision.weights, home.trainer_precision.weights)):
        Terms(profile).value(f"{quantizer}.weights_kl")  # Refuses to set out from an unmeasured format.
    goal, start = (goal or Goal()).filled_in(config, profile), try_predict(config, profile)
    screened, verified = (Trials(goal, profile, start, in_full=each) for each in (False, True))
    explorer = Explorer(space, screened, trials)
    confirmations: list[Confirmation] = []
    stages = {
        "exploring": (screened, explorer.explore()),
        "refining": (verified, _refine(space, screened, verified)),
        "confirming": (verified, confirm(space, screened, verified, confirmations)),
    }

    count = 0
    for stage, (record, stage_trials) in stages.items():
        leader: Trial | None = None
        for trial in stage_trials:
            progress = LATER_PROGRESS.get(stage) or SCREENING_SHARE * explorer.spent
            event: Event = {"stage": stage, "progress": progress, "point": describe_trial(trial)}
            if not count:
                event["goal"] = goal.model_dump()
            count += record is screened
            if leader is None or record.rank(trial) > record.rank(leader):
                leader = trial
                event["leader"] = event["point"]
            yield event
    if not any(verified):
        raise _nothing_runs(space)
    answer = make_answer(space, verified, confirmations, count)
    yield {"stage": "done", "progress": 1.0, "answer": answer}


def _refine(space: Space, screened: Trials, verified: Trials) -> Iterator[Trial]:
    if not (first := next(iter(screened), None)):
        return
    deque(prune(space, screened), maxlen=0)
    config = first.point.config
    is_large = plan_window(config, plan_layout(config)).work_turns(config) > LARGE_RUN_TURNS
    yield from run_finalists(screened, verified, LARGE_FINALISTS if is_large else FINALISTS)
    if any(verified):
        frontier = frontier_through(
            verified.choose(), screened, LARGE_FRONTIER if is_large else MOST_ON_FRONTIER
        )
        yield from verified.run(trial.point for trial in (first, *frontier))  # The user's own can always win.


def _nothing_runs(space: Space) -> InputError:
    config, choices, lead = space.start, space.choices, "No configuration within these locks can run."
    trainer = roomiest_trainer(config)
    if not trainer.fits:
        lead = f"No configuration fits in the memory of {config.gpus:,} x {config.gpu_figures.label}."
    else:
        try:
            home = config.replace(**space.home)
            check_conflicts(home)
            trainer = plan_layout(home).trainer
            objection = first_objection(home) if trainer.fits else None
        except InputError as error:
            return InputError(f"{lead} {error}", knob=error.knob, fix=error.fix)
        if trainer.fits:
            return InputError(
                " ".join(filter(None, (lead, objection, "Unlock a knob, or allow it more values.")))
            )
        lead = (
            "No configuration within these locks fits in memory. Free sampler_gpus or the trainer's layout."
        )

    cause = f"{lead} {describe_shortage(trainer)}"
    for gpus in (1 << shift for shift in range(config.gpus.bit_length(), MAX_GPUS.bit_length())):
        larger = Space(config.replace(gpus=gpus), choices.fixed, choices.listed, research=space.research)
        if larger.nearest_that_runs({}) or larger.openings():
            return refuse("gpus", cause, gpus=gpus)
    return InputError(f"{cause} Choose a smaller model or a larger GPU, or unlock a knob.", knob="gpus")
