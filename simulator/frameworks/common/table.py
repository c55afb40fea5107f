"""A framework's table: for each knob, how its keys give it and how it gives its keys; and its start-up rules.

What a framework can't express needs no declaration. It shows when a knob is written and read back.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ...config import Config
from ...config.groups.declaration import Fix
from ...errors import Value, quote
from .reading import Key, Reading, Unknown


class File(NamedTuple):
    """As a key's value: a file that the export brings along."""

    name: str
    text: str


Values = Mapping[Key, Value | list[str] | File]
Spellings = Mapping[str, str]  # A knob's values, and for each the key's, between spaces.


class Row(NamedTuple):
    knob: str
    keys: Sequence[Key]  # Those that someone might type in place of the knob.
    read: Callable[[Reading], Any]  # None leaves the knob to halfbyte.
    write: Callable[[Config], Values] = lambda _: {}  # The configuration has its layout filled in.
    limit: str = ""  # Why a value may not come back.
    how: str = ""  # How the knob follows from the keys, unless it has their value or is a choice.


class Rule(NamedTuple):
    """A setting that wouldn't start, and the nearest that would. Of several, the simulator picks one."""

    applies: Callable[[Config], object]
    reason: str
    fix: Fix | Callable[[Config], Fix | list[Fix]]


class Table(NamedTuple):
    label: str
    repository: str
    commit: str
    signature: re.Pattern[str]  # What only its launch commands and configurations hold.
    base_recipes: str  # A pattern for the configurations whose defaults the keys have.
    checkpoint: Key
    program: Callable[[Config], list[str]]
    rows: Sequence[Row]  # A knob comes before those that it can make inactive.
    rules: Sequence[Rule]
    to_supply: str
    checkpoint_suffixes: Mapping[str, str] = {}  # For the samplers' formats that a converter makes.
    shape: Callable[[Reading], dict[str, Any] | None] = lambda _: None  # A config.json's fields.
    notes: Callable[[Config], list[str]] = lambda _: []
    unmodelled: Sequence[Key] = ()  # Away from their defaults these change a run, and have no knob.
    backend: str | None = None  # The trainer that it gets, unless another is asked for.
    needs_ray: bool = False  # Its workers see only the variables in Ray's runtime environment.


def degree(section: str, kind: str, prefix: str = "") -> Key:
    return Key(f"{section}.{kind}_parallel_size", int, 1, prefix)


def same(knob: str, key: Key, limit: str = "") -> Row:
    return Row(knob, [key], lambda keys: keys[key], lambda config: {key: getattr(config, knob)}, limit)


def unless_zero(knob: str, key: Key) -> Row:
    """At 0, the user's recipe keeps its own value."""
    return Row(
        knob,
        [key],
        lambda keys: None if keys[key] is None else max(0, keys[key]),
        lambda config: {key: value} if (value := getattr(config, knob)) else {},
    )


def opposite(knob: str, key: Key) -> Row:
    def write(config: Config) -> Values:
        return {key: not getattr(config, knob)}

    return Row(knob, [key], lambda keys: not keys[key], write, how=f"Set {knob} to the opposite.")


def choice(knob: str, key: Key, spellings: Spellings) -> Row:
    """The first spelling is written, and any is read."""

    def write(config: Config) -> Values:
        spelt = spellings.get(getattr(config, knob))
        return {key: spelt.split()[0]} if spelt else {}

    return Row(knob, [key], lambda keys: pick(keys, key, spellings), write)


def alike(*values: str) -> Spellings:
    return {value: value for value in values}


def pick(keys: Reading, key: Key, spellings: Spellings) -> str | None:
    if keys[key] is None:
        return None
    word = keys[key].lower()
    if found := next((value for value, spelt in spellings.items() if word in spelt.lower().split()), None):
        return found
    raise Unknown(f"{key.name} is {quote(keys[key])}, which halfbyte doesn't model.")


def when(condition: object, values: Values) -> Values:
    return values if condition else {}
