"""From a configuration and a profile to a result."""

from typing import Any, TypedDict

import numpy as np

from ..config import Config
from ..config.relevance import Inactive, inactive_knobs
from ..data import MODEL_REVISION
from ..profile import Profile, shipped_profile
from ..profile.alarms import state_alarms
from ..throughput.shortage import Shortage, find_shortage
from ..throughput.window import BUDGET_TURNS, describe_window
from .baseline import Headline, compare_with_baselines
from .nearest import nearest_runs
from .prediction import predict
from .ranges import estimate_ranges, list_unknowns
from .remarks import about_old_fit, describe_profile, list_warnings
from .verdict import OUTLOOKS, Cause, Risk, describe_risk, heed_alarms, list_causes, state_verdict


class Result(TypedDict):
    """Plain JSON values throughout. docs/reference.md explains each field."""

    config: dict[str, Any]
    chosen: dict[str, Any]
    summary: dict[str, Any]
    gain: Headline | None
    ranges: dict[str, list[float]]
    unknowns: list[str]
    series: dict[str, list[float]]
    warnings: list[str]
    wont_start: Shortage | None
    verdict: str
    alarms: list[dict[str, Any]]
    outlook: str
    risk: Risk
    causes: list[Cause]
    nearest_runs: list[dict[str, Any]]
    timeline: dict[str, Any]
    profile: dict[str, Any]
    inactive_knobs: dict[str, Inactive]
    model_revision: int


def simulate(config: Config, profile: Profile | None = None, *, budget_turns: float = BUDGET_TURNS) -> Result:
    """Simulate one configuration, with the shipped profile unless another is given.

    A run of more rollout turns than `budget_turns` is timed through a window.
    Raises InputError, a ValueError, if the knobs conflict or the run is past the size limit.
    """
    profile = profile or shipped_profile()
    run = predict(config, profile, budget_turns=budget_turns)
    config, layout, timing, stability, summary = run
    speedups, gain = compare_with_baselines(run, profile, budget_turns)
    series = {"step": np.arange(1, config.steps + 1), **timing.series, **stability.series}
    risk = describe_risk(stability)
    alarms, about_alarms = heed_alarms(config, profile)
    if alarms:  # What was seen outranks what is forecast.
        risk["level"] = "high"
    shortage = find_shortage(config, layout.trainer)
    lead = [shortage["reason"]] if shortage else []
    verdict = shortage["reason"] if shortage else state_verdict(stability, risk, gain)
    knobs = config.model_dump() | layout.knobs
    given = config.model_dump(exclude_unset=True, exclude_none=True)
    return {
        "config": knobs,
        "chosen": {
            name: knobs[name] for name in ("mean_response_tokens", *layout.knobs) if name not in given
        },
        "summary": summary | speedups,
        "gain": gain,
        "ranges": estimate_ranges(run, profile) | stability.ranges,
        "unknowns": list_unknowns(config, profile),
        "series": {name: values.tolist() for name, values in series.items()},
        "warnings": lead
        + about_alarms
        + about_old_fit(profile)
        + list_warnings(config, layout, summary, stability.mismatch.borrowed_terms)
        + describe_window(config, layout, timing.window),
        "wont_start": shortage,
        "verdict": state_alarms(alarms) if alarms else verdict,
        "alarms": [alarm.as_json() for alarm in alarms],
        "outlook": OUTLOOKS[risk["level"]],
        "risk": risk,
        "causes": list_causes(stability),
        "nearest_runs": nearest_runs(config.replace(**layout.knobs)),
        "timeline": timing.timeline,
        "profile": describe_profile(config, profile),
        "inactive_knobs": inactive_knobs(config),
        "model_revision": MODEL_REVISION,
    }
