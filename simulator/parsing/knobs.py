"""How a knob is declared, how a value for it is read, and how a bad one is explained."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from ..errors import InputError, closest, quote, spell
from .spelling import Measure, is_slip, read_boolean, read_choice, read_number, squash, tidy

MAX_NAME_CHARACTERS = 80
MAX_SLIP_CHARACTERS = 6
LEFT_OUT = ("auto", "default", "none", "null")
TYPE_NAMES: dict[object, str] = {
    bool: "boolean",
    bool | None: "boolean",
    str: "string",
    str | None: "string",
    int: "integer",
    int | None: "integer",
    float: "number",
    float | None: "number",
    tuple[int, ...]: "array",
}


@dataclass(frozen=True)
class Knob:
    """All that the validator, the schema and the page know of a knob."""

    group: str
    label: str
    help: str
    choices: Mapping[str, str] | None = None  # Value -> label.
    custom_choices: Mapping[str, str] | None = None  # Further ones, which need something of the user's own.
    identify: Callable[[str], str | None] | None = None  # Finds the choice that another name stands for.
    bounds: tuple[float, float] | None = None
    stops: Sequence[float] = ()  # Where its slider rests. Any value within the bounds can be typed.
    unit: str = ""
    is_share: bool = False
    follows: str | None = None  # What it does when left out, if that depends on other knobs.
    build: Callable[[Any], object] | None = None  # Reads a knob whose value is an object.

    def field(self, default: object = ...) -> Any:
        """A pydantic field, required if it has no default. A callable default receives the knobs before it."""
        options: dict[str, Any] = {"default_factory" if callable(default) else "default": default}
        field = Field(description=self.help, **options)
        field.metadata.append(self)
        return field

    def read(self, name: str, value: object, kind: str) -> object:
        """The value in its one spelling, or None for a word such as `auto` that leaves the knob out."""
        if self.choices is not None:
            if isinstance(value, str) and value in self.choices:
                return value
            if value == "auto":
                return None
            return self._read_choice(name, value, {**self.choices, **(self.custom_choices or {})})
        if isinstance(value, str) and (
            value == "auto" if kind in ("string", "boolean") else squash(value) in LEFT_OUT
        ):
            return None
        if self.bounds is not None:
            return self._read_number(name, value, self.bounds, whole=kind == "integer")
        if self.build is not None:
            return self.build(value)
        if kind == "boolean":
            switch = value if isinstance(value, bool) else read_boolean(value)
            if switch is None:
                raise _refusal(name, value, "Give true or false.")
            return switch
        return _read_name(name, value)

    def _read_choice(self, name: str, value: object, choices: Mapping[str, str]) -> str:
        if self.identify and isinstance(value, str):
            choice = self.identify(tidy(value)) or read_choice(value, self.custom_choices or {})
        else:
            choice = read_choice(value, choices)
        if choice:
            return choice
        way_out = f"Choose from {', '.join(self.choices or ())}."
        word = tidy(value).rpartition("/")[2] if isinstance(value, str) else ""
        if (guess := closest(word, choices)) and (not self.identify or is_slip(word, guess)):
            way_out += f" Did you mean {guess}?"
        if self.custom_choices:
            way_out += f" For one of your own, see custom_{name}."
        raise _refusal(name, value, way_out)

    def _read_number(self, name: str, value: Any, bounds: tuple[float, float], *, whole: bool) -> float:
        low, high = bounds
        if isinstance(value, str):
            readings = read_number(value, Measure(self.unit, whole or self.unit == "tokens", self.is_share))
        else:
            readings = [value] if hasattr(value, "__float__") and not isinstance(value, bool) else []
        if len(readings) > 1:
            options = " or ".join(map(spell, readings))
            raise InputError(
                f"{name} is {quote(value)}, which could mean {options}. Write it out.", knob=name
            )
        if readings and low <= readings[0] <= high and not (whole and readings[0] % 1):
            return int(readings[0]) if whole else float(readings[0]) + 0.0  # Adding turns -0 into 0.
        way_out = f"Give a {'whole ' * whole}number from {spell(low)} to {spell(high)}."
        if self.is_share and readings and high < readings[0] <= 100:
            way_out += f" Did you mean {spell(readings[0])}%?"
        raise _refusal(name, value, way_out)


def _read_name(name: str, value: object) -> str | None:
    """A name reaches terminals and exported commands, so it holds no control character."""
    if isinstance(value, str | int):  # YAML takes 4090 for a number.
        text = unicodedata.normalize("NFC", str(value).strip()[: 10 * MAX_NAME_CHARACTERS])
        text = text.replace("\N{NO-BREAK SPACE}", " ")
        if text.replace("\N{ZERO WIDTH JOINER}", "").isprintable() and len(text) <= MAX_NAME_CHARACTERS:
            return text or None
    raise _refusal(name, value, f"Give one line of at most {MAX_NAME_CHARACTERS} characters.")


def _refusal(name: str, value: object, way_out: str) -> InputError:
    return InputError(f"{name} can't be {quote(value)}. {way_out}", knob=name.partition(".")[0])


def knob_of(field: FieldInfo) -> Knob:
    return next(item for item in field.metadata if isinstance(item, Knob))


def type_name(field: FieldInfo) -> str:
    return TYPE_NAMES.get(field.annotation, "object")


def unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Parsers keep the last of two values in silence, which hides a mistake."""
    table: dict[Any, Any] = {}
    for name, value in pairs:
        if name in table and not (isinstance(value, str | int | float) and value == table[name]):
            both = f"{quote(table[name])} and {quote(value)}"
            raise InputError(f"{quote(name)} is given twice, as {both}. Keep one.", knob=str(name))
        table[name] = value
    return table


class Knobs(BaseModel):
    """A frozen table of knobs, which takes names and values in any spelling. None leaves one out."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    owner: ClassVar[str | None] = None  # The knob whose value this table is, if any.

    def __init__(self, /, **knobs: Any) -> None:
        declared, prefix = _declared(type(self)), f"{self.owner}." if self.owner else ""
        given = {}
        for name, value in self.arrange(knobs).items():
            knob, kind = declared[name]
            if value is not None and (value := knob.read(prefix + name, value, kind)) is not None:
                given[name] = value
        if missing := [name for name in _required(type(self)) if name not in given]:
            raise InputError(
                f"{self.owner} lacks {', '.join(missing)}. Add what is missing.", knob=self.owner
            )
        self.check(given)
        super().__init__(**given)

    @classmethod
    def arrange(cls, knobs: dict[str, Any]) -> dict[str, Any]:
        """The same values, under the declared names."""
        if knobs.keys() <= _declared(cls).keys():
            return knobs
        return unique((cls.name_of(name), value) for name, value in knobs.items())

    @classmethod
    def check(cls, given: dict[str, Any]) -> None:
        """Refuse values that can't stand together, before any default depends on them."""

    @classmethod
    def name_of(cls, typed: str) -> str:
        known = _declared(cls)
        if name := typed if typed in known else _squashed(cls).get(squash(typed)):
            return name
        guess = closest(tidy(typed).replace("-", "_"), known)
        is_slip = guess and len(typed) <= len(guess) + MAX_SLIP_CHARACTERS  # Not ppo_mini_batch_size.
        way_out = f"Did you mean {guess}?" if is_slip else f"Remove it. The knobs are {', '.join(known)}."
        where = f" in {cls.owner}" if cls.owner else ""
        raise InputError(f"There is no knob {quote(typed)}{where}. {way_out}", knob=cls.owner or typed)


@cache
def _declared(table: type[Knobs]) -> dict[str, tuple[Knob, str]]:
    return {name: (knob_of(field), type_name(field)) for name, field in table.model_fields.items()}


@cache
def _squashed(table: type[Knobs]) -> dict[str, str]:
    return {squash(name): name for name in table.model_fields}


@cache
def _required(table: type[Knobs]) -> list[str]:
    return [name for name, field in table.model_fields.items() if field.is_required()]
