"""Knobs that can't matter in a configuration: why not, and the setting in which they would."""

from typing import TypedDict

from ..errors import Value
from .config import KNOBS, Config


class Inactive(TypedDict):
    reason: str
    fix: dict[str, Value | None]  # None leaves a knob out.


def inactive_knobs(config: Config) -> dict[str, Inactive]:
    """A knob gets the first reason that applies, and a fix that clears every one."""
    found: dict[str, Inactive] = {}
    for name, knob in KNOBS.items():
        for applies, reason, fix in knob.inactive:
            if applies(config):
                entry = found.setdefault(name, {"reason": reason.format(config=config), "fix": {}})
                entry["fix"].update(fix(config) if callable(fix) else fix)
    return found
