"""What a plan reports: the best setup, the sizes around it, and a verdict."""

from typing import Any, TypedDict

from ..config import Config
from ..errors import Changes
from ..result.comparison import Comparison, compare
from ..result.simulation import simulate
from ..search import split_gain
from ..search.gain import GainSplit
from .cluster import Brief, Cluster
from .offer import Figures, Offer, describe_offer
from .question import AIMS
from .words import (
    OBSTACLE_ASIDE,
    find_obstacle,
    spell_cluster,
    spell_forecast,
    spell_limits,
    spell_needs,
    spell_odds,
)

MOST_OPTIONS, OPTIONS_OF_EACH_TYPE = 8, 2


class Plan(Figures):
    label: str
    nodes: int
    config: dict[str, Any]
    knobs: Changes  # Set these on the start to get the plan.
    changes: Changes  # Those of them, besides the cluster's size, that differ from the start's.
    summary: dict[str, Any]
    difference: Comparison | None  # From the best or nearest plan, in the other options.


class Answer(TypedDict):
    best: Plan | None
    nearest: Plan | None  # If no plan is feasible.
    options: list[Plan]  # By type and size, with the best or nearest among them.
    pick: int  # Its place there.
    verdict: str
    gain: GainSplit | None
    warnings: list[str]
    unknowns: list[str]
    question: dict[str, Any]
    goal: dict[str, Any]


def describe_plan(cluster: Cluster) -> Plan:
    assert cluster.offer and cluster.point
    run, start = cluster.offer.run, cluster.brief.config
    knobs = cluster.size | cluster.point.knobs
    changes = cluster.point.changes
    if run.config.placement == "split" and run.config.sampler_gpus != start.sampler_gpus:
        changes = {"sampler_gpus": run.config.sampler_gpus} | changes
    return {
        "label": spell_cluster(run.config),
        "nodes": -(-cluster.gpus // run.config.gpu_figures.node_gpus),
        **describe_offer(cluster.offer),
        "config": run.config.model_dump() | run.layout.knobs,
        "knobs": knobs,
        "changes": {name: value for name, value in changes.items() if value != getattr(start, name)},
        "summary": run.summary,
        "difference": None,
    }


def make_answer(brief: Brief, ranked: list[Cluster]) -> Answer:
    """`ranked` has the best first."""
    lead, options = ranked[0].offer, _choose_options(ranked)
    assert lead
    plans = [describe_plan(cluster) for cluster in options]
    for plan, cluster in zip(plans, options, strict=True):
        if cluster.offer and cluster.offer is not lead:
            plan["difference"] = compare(cluster.offer.run, lead.run, brief.profile)
    place = options.index(ranked[0])
    result = simulate(lead.run.config, brief.profile)
    plans[place]["ranges"] = result["ranges"] | plans[place]["ranges"]
    verdict = _verdict(brief, lead, plans[place])
    if obstacle := find_obstacle(result):
        verdict = f"{obstacle} {OBSTACLE_ASIDE} {verdict}"
    return {
        "best": plans[place] if lead.is_feasible else None,
        "nearest": None if lead.is_feasible else plans[place],
        "options": plans,
        "pick": place,
        "verdict": verdict,
        "gain": split_gain(lead.run, brief.profile),
        "warnings": result["warnings"] + _about_pauses(brief.config),
        "unknowns": result["unknowns"],
        "question": brief.question.as_json(),
        "goal": brief.goal.model_dump(),
    }


def _choose_options(ranked: list[Cluster]) -> list[Cluster]:
    """For each type, its best and the sizes nearest to that."""
    best = {cluster.gpu: cluster for cluster in reversed(ranked)}
    count = max(OPTIONS_OF_EACH_TYPE, MOST_OPTIONS // (len(best) + 1) + 1)
    options = []
    for gpu in dict.fromkeys(cluster.gpu for cluster in ranked):
        lead = best[gpu].offer
        of_type = [
            each
            for each in ranked
            if each.gpu == gpu and each.offer and lead and not each.offer.is_awkward(lead)
        ]
        sizes = sorted(of_type, key=lambda each: each.gpus)
        first = max(0, min(sizes.index(best[gpu]) - count // 2, len(sizes) - count))
        options += sizes[first : first + count]
    return options


def _verdict(brief: Brief, lead: Offer, plan: Plan) -> str:
    question = brief.question
    forecast = f"{spell_forecast(plan)} {spell_odds(plan)}"
    limits = spell_limits(question)
    if lead.is_feasible:
        return f"The {AIMS[question.minimize]}{f' {limits}' * bool(limits)}: {plan['label']}. {forecast}"
    if miss := brief.goal.find_miss(lead.outcome):
        return f"No setup keeps to the limits. The closest, {plan['label']}, {miss.fault}. {miss.remedy} {forecast}"
    return (
        f"No setup finishes {limits}. The closest is {plan['label']}, which needs {spell_needs(lead)} for that "
        f"confidence: allow that much, or lower steps. {forecast}"
    )


def _about_pauses(config: Config) -> list[str]:
    return [
        f"{every} is set, but {pause} is 0, so those pauses take no time in this plan. Set {pause}."
        for every, pause in (("checkpoint_every", "checkpoint_s"), ("eval_every", "eval_s"))
        if getattr(config, every) and not getattr(config, pause)
    ]
