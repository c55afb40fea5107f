"""A profile's parts: a calibration, a fit to a log with its alarms, and known outcomes. Each comes and goes alone."""

from typing import Any

from ..profile import Profile, shipped_profile
from ..profile.outcomes import MAX_KNOWN_RUNS
from .refit import rematched

PARTS = ("calibration", "fit", "outcomes")
FIT_FIELDS = ("fit", "run")


def list_parts(profile: Profile | None) -> list[str]:
    held = (profile.is_calibrated, profile.fit, profile.outcomes) if profile else ()
    return [part for part, is_held in zip(PARTS, held, strict=False) if is_held]


def add_parts(profile: Profile | None, added: Profile) -> tuple[Profile | None, str]:
    """With a sentence on what became of each part. A new outcome of the same knobs replaces the old one."""
    old = profile or shipped_profile()
    runs = [run for run in old.known_runs if all(run.knobs != new.knobs for new in added.known_runs)]
    combined = _assemble(
        calibrated=added if added.is_calibrated else old,
        fitted=added if added.fit else old,
        outcomes=(runs + added.known_runs)[-MAX_KNOWN_RUNS:],
    )
    is_same = {
        "calibration": not added.is_calibrated or added.keeps_calibration_of(old),
        "fit": added.fit is None or (added.fit, added.run) == (old.fit, old.run),
        "outcomes": combined is not None and combined.outcomes == old.outcomes,
    }
    loses_outcome = combined is not None and any(run not in combined.known_runs for run in old.known_runs)
    fates: dict[str, list[str]] = {"Added": [], "Replaced": [], "Kept": []}
    for part in list_parts(combined):
        is_new = part not in list_parts(old) or (part == "outcomes" and not (is_same[part] or loses_outcome))
        fates["Added" if is_new else "Kept" if is_same[part] else "Replaced"].append(part)
    words = [f"{fate}: your {' and '.join(parts)}." for fate, parts in fates.items() if parts]
    return combined, " ".join(words) or "That profile holds only what is shipped."


def remove_part(profile: Profile, part: str) -> Profile | None:
    return _assemble(
        calibrated=shipped_profile() if part == "calibration" else profile,
        fitted=shipped_profile() if part == "fit" else profile,
        outcomes=[] if part == "outcomes" else profile.known_runs,
    )


def _assemble(calibrated: Profile, fitted: Profile, outcomes: list[Any]) -> Profile | None:
    """None is the shipped profile."""
    base = calibrated if calibrated.is_calibrated else shipped_profile()
    profile = base.model_copy(
        update={name: getattr(fitted, name) for name in FIT_FIELDS}
        | {"outcomes": outcomes or None, "shipped_terms": None if base.is_calibrated else base.terms_digest}
    )
    if not list_parts(profile):
        return None
    return profile if profile.terms == fitted.terms else rematched(profile)
