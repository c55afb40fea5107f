"""What a report rests on, and how to start the run that it recommends."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...config import KNOBS, Config
from ...errors import InputError, spell
from ...frameworks import TABLES, export
from ...profile import Profile
from ...result.simulation import Result
from ...result.words import field_of, spell_duration, spell_risk
from ..offer import Offer
from ..words import spell_dates

MOST_DIFFERENCES = 5
WEIGHTIEST = ("model", "gpu", "gpus", "rollout_format", "train_format", "off_policy", "learning_rate")
MEASURED = ("step_time_s", "tokens_per_s", "tokens_per_s_per_gpu", "generation_s", "logprob_gap", "kl")


class PublishedRun(NamedTuple):
    name: str
    url: str | None
    measured: str
    differences: str


class Launch(NamedTuple):
    verdict: str
    notes: list[str]
    command: str
    files: Mapping[str, str]


def list_assumptions(offer: Offer, result: Result) -> list[str]:
    config, question, goal, profile = offer.run.config, offer.question, offer.goal, result["profile"]
    pauses = [
        f"{what} of {spell_duration(pause_s)} every {every:,} steps"
        for what, every, pause_s in (
            ("a checkpoint", config.checkpoint_every, config.checkpoint_s),
            ("an evaluation", config.eval_every, config.eval_s),
        )
        if every and pause_s
    ]
    prices = [
        f"${usd:,.2f} for {config.replace(gpu=gpu).gpu_figures.label}"
        for gpu, usd in question.prices.items()
        if usd
    ]
    return [
        f"These figures are forecasts from revision {result['model_revision']} of halfbyte's model. A range holds "
        "80% of outcomes. In a difference, the error that both sides share cancels, so its range is narrower.",
        f"Completions average {config.mean_response_tokens:,.0f} tokens, and prompts {config.prompt_tokens:,.0f}. "
        + " ".join(result["unknowns"]),
        f"Durations count {' and '.join(pauses) or 'no checkpoints or evaluation'}, and no queueing, failures or "
        f"restarts. {spell_dates(question)}",
        *[f"A GPU-hour costs {', '.join(prices)}."] * bool(prices),
        f"A setting may have a collapse risk of up to {spell_risk(goal.risk_limit)}, and a final reward no lower "
        f"than {goal.least_reward:.3f}. {result['risk']['given']} The reward is that of a typical run, and "
        "forecasts no benchmark score.",
        " ".join([f"Rounding errors were measured on {profile['model']}.", *profile["notes"]]),
    ]


def describe_published(result: Result) -> list[PublishedRun]:
    return [
        PublishedRun(run["id"], _first_url(run["source"]), _measured(run), _differences(run["differences"]))
        for run in result["nearest_runs"]
    ]


def _first_url(source: str) -> str | None:
    found = re.search(r"https?://[^\s<>|]*[\w/]", source)
    return found[0] if found else None


def _measured(run: Mapping[str, Any]) -> str:
    measured, steps = run["measured"], run["config"].get("steps")
    facts = [
        f"{field_of(name).label}: {field_of(name).spell(measured[name])}"
        for name in MEASURED
        if measured.get(name)
    ]
    if measured.get("collapsed"):
        step = measured.get("collapse_step")
        facts.insert(0, f"Collapsed at step {step:,.0f}" if step else "Collapsed")
    elif measured.get("collapsed") is not None:
        facts.insert(0, f"Held for {steps:,} steps" if steps else "Held")
    return ". ".join(facts[:2]) or "A score alone"


def _differences(knobs: Mapping[str, Any]) -> str:
    names = [name for name in dict.fromkeys((*WEIGHTIEST, *KNOBS)) if name in knobs]
    shown = [
        f"another {name}" if isinstance(knobs[name], dict | list) else f"{name}={spell(knobs[name])}"
        for name in names[:MOST_DIFFERENCES]
    ]
    more = f" and {len(names) - len(shown)} more" * (len(names) > len(shown))
    return ", ".join(shown) + more or "nothing that it states"


def describe_launch(
    config: Config, profile: Profile, framework: str | None, model_path: str | None
) -> Launch:
    """With no framework named, it is for the setting's own, or else for the one that changes it least."""
    names = [config.framework] if config.framework in TABLES else list(TABLES)
    exports, refusal = [], ""
    for name in [framework] if framework is not None else names:
        try:
            exports.append(export(config, name, model_path, profile))
        except InputError as error:
            if framework is not None or model_path is not None:
                raise
            refusal = str(error)
    if not exports:
        return Launch(f"There is no launch command. {refusal}", [], "", {})

    def distance(exported: Mapping[str, Any]) -> tuple[int, int]:
        knobs = [each["knob"] for each in exported["differences"]]
        return sum(knob in WEIGHTIEST for knob in knobs), len(knobs)

    best = min(exports, key=distance)
    notes = [
        f"{each['knob']} is {spell(each['exported'])}, not {spell(each['asked'])}. {each['reason']}"
        for each in best["differences"]
        if each["knob"] != "framework"
    ]
    warnings = [each for each in best["warnings"] if each not in (*notes, best["verdict"])]
    return Launch(best["verdict"], [*notes, *warnings], best["command"], best["files"])
