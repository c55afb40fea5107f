"""The risk in words: how high it is, what causes it, and what it rests on."""

from typing import Any, TypedDict

from ..config import KNOBS, Config
from ..profile import Profile, shipped_profile
from ..profile.alarms import Alarm, advise, state_alarms
from ..stability.forecast import Forecast
from ..stability.knowledge import assumes_bf16_holds
from ..throughput.fitted_run import config_of
from .baseline import Headline
from .words import spell_risk

LOW_RISK = 0.15
ADDED_RISK_LIMIT = 0.05  # What search, Why and the map allow by default, over synchronous BF16's risk.
OUTLOOKS = {"low": "holds", "uncertain": "edge", "high": "collapses"}
# What a user would change to stop a collapse. More GPUs or fewer steps leave an alarm standing.
RECIPE = [
    name
    for name, knob in KNOBS.items()
    if knob.group in ("Asynchrony", "Precision", "Stabilizers", "Algorithm")
    or name in ("model", "batch_size", "minibatches")
    if name != "assume_bf16_holds"
]
CAUSES = {
    "floor": "the engine floor",
    "weights": "weight error",
    "activations": "activation error",
    "staleness": "staleness",
    "step_size": "the step size",
    "gradient": "gradient error",
}


class Risk(TypedDict):
    level: str  # A key of OUTLOOKS.
    percent: str
    tipped: bool  # Whether the median run's drift has run away, even if its reward has yet to halve.
    given: str  # The next two, as a sentence.
    assumes_bf16_holds: bool
    known_runs: list[dict[str, Any]]


class Cause(TypedDict):
    name: str
    label: str
    kl: float  # Its part of the summary's `kl`.
    share: float  # Of `mismatch`, which weighs each cause by its fitted harm.
    basis: str  # Of its size: measured, fitted or assumed.


def describe_risk(forecast: Forecast) -> Risk:
    config, profile, summary = forecast.config, forecast.profile, forecast.summary
    tipped = summary["tipping_step"] is not None
    is_low = forecast.risk <= LOW_RISK and not tipped
    return {
        "level": "high" if summary["collapse_step"] else "low" if is_low else "uncertain",
        "percent": spell_risk(forecast.risk),
        "tipped": tipped,
        "given": _state_basis(config, profile),
        "assumes_bf16_holds": assumes_bf16_holds(config, profile),
        "known_runs": [run.model_dump() for run in profile.known_runs],
    }


def heed_alarms(config: Config, profile: Profile) -> tuple[list[Alarm], list[str]]:
    """The log's alarms, if this is still the recipe that raised them, and a warning either way."""
    run = profile.fitted_run
    if run is None or not run.alarms:
        return [], []
    logged = config_of(run)
    if changed := [knob for knob in RECIPE if getattr(config, knob) != getattr(logged, knob)]:
        return [], [f"{state_alarms(run.alarms)} This setting differs in {', '.join(changed)}."]
    return run.alarms, [f"A run of this recipe raised an alarm. {advise(run.alarms)}"]


def list_causes(forecast: Forecast) -> list[Cause]:
    mismatch, total = forecast.mismatch, forecast.summary["mismatch"]
    stands_in = any(term not in shipped_profile().terms for term in mismatch.borrowed_terms)
    rounding = "assumed" if stands_in else "measured"
    sizes = {
        "floor": (mismatch.engine_kl + mismatch.routing_kl, "fitted"),
        "weights": (mismatch.weights_kl, rounding),
        "activations": (mismatch.activations_kl, rounding),
        "staleness": (mismatch.stale_kl, "fitted"),
        "step_size": (0.0, "fitted"),
        "gradient": (0.0, rounding),
    }
    return [
        Cause(name=name, label=CAUSES[name], kl=kl, share=forecast.weighted_kl[name] / total, basis=basis)
        for name, (kl, basis) in sizes.items()
    ]


def state_verdict(forecast: Forecast, risk: Risk, gain: Headline | None) -> str:
    summary, weighted_kl = forecast.summary, forecast.weighted_kl
    chance = (
        f"{risk['level'].capitalize()} risk of collapse, {risk['percent']} by step {forecast.config.steps:,}"
    )
    if risk["level"] != "low":
        chance += f", mostly from {CAUSES[max(weighted_kl, key=weighted_kl.__getitem__)]}"
    fate = ""
    if summary["collapse_step"]:
        step = summary["collapse_step"]
        fate = f" The median run collapses near step {step:,}; real ones often last a few times as long."
    elif risk["tipped"]:
        fate = f" The median run has tipped by step {summary['tipping_step']:,}, and would collapse later."
    return f"{chance}, {_state_speed(gain)}.{fate} {risk['given']}"


def _state_speed(gain: Headline | None) -> str:
    if gain is None:
        return "where BF16 would not fit"
    if gain["call"] == "the same speed":
        return f"at the speed of {gain['over']}"
    low, high = gain["ratio_range"]
    doubt = ", too close to call" * (gain["call"] == "too close to call")
    return f"at {gain['ratio']:.2f} times the speed of {gain['over']} ({low:.2f} to {high:.2f}{doubt})"


def _state_basis(config: Config, profile: Profile) -> str:
    facts = [
        f"collapsed at step {run.steps:,}" if run.collapsed else f"held for {run.steps:,} steps"
        for run in profile.known_runs
    ]
    if len(facts) > 2:
        collapses = sum(run.collapsed for run in profile.known_runs)
        clauses = [f"goes by {len(facts)} runs of yours, of which {collapses or 'none'} collapsed"]
    else:
        clauses = [f"goes by your run that {', and one that '.join(facts)}"] if facts else []
    if assumes_bf16_holds(config, profile):
        weighted = ", given truncated importance weights" * (config.importance_correction == "none")
        clauses.append(f"assumes that plain synchronous BF16 holds on your stack{weighted}")
    return f"This {', and '.join(clauses)}." if clauses else "This assumes nothing about your stack."
