"""The one error that bad input raises, wherever it came from."""

import difflib
import re
from collections.abc import Iterable
from typing import TypeAlias

Value: TypeAlias = bool | int | float | str
Changes: TypeAlias = dict[str, Value]


class InputError(ValueError):
    """Refused input. The message names the cause and a way out.

    `knob` is the knob at fault, if one is. `fix` holds knob values that clear this refusal.
    """

    status = 422  # Over HTTP. A command exits with 2.

    def __init__(self, message: str, *, knob: str | None = None, fix: Changes | None = None) -> None:
        super().__init__(message)
        self.knob = knob
        self.fix = fix or {}

    def as_json(self) -> dict[str, object]:
        return {"detail": str(self), "knob": self.knob, "fix": self.fix}


class TooLargeError(InputError):
    """More bytes than a stated limit allows."""

    status = 413


class BusyError(InputError):
    """Nothing is wrong with the request, but the server has no room for it now."""

    status = 429


def spell(value: object) -> str:
    """A knob's value as links and `--set` write it."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float):
        return str(value)
    # 4.096 would read as a German 4096 too, and 4.0960 can't.
    return re.sub(r"^[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(float(value)).removesuffix(".0"))


def refuse(knob: str, cause: str, **fix: Value) -> InputError:
    """An error whose way out is a change of knobs, which the page offers as a button."""
    changes = " and ".join(f"{name}={spell(value)}" for name, value in fix.items())
    return InputError(f"{cause} Set {changes}.", knob=knob, fix=fix)


def quote(value: object) -> str:
    """Someone's input, short and printable enough for a message."""
    # A container is only named: YAML aliases can make a small file print as gigabytes.
    if isinstance(value, list | dict | set | tuple):
        return "a table" if isinstance(value, dict) else "a list"
    text = repr(value) if isinstance(value, str) else spell(value)
    return text if len(text) <= 60 else text[:57] + "..."


def closest(word: str, known: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(word[:100].lower(), list(known), n=1)
    return matches[0] if matches else None
