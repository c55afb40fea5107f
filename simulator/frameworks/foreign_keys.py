"""A framework's own key, typed where a knob was expected."""

from typing import Any, NamedTuple

from ..config import KNOBS
from ..errors import InputError, quote
from ..parsing.spelling import squash
from .common.reading import Key
from .common.table import Row, Table
from .known import TABLES
from .launch.settings import Settings, scalar
from .shell.text import Place

OURS = {squash(name) for name in (*KNOBS, "profile")}


class Meaning(NamedTuple):
    table: Table
    row: Row
    key: Key


def meanings(typed: str, tables: list[Table]) -> list[Meaning]:
    """A key may be typed whole, or from any of its dots on."""
    if squash(typed.partition(".")[0]) in OURS and not typed.startswith(("critic.", "optimizer.")):
        return []
    ending = "." + squash(typed.lstrip("+"))
    return [
        Meaning(table, row, key)
        for table in tables
        for row in (Row("model", [table.checkpoint], lambda _: None), *table.rows)
        for key in row.keys
        if f".{squash(key.name)}".endswith(ending)
    ]


def explain_key(typed: str) -> str | None:
    """What to write in place of a framework's key, or None if it is no such key."""
    if not (found := meanings(typed, list(TABLES.values()))):
        return None
    sentences = {
        row.knob: f"{table.label}'s {key.name}. {_advice(row)}" for table, row, key in reversed(found)
    }
    return f"{quote(typed)} is not a knob, but " + " Or it is ".join(reversed(sentences.values()))


def _choices(row: Row) -> list[str]:
    return [] if row.knob == "model" else list(KNOBS[row.knob].choices or ())


def _advice(row: Row) -> str:
    choices = ", ".join(_choices(row))
    return row.how or f"Set {row.knob} to {f'one of {choices}' if choices else 'its value'}."


def explained(error: InputError) -> InputError:
    """The refusal of an unknown knob, in better words if that is a framework's key."""
    words = str(error).startswith("There is no knob") and explain_key(error.knob or "")
    return InputError(words, knob=error.knob) if words else error


def translate_keys(changes: dict[str, Any]) -> dict[str, Any]:
    """With no launch file: a key that has its knob's value becomes that knob, and any other is explained."""
    knobs = {}
    for typed, value in changes.items():
        rows = [meaning.row for meaning in meanings(typed, list(TABLES.values()))]
        differs = any(row.how or value not in (_choices(row) or [value]) for row in rows)
        if differs or len({row.knob for row in rows}) > 1:
            raise InputError(f"{explain_key(typed)} Beside a launch file, the key itself works.", knob=typed)
        knobs[rows[0].knob if rows else typed] = value
    return knobs


def apply_keys(changes: dict[str, Any], table: Table, settings: Settings) -> dict[str, Any]:
    """Puts the framework's own keys among its settings, and returns the rest as knobs."""
    rest = {}
    for typed, value in changes.items():
        if len(keys := {meaning.key for meaning in meanings(typed, [table])}) == 1:
            key = keys.pop()
            for name in (key.name, *(settings.entries.keys() & key.others)):
                settings.put(name, scalar(str(value)), Place("--set", 1))
        else:
            rest[typed] = value
    return translate_keys(rest)
