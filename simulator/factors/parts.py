"""A profile's parts: a calibration, a fit to a log with its alarms, and known outcomes. Each comes and goes alone."""

from ..profile import Profile, shipped_profile
from ..profile.outcomes import MAX_KNOWN_RUNS, KnownRun
from .refit import rematched

PARTS = ("calibration", "fit", "outcomes")


def list_parts(profile: Profile | None) -> list[str]:
    held = (profile.is_calibrated, profile.fit, profile.outcomes) if profile else ()
    return [part for part, is_held in zip(PARTS, held, strict=False) if is_held]


def add_parts(profile: Profile | None, added: Profile) -> tuple[Profile | None, str]:
    """With a sentence on what became of each part. A new outcome of the same knobs replaces the old one."""
    old = profile or shipped_profile()
    runs = [run for run in old.known_runs if all(run.knobs != new.knobs for new in added.known_runs)]
    if old.run and added.run and old.run != added.run and old.run.observed == added.run.observed:
        runs = [run for run in runs if run.knobs != old.run.knobs]  # One log, fitted again, is one outcome.
    outcomes = (runs + added.known_runs)[-MAX_KNOWN_RUNS:]
    # A fit carries a copy of the calibration that it was made on, perhaps without its details.
    is_new = {
        "calibration": not old.keeps_calibration_of(added),
        "fit": added.fit is not None and (added.fit, added.run) != (old.fit, old.run),
        "outcomes": any(run not in old.known_runs for run in outcomes),
    }
    combined = _assemble(added if is_new["calibration"] else old, added if is_new["fit"] else old, outcomes)
    at_stake = set(list_parts(old)) - (
        {"outcomes"} if all(run in outcomes for run in old.known_runs) else set()
    )
    fates: dict[str, list[str]] = {"Added": [], "Replaced": [], "Kept": []}
    for part in list_parts(combined):
        fates["Kept" if not is_new[part] else "Replaced" if part in at_stake else "Added"].append(part)
    words = [f"{fate}: your {' and '.join(parts)}." for fate, parts in fates.items() if parts]
    return combined, " ".join(words) or "That profile holds only what is shipped."


def remove_part(profile: Profile, part: str) -> Profile | None:
    return _assemble(
        calibrated=shipped_profile() if part == "calibration" else profile,
        fitted=shipped_profile() if part == "fit" else profile,
        outcomes=[] if part == "outcomes" else profile.known_runs,
    )


def _assemble(calibrated: Profile, fitted: Profile, outcomes: list[KnownRun]) -> Profile | None:
    """None is the shipped profile."""
    base = calibrated if calibrated.is_calibrated else shipped_profile()
    profile = base.model_copy(
        update={
            "fit": fitted.fit,
            "run": fitted.run,
            "outcomes": outcomes or None,
            "shipped_terms": None if base.is_calibrated else base.terms_digest,
        }
    )
    if not list_parts(profile):
        return None
    return profile if profile.terms == fitted.terms else rematched(profile)
