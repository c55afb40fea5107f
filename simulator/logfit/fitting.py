"""From a logged run and the configuration that describes it, to a fitted profile and a report."""

import math
from collections.abc import Iterator, Mapping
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
from ..profile.alarms import Alarm, state_alarms
from ..profile.factors import Factors, FittedRun, Target
from ..profile.outcomes import MAX_KNOWN_STEPS, KnownRun
from ..result.prediction import predict
from ..throughput.fitted_run import adopted_knobs, config_of
from .adoption import MEASURED, Adoption
from .findings import about_factors, about_knobs, about_misses, about_signs, about_timers
from .outcome import Outcome, is_same_run, with_outcome
from .pauses import find_pauses
from .signals import LEAST_STEPS, find_signs
from .targets import TIME_FIELDS, Targets, grown_by, settled, time_targets, typical

LEAST_HEALTHY_STEPS = 3
STEPS_NAMED = 10
MAX_POINTS = 2000  # Of each observed curve in the report.


class Fit(NamedTuple):
    config: Config  # With the knobs that the log supplied.
    profile: Profile
    report: dict[str, Any]  # Plain JSON values. docs/your-run.md explains each field.
    run: Run  # By trainer step, and without its pauses.


def fit_run(
    run: Run,
    config: Config,
    profile: Profile | None = None,
    *,
    same_run: bool = False,
    stated: Outcome | None = None,
) -> Fit:
    """Factors that the log can't determine keep the values that they have in `profile`.

    With `same_run`, so do the knobs that the profile's log filled in. A `stated` outcome replaces the log's.
    """
    profile = refitted(profile or shipped_profile())
    earlier, adoption = profile.fitted_run, Adoption(config)
    if earlier and same_run:
        adoption.take(adopted_knobs(earlier), "the log of the profile's run showed it")
    adoption.take_setup(run)
    logged = run.per_trainer_step(adoption.config.sync_interval)
    alarms, weak_signs = find_signs(logged, adoption.config.off_policy)
    whole, pauses = find_pauses(logged, adoption.config)
    run = _before(whole, alarms)
    adoption.take_workload(run, int(whole.trainer_steps[-1]), pauses)
    config, adopted = adoption.config, list(adoption.adopted.values())
    check_conflicts(config)

    solver, targets = _fit_times(run, config, profile.factors)
    factors = rounded(solver.factors)
    rises = [sign for sign in alarms + weak_signs if sign.signal in KL_POWERS]
    level = _mismatch_level(_before(run, rises), config)
    factors, level_evidence = _fit_mismatch(run, level, config, profile.model_copy(update={"fit": factors}))
    evidence = solver.evidence | {"mismatch": level_evidence}
    undetermined = [name for name, _ in factors if evidence[name].status == LEFT_ALONE]
    record = FittedRun(
        model_revision=MODEL_REVISION,
        knobs=config.explicit,
        adopted=[entry.knob for entry in adopted],
        framework=run.framework,
        observed={"steps": logged.step_count, **logged.medians},
        times=_as_targets(targets.estimates),
        mismatch=_as_targets(level),
        grown_by=_growth_covered(run, config),
        undetermined=undetermined,
        alarms=alarms,
    )
    fitted = profile.model_copy(
        update={
            "fit": factors,
            "run": _with_earlier(record, earlier),
            "shipped_terms": None if profile.is_calibrated else profile.terms_digest,
        }
    )
    outcome = stated or _outcome(whole, alarms + weak_signs)
    if known := _known_before(record, profile):
        is_told_anew = stated or ("reward" in whole.series and whole.trainer_steps[-1] + 1 >= known.steps)
        if not (is_told_anew or (outcome and outcome.collapsed)):
            outcome = Outcome(known.steps, known.collapsed)
        others = [each for each in fitted.known_runs if each != known]
        fitted = fitted.model_copy(update={"outcomes": others or None})
    fitted = with_outcome(fitted, config, outcome)
    predicted, trial = predict(config, fitted).summary, solver.trials.time(solver.factors).summary

    findings = [
        *about_signs(alarms, weak_signs),
        *about_knobs(run, config, predicted),
        *about_misses(solver.targets, trial),
        *about_timers(run, solver.targets),
        *about_factors(factors.model_dump(), evidence, trial["step_time_s"]),
    ]
    report = {
        "observed": {"steps": logged.step_count, **logged.medians},
        "steady": _values(targets.estimates),
        "predicted": predicted,
        "unfitted": predict(config, profile.model_copy(update={"fit": None})).summary,
        "factors": {name: _describe_factor(value, evidence[name]) for name, value in factors},
        "undetermined": undetermined,
        "adopted": [entry._asdict() for entry in adopted],
        "findings": findings,
        "warnings": [finding["text"] for finding in findings],
        "alarms": [alarm.as_json() for alarm in alarms],
        "verdict": state_alarms(alarms) if alarms else "The log shows no sign of a collapse.",
        "outcome": outcome and outcome._asdict(),
        "rise_step": next((alarm.since_step for alarm in alarms if alarm.signal in KL_POWERS), None),
        "framework": run.framework,
        "found": run.found,
        "ignored": run.ignored,
        "notes": [*run.notes, *_about_steps(run, whole, targets.left_out)],
        "files": run.files,
        "series": _curves(logged),
        "config": config.model_dump(),
        "profile": fitted.model_dump(mode="json", exclude={"details"}, exclude_none=True),
    }
    return Fit(config, fitted, report, whole)


def _before(run: Run, signs: list[Alarm]) -> Run:
    """The steps before the first sign, if there are enough. A collapse distorts times and lengths too."""
    earlier = run.until(min(sign.since_step for sign in signs)) if signs else run
    return earlier if len(earlier.steps) >= LEAST_HEALTHY_STEPS else run


def _known_before(run: FittedRun, profile: Profile) -> KnownRun | None:
    """The profile's outcome of this run. Two logs of one run may differ in what is measured from them."""
    config, earlier = config_of(run), profile.fitted_run
    measured = MEASURED & {*run.adopted, *(earlier.adopted if earlier else ())}
    return next((known for known in profile.known_runs if is_same_run(config, known, measured)), None)


def _outcome(run: Run, signs: list[Alarm]) -> Outcome | None:
    """Only reward shows one. A run with a warning sign has neither collapsed nor held."""
    if halved := next((sign for sign in signs if sign.has_halved), None):
        return Outcome(min(max(1, halved.step), MAX_KNOWN_STEPS), collapsed=True)
    if signs or "reward" not in run.series or len(run.steps) < LEAST_STEPS:
        return None
    rewards = run.series["reward"]
    if np.nanmin(rewards) == np.nanmax(rewards) <= 0:  # It never scored, so it had nothing to lose.
        return None
    last_step = int(run.trainer_steps[~np.isnan(rewards)][-1])
    return Outcome(min(max(1, last_step), MAX_KNOWN_STEPS), collapsed=False)


def _about_steps(fitted: Run, whole: Run, left_out: list[int]) -> Iterator[str]:
    if len(fitted.steps) < len(whole.steps):
        yield f"The fit uses the steps up to {fitted.trainer_steps[-1]:,}, before the alarm."
    if left_out:
        more = f" and {len(left_out) - STEPS_NAMED:,} more" if len(left_out) > STEPS_NAMED else ""
        named = ", ".join(map(str, left_out[:STEPS_NAMED]))
        yield f"Left out of the fit as outliers, with all their timers: step {named}{more}."


def _fit_times(run: Run, config: Config, start: Factors) -> tuple[Solver, Targets]:
    """Twice, if need be: only a first fit shows which steps are too long to be the schedule's doing."""
    trial, first = trial_config(config, _growth_covered(run, config)), time_targets(run, config)
    solver = Solver(trial, start, first.estimates)
    timing = solver.trials.time(solver.factors)
    targets = time_targets(run, config, timing.series["step_time_s"][timing.steady])
    if targets.left_out != first.left_out:
        solver = Solver(trial, start, targets.estimates)
    return solver, targets


def _growth_covered(run: Run, config: Config) -> tuple[float, float]:
    first, last = grown_by(run, config)[[0, -1]].tolist()
    return first, last


def _values(targets: Mapping[str, Estimate]) -> dict[str, float]:
    return {field: targets[field].value for field in TIME_FIELDS if field in targets}


def _mismatch_level(run: Run, config: Config) -> dict[str, Estimate]:
    """The summary's mismatch is the level before any drift, so `run` ends before a rise."""
    for field in KL_POWERS:
        logged = typical(run.series[field][settled(run, config)]) if field in run.series else None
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
        # An alarm stands until a log shows its signal again.
        "alarms": run.alarms + [alarm for alarm in earlier.alarms if alarm.signal not in run.observed],
        "undetermined": [name for name in run.undetermined if name in earlier.undetermined],
    }
    return run.model_copy(update=kept)


def _describe_factor(value: float, evidence: Evidence) -> dict[str, Any]:
    margin = 2 * evidence.error if math.isfinite(evidence.error) else None
    return {"value": value, "margin": margin, "status": evidence.status, "basis": evidence.basis}


def _curves(run: Run) -> dict[str, list[Any]]:
    """A long log's points are means of runs of steps, since picking steps would alias long and short ones."""
    points = min(len(run.steps), MAX_POINTS)
    return {"step": [int(steps[-1]) for steps in np.array_split(run.trainer_steps, points)]} | {
        field: [_mean_or_none(part) for part in np.array_split(values, points)]
        for field, values in run.series.items()
    }


def _mean_or_none(values: Values) -> float | None:
    known = [value for value in values.tolist() if not math.isnan(value)]
    return sum(known) / len(known) if known else None
