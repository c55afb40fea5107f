"""Whether a run of the user's held or collapsed: as they state it, or as its log shows."""

from collections.abc import Collection
from typing import Any, NamedTuple

from ..config import Config
from ..errors import InputError, quote
from ..profile import Profile, shipped_profile
from ..profile.factors import FittedRun
from ..profile.outcomes import MAX_KNOWN_RUNS, MAX_KNOWN_STEPS, KnownRun
from ..result.prediction import predict
from ..result.verdict import describe_risk
from ..throughput.fitted_run import config_of

NOT_OF_THE_RUN = ("steps", "assume_bf16_holds")


class Outcome(NamedTuple):
    steps: int
    collapsed: bool


def stated_outcome(held: object, collapsed: object) -> Outcome | None:
    if held is not None and collapsed is not None:
        raise InputError("A run either held or collapsed. Give only one of held and collapsed.")
    name, steps = ("held", held) if collapsed is None else ("collapsed", collapsed)
    if steps is None:
        return None
    if type(steps) is not int or not 1 <= steps <= MAX_KNOWN_STEPS:
        raise InputError(
            f"{name} can't be {quote(steps)}. Give a number of steps from 1 to {MAX_KNOWN_STEPS:,}."
        )
    return Outcome(steps, collapsed is not None)


def is_same_run(config: Config, run: KnownRun | FittedRun, ignored: Collection[str] = ()) -> bool:
    """A run is known by its knobs, so give a repeat another seed."""
    exclude = {*NOT_OF_THE_RUN, *ignored}
    return config.model_dump(exclude=exclude) == config_of(run).model_dump(exclude=exclude)


def with_outcome(profile: Profile, config: Config, outcome: Outcome | None) -> Profile:
    """It replaces what the profile knew of the same run."""
    if outcome is None:
        return profile
    known = KnownRun(knobs=config.explicit, steps=outcome.steps, collapsed=outcome.collapsed)
    runs = [known if is_same_run(config, run) else run for run in profile.known_runs]
    runs += [known] * (known not in runs)
    if len(runs) > MAX_KNOWN_RUNS:
        raise InputError(
            f"The profile already knows the outcomes of {MAX_KNOWN_RUNS} runs, which is the limit. "
            "Remove one from its `outcomes`.",
            knob="profile",
        )
    copied = None if profile.is_calibrated else profile.terms_digest
    run = profile.run
    if run and not outcome.collapsed and is_same_run(config, run):  # It held past these.
        run = run.model_copy(update={"alarms": [each for each in run.alarms if each.step >= outcome.steps]})
    return profile.model_copy(update={"outcomes": runs, "run": run, "shipped_terms": copied})


def fit_outcome(config: Config, profile: Profile | None, outcome: Outcome) -> tuple[Profile, dict[str, Any]]:
    """A fit without a log: the profile, and a report of plain JSON values."""
    before = predict(config, profile).summary
    fitted = with_outcome(profile or shipped_profile(), config, outcome)
    after = predict(config, fitted)
    return fitted, {
        "observed": outcome._asdict(),
        "outcome": outcome._asdict(),
        "predicted": after.summary,
        "unfitted": before,
        "risk": describe_risk(after.stability),
        "config": config.model_dump(),
        "profile": fitted.model_dump(mode="json", exclude={"details"}, exclude_none=True),
    }
