"""From a logged run and the configuration that describes it, to a fitted profile and a report."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..config import Config
from ..config.conflicts import check_conflicts
from ..data import MODEL_REVISION
from ..factors.refit import KL_POWERS, match_mismatch, refitted, rounded
from ..factors.solving import FITTED, LEFT_ALONE, Estimate, Evidence, Solver, trial_config
from ..logs.dialect import Values
from ..logs.logged_run import Run
from ..profile import Profile, shipped_profile
from ..profile.factors import Factors, FittedRun, Target
from ..result.prediction import predict
from ..throughput.fitted_run import adopted_knobs
from .adoption import Adopted, about_length, adopt, grown_by
from .findings import about_factors, about_knobs, about_misses, about_rise, about_timers
from .rise import Rise, find_rise
from .targets import TIME_FIELDS, settled, time_targets, typical

MAX_POINTS = 2000  # Of each observed curve in the report.


class Fit(NamedTuple):
    config: Config  # With the knobs that the log supplied.
    profile: Profile
    report: dict[str, Any]  # Plain JSON values. docs/your-run.md explains each field.


def fit_run(run: Run, config: Config, profile: Profile | None = None, *, same_run: bool = False) -> Fit:
    """Factors that the log can't determine keep the values that they have in `profile`.

    With `same_run`, so do the knobs that the profile's log filled in.
    """
    profile = refitted(profile or shipped_profile())
    check_conflicts(config)
    run = run.per_trainer_step(config.sync_interval)
    earlier = profile.fitted_run
    adopted = adopt(run, config, adopted_knobs(earlier) if earlier and same_run else {})
    config = config.replace(**{knob: value for knob, value, _ in adopted})

    solver = _fit_times(run, config, profile.factors)
    factors = rounded(solver.factors)
    rise = find_rise(run, settled(run, config))
    level = _mismatch_level(run, rise, config)
    factors, level_evidence = _fit_mismatch(run, level, config, profile.model_copy(update={"fit": factors}))
    evidence = solver.evidence | {"mismatch": level_evidence}
    undetermined = [name for name, _ in factors if evidence[name].status == LEFT_ALONE]
    record = _record(run, config, adopted, solver.targets, level, undetermined)
    fitted = profile.model_copy(
        update={
            "fit": factors,
            "run": _with_earlier(record, earlier),
            "shipped_terms": None if profile.is_calibrated else profile.terms_digest,
        }
    )
    predicted, trial = predict(config, fitted).summary, solver.trials.time(solver.factors).summary

    findings = [
        *about_rise(run, rise),
        *about_knobs(run, config, predicted),
        *about_length(run, config),
        *about_misses(solver.targets, trial),
        *about_timers(solver.targets),
        *about_factors(factors.model_dump(), evidence, trial["step_time_s"]),
    ]
    report = {
        "observed": {"steps": run.step_count, **run.medians},
        "steady": _values(solver.targets),
        "predicted": predicted,
        "unfitted": predict(config, profile.model_copy(update={"fit": None})).summary,
        "factors": {name: _describe_factor(value, evidence[name]) for name, value in factors},
        "undetermined": undetermined,
        "adopted": [entry._asdict() for entry in adopted],
        "findings": findings,
        "warnings": [finding["text"] for finding in findings],
        "rise_step": int(run.steps[rise.start]) if rise and rise.doubling_steps else None,
        "framework": run.framework,
        "found": run.found,
        "ignored": run.ignored,
        "notes": run.notes,
        "files": run.files,
        "series": _curves(run, config),
        "config": config.model_dump(),
        "profile": fitted.model_dump(mode="json", exclude={"details"}, exclude_none=True),
    }
    return Fit(config, fitted, report)


def _fit_times(run: Run, config: Config, start: Factors) -> Solver:
    """Twice, if need be: only a first fit shows which steps are too long to be the schedule's doing."""
    trial = trial_config(config, _growth_covered(run, config))
    solver = Solver(trial, start, time_targets(run, config))
    timing = solver.trials.time(solver.factors)
    targets = time_targets(run, config, timing.series["step_time_s"][timing.steady])
    if _values(targets) != _values(solver.targets):
        solver = Solver(trial, start, targets)
    return solver


def _growth_covered(run: Run, config: Config) -> tuple[float, float]:
    first, last = grown_by(run, config)[[0, -1]].tolist()
    return first, last


def _values(targets: Mapping[str, Estimate]) -> dict[str, float]:
    return {field: targets[field].value for field in TIME_FIELDS if field in targets}


def _mismatch_level(run: Run, rise: Rise | None, config: Config) -> dict[str, Estimate]:
    """The summary's mismatch is the level before any drift, so a rise is left out."""
    level_steps = slice(settled(run, config).start, rise.start + 1 if rise else None)
    for field in KL_POWERS:
        logged = typical(run.series[field][level_steps]) if field in run.series else None
        if logged and logged.value > 0:
            return {field: logged}
    return {}


def _fit_mismatch(
    run: Run, level: Mapping[str, Estimate], config: Config, profile: Profile
) -> tuple[Factors, Evidence]:
    if level:
        ((field, logged),) = level.items()
        factors = match_mismatch(config, profile, level)
        error = factors.mismatch * KL_POWERS[field] * logged.error / logged.value
        return factors, Evidence(FITTED, f"from {field}", error)
    has_either = "kl" in run.series or "logprob_gap" in run.series
    why = "the logged mismatch is not above zero" if has_either else "the log has no kl or logprob_gap"
    return profile.factors, Evidence(LEFT_ALONE, why)


def _record(
    run: Run,
    config: Config,
    adopted: list[Adopted],
    times: Mapping[str, Estimate],
    level: Mapping[str, Estimate],
    undetermined: list[str],
) -> FittedRun:
    medians = {field: value for field, value in run.medians.items() if math.isfinite(value)}
    return FittedRun(
        model_revision=MODEL_REVISION,
        knobs=config.explicit,
        adopted=[entry.knob for entry in adopted],
        framework=run.framework,
        observed={"steps": run.step_count, **medians},
        times=_as_targets(times),
        mismatch=_as_targets(level),
        grown_by=_growth_covered(run, config),
        undetermined=undetermined,
    )


def _as_targets(estimates: Mapping[str, Estimate]) -> dict[str, Target]:
    return {
        field: Target(value=value, error=error if math.isfinite(error) else None)
        for field, (value, error) in estimates.items()
        if math.isfinite(value)
    }


def _with_earlier(run: FittedRun, earlier: FittedRun | None) -> FittedRun:
    """A log with no times, or no mismatch, keeps an earlier fit's factors, and so what those were solved from."""
    if earlier is None or earlier.knobs != run.knobs:
        return run
    timed = run if run.times else earlier
    kept = {
        "adopted": list(dict.fromkeys(earlier.adopted + run.adopted)),
        "framework": timed.framework,
        "observed": earlier.observed | run.observed | {"steps": timed.observed.get("steps", 0)},
        "times": timed.times,
        "mismatch": run.mismatch or earlier.mismatch,
        "grown_by": timed.grown_by,
        "undetermined": [name for name in run.undetermined if name in earlier.undetermined],
    }
    return run.model_copy(update=kept)


def _describe_factor(value: float, evidence: Evidence) -> dict[str, Any]:
    margin = 2 * evidence.error if math.isfinite(evidence.error) else None
    return {"value": value, "margin": margin, "status": evidence.status, "basis": evidence.basis}


def _curves(run: Run, config: Config) -> dict[str, list[Any]]:
    """A long log's points are means of runs of steps, since picking steps would alias long and short ones."""
    points = min(len(run.steps), MAX_POINTS)
    scale = config.sync_interval if run.counts_syncs else 1
    return {"step": [int(steps[-1]) * scale for steps in np.array_split(run.steps, points)]} | {
        field: [_mean_or_none(part) for part in np.array_split(values, points)]
        for field, values in run.series.items()
    }


def _mean_or_none(values: Values) -> float | None:
    known = [value for value in values.tolist() if not math.isnan(value)]
    return sum(known) / len(known) if known else None
