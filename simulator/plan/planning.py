"""A whole plan, as a stream of the best so far that ends in the answer."""

from collections import deque
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from ..config import Config
from ..config.conflicts import check_conflicts
from ..errors import InputError
from ..profile import Profile, shipped_profile
from ..search import Goal
from .answer import Answer, Plan, describe_plan, make_answer
from .cluster import Brief, Cluster
from .ladder import Ladder
from .offer import Offer
from .question import Question

# The share of the time by which each stage ends, roughly.
STAGES = {"glancing": 0.1, "climbing": 0.55, "polishing": 0.9}
# What the sizes between two rungs can gain. Time falls, and cost rises, more slowly than the GPUs grow.
RUNG_GAIN = {"gpus": 1.5, "cost": 1.25, "time": 1.25}
PROGRESS_OF_A_STEP = 0.2  # Of what is left of the stage.


class Event(TypedDict):
    stage: str  # A key of STAGES, or done.
    progress: float
    leader: NotRequired[Plan]  # The best so far, when that has changed.
    answer: NotRequired[Answer]


def plan(config: Config, question: Question, profile: Profile | None = None, **options: Any) -> Answer:
    """The best setup for a deadline or a budget, in whole nodes. It takes the options of `stream_plan`."""
    return deque(stream_plan(config, question, profile, **options), maxlen=1)[0]["answer"]


def stream_plan(
    config: Config,
    question: Question,
    profile: Profile | None = None,
    *,
    goal: Goal | None = None,
    fix: Collection[str] = (),
    only: Mapping[str, Sequence[object]] | None = None,
    research: bool = False,
) -> Generator[Event, None, None]:
    """The options are a search's. It works only while it is read, and refuses bad input before its first event."""
    profile = profile or shipped_profile()
    config = config.with_local_gpu(profile)
    check_conflicts(config.replace(placement="colocated", staleness_rule="queue", off_policy=1))
    locks = {Config.name_of(name) for name in fix}
    if "gpu" in locks and list(question.prices) != [config.gpu]:
        raise InputError(f"gpu is fixed at {config.gpu}, and other types are named. Keep one of the two.")
    lists = {Config.name_of(name): values for name, values in (only or {}).items()}
    brief = Brief(
        config, profile, question, (goal or Goal()).filled_in(config, profile), locks, lists, research
    )
    ladders = [Ladder(brief, gpu) for gpu in question.prices]

    progress, shown = 0.0, None
    for stage, work in zip(STAGES, (_glance, _climb, _polish), strict=True):
        for _ in work(ladders):
            progress += PROGRESS_OF_A_STEP * (STAGES[stage] - progress)
            event: Event = {"stage": stage, "progress": progress}
            if (ranked := _ranked(ladders)) and ranked[0][0] is not shown:
                shown, cluster = ranked[0]
                event["leader"] = describe_plan(cluster)
            yield event
        progress = STAGES[stage]
    if not (clusters := [cluster for _, cluster in _ranked(ladders) if cluster.is_adapted]):
        raise _nothing_runs(brief, ladders)
    if question.minimize == "gpus" and not any(question.prices.values()):
        clusters[0].prefer_own_setting()
    yield {"stage": "done", "progress": 1.0, "answer": make_answer(brief, clusters)}


def _glance(ladders: list[Ladder]) -> Iterator[None]:
    for ladder in ladders:
        yield from ladder.glance()


def _climb(ladders: list[Ladder]) -> Iterator[None]:
    """The most promising type first."""
    by_gpu = {ladder.gpu: ladder for ladder in ladders}
    for gpu in dict.fromkeys(cluster.gpu for _, cluster in _ranked(ladders)):
        yield from by_gpu[gpu].climb(next((each for _, each in _ranked(ladders) if each.is_adapted), None))


def _polish(ladders: list[Ladder]) -> Iterator[None]:
    """Only the types that a size between two rungs, or a little more speed, could put in the lead."""
    for ladder in ladders:
        if ladder.leader and (own := ladder.leader.offer):
            lead = _ranked(ladders)[0][0]
            if (
                own is lead
                or not lead.is_feasible
                or own.burden <= RUNG_GAIN[own.question.minimize] * lead.burden
            ):
                yield from ladder.polish()


def _ranked(ladders: list[Ladder]) -> list[tuple[Offer, Cluster]]:
    found = [(offer, ladder.clusters[gpus]) for ladder in ladders for gpus, offer in ladder.offers.items()]
    return sorted(found, key=lambda each: each[0].rank)


def _nothing_runs(brief: Brief, ladders: list[Ladder]) -> InputError:
    if not any(ladder.rungs for ladder in ladders):
        node_gpus = min(ladder.node_gpus for ladder in ladders)
        return InputError(
            f"A plan uses whole nodes, and one has {node_gpus} GPUs. Raise max_gpus.", knob="max_gpus"
        )
    most = max(gpus for ladder in ladders for gpus in ladder.rungs)
    unlock = " unlock a knob," * bool(brief.fix or brief.only)
    return InputError(
        f"No setup of {brief.config.model_shape.label} starts on up to {most:,} GPUs of these types. "
        f"Allow more GPUs or a larger type,{unlock} or choose a smaller model or a shorter horizon.",
        knob="gpus",
    )
