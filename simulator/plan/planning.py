"""A whole plan, as a stream of the best so far that ends in the answer."""

from collections import deque
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from ..config import Config
from ..config.conflicts import check_conflicts
from ..errors import InputError
from ..profile import Profile, shipped_profile
from ..search import Goal
from ..search.parallel import in_parallel
from .answer import Answer, Plan, describe_plan, make_answer
from .cluster import Brief, Cluster, WholeRunGoal
from .ladder import Ladder, Step
from .question import Question

# The share of the time by which each stage ends, roughly.
STAGES = {"glancing": 0.1, "climbing": 0.85, "pruning": 0.95}
PROGRESS_OF_A_ROUND = 0.12  # Of what is left of the stage.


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
    if "gpus" in locks and config.gpus > question.max_gpus:
        raise InputError(
            f"gpus is fixed at {config.gpus}, above max_gpus. Keep one of the two.", knob="max_gpus"
        )
    lists = {Config.name_of(name): values for name, values in (only or {}).items()}
    goal = WholeRunGoal(**(goal or Goal()).filled_in(config, profile).model_dump())
    brief = Brief(config, profile, question, goal, locks, lists, research)
    ladders = [Ladder(brief, gpu) for gpu in question.prices]

    progress, shown = 0.0, None
    for stage, rounds in zip(STAGES, (_glance, _climb, _prune), strict=True):
        for steps in rounds(ladders):
            deque(in_parallel(lambda step: step(), steps), maxlen=0)
            progress += PROGRESS_OF_A_ROUND * (STAGES[stage] - progress)
            event: Event = {"stage": stage, "progress": progress}
            if (ranked := _ranked(ladders)) and ranked[0].offer is not shown:
                shown, event["leader"] = ranked[0].offer, describe_plan(ranked[0])
            yield event
        progress = STAGES[stage]
    if not (clusters := _verified(ladders)):
        raise _nothing_runs(brief, ladders)
    if question.minimize == "gpus" and not any(question.prices.values()):
        clusters[0].prefer_own_setting()
    yield {"stage": "done", "progress": 1.0, "answer": make_answer(brief, clusters)}


def _glance(ladders: list[Ladder]) -> Iterator[list[Step]]:
    while steps := [step for ladder in ladders for step in ladder.glances()]:
        yield steps


def _climb(ladders: list[Ladder]) -> Iterator[list[Step]]:
    """The most promising type goes ahead, until it has a setup worth teaching to the others."""
    order = [cluster.gpu for cluster in _ranked(ladders)]
    first = next((ladder for ladder in ladders if ladder.gpu in order[:1]), ladders[0])
    while True:
        lead = next(iter(_verified(ladders)), None)
        steps = first.climbs(lead)
        if first.has_climbed or not steps:
            steps += [step for ladder in ladders if ladder is not first for step in ladder.climbs(lead)]
        if lead and not steps:
            steps = [step for ladder in ladders for step in ladder.finishes(lead)]
        if not steps:
            return
        yield steps


def _prune(ladders: list[Ladder]) -> Iterator[list[Step]]:
    """That slows the leader a little, so another may take its place."""
    while (clusters := _verified(ladders)) and not clusters[0].is_pruned:
        yield [clusters[0].prune]


def _ranked(ladders: list[Ladder]) -> list[Cluster]:
    ranks = {ladder.clusters[gpus]: offer.rank for ladder in ladders for gpus, offer in ladder.offers.items()}
    return sorted(ranks, key=ranks.__getitem__)


def _verified(ladders: list[Ladder]) -> list[Cluster]:
    return [cluster for cluster in _ranked(ladders) if cluster.is_verified]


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
