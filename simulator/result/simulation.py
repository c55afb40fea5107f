"""From a configuration and a profile to a result."""

from typing import Any, TypedDict

import numpy as np

from ..config import KNOBS, STABILITY_KNOBS, Config
from ..config.relevance import Inactive, inactive_knobs
from ..data import MODEL_REVISION
from ..errors import InputError
from ..factors.reach import factors_for
from ..profile import Profile, shipped_profile
from ..throughput.shortage import Shortage, find_shortage
from ..throughput.timing import Timing, time_run
from ..throughput.trainer.choice import LAYOUT_KNOBS
from ..throughput.window import BUDGET_TURNS, describe_window
from .nearest import nearest_runs
from .prediction import predict
from .ranges import estimate_ranges, list_unknowns
from .remarks import about_old_fit, describe_profile, list_warnings
from .verdict import OUTLOOKS, Cause, Risk, describe_risk, list_causes, state_verdict

# Synchronous steps don't depend on one another, so this much times the baseline to 1 or 2%.
BASELINE_STEPS = 40
BASELINE_GROUPS = 1280
BASELINE_TURNS = 300_000


class Result(TypedDict):
    """Plain JSON values throughout. docs/reference.md explains each field."""

    config: dict[str, Any]
    summary: dict[str, Any]
    ranges: dict[str, list[float]]
    unknowns: list[str]
    series: dict[str, list[float]]
    warnings: list[str]
    wont_start: Shortage | None
    verdict: str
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
    summary = summary | {
        "speedup": _speedup(config, profile, timing, config.placement, budget_turns),
        "speedup_over_colocated": _speedup(config, profile, timing, "colocated", budget_turns),
    }
    series = {"step": np.arange(1, config.steps + 1), **timing.series, **stability.series}
    risk = describe_risk(stability)
    shortage = find_shortage(config, layout.trainer)
    lead = [shortage["reason"]] if shortage else []
    return {
        "config": config.model_dump() | layout.knobs,
        "summary": summary,
        "ranges": estimate_ranges(run, profile) | stability.ranges,
        "unknowns": list_unknowns(config, profile),
        "series": {name: values.tolist() for name, values in series.items()},
        "warnings": lead
        + about_old_fit(profile)
        + list_warnings(config, layout, summary, stability.mismatch.borrowed_terms)
        + describe_window(config, layout, timing.window),
        "wont_start": shortage,
        "verdict": shortage["reason"] if shortage else state_verdict(stability, risk, summary["speedup"]),
        "outlook": OUTLOOKS[risk["level"]],
        "risk": risk,
        "causes": list_causes(stability),
        "nearest_runs": nearest_runs(config.replace(**layout.knobs)),
        "timeline": timing.timeline,
        "profile": describe_profile(config, profile),
        "inactive_knobs": inactive_knobs(config),
        "model_revision": MODEL_REVISION,
    }


def _synchronous_bf16(config: Config, placement: str) -> Config:
    """The baseline: the same workload on the same GPUs."""
    kept = {
        name for name, knob in KNOBS.items() if knob.group not in ("Asynchrony", "Precision", "Stabilizers")
    }
    # A replica size that suits a smaller format could starve BF16 of KV cache.
    is_bf16 = config.rollout_format == config.kv_format == "bf16"
    tp = config.sampler_tp if is_bf16 and placement == config.placement else None
    changes: dict[str, Any] = {"off_policy": 0, "kv_format": "bf16", "placement": placement, "sampler_tp": tp}
    if placement != config.placement:  # The trainer has other GPUs then.
        changes |= dict.fromkeys(LAYOUT_KNOBS)
    return Config(**config.model_dump(include=kept) | changes)


def _speedup(
    config: Config, profile: Profile, timing: Timing, placement: str, budget_turns: float
) -> float | None:
    baseline = _synchronous_bf16(config, placement)
    if not _is_timed_alike(config, baseline):
        budget_turns = min(budget_turns, BASELINE_TURNS)
        baseline = baseline.replace(
            steps=min(config.steps, max(BASELINE_STEPS, BASELINE_GROUPS // config.batch_size))
        )
    try:
        usual = time_run(baseline, factors_for(baseline, profile), budget_turns)
    except InputError:  # BF16 doesn't fit where a smaller format does.
        return None
    return timing.summary["tokens_per_s"] / usual.summary["tokens_per_s"]


def _is_timed_alike(config: Config, baseline: Config) -> bool:
    ignored = {*STABILITY_KNOBS, *inactive_knobs(config)}
    return config.model_dump(exclude=ignored) == baseline.model_dump(exclude=ignored)
