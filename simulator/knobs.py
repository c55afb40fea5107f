"""How a knob is declared, and how a bad value for one is explained."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BeforeValidator, Field
from pydantic.fields import FieldInfo

from .errors import InputError, Value, closest, quote, spell


@dataclass(frozen=True)
class Knob:
    """All that the validator, the schema and the page know of a knob."""

    group: str
    label: str
    help: str
    choices: Mapping[str, str] | None = None  # Value -> label.
    bounds: tuple[float, float] | None = None
    stops: Sequence[float] = ()  # Where its slider rests. Any value within the bounds can be typed.
    unit: str = ""
    follows: str | None = None  # What it does when left out, if that depends on other knobs.

    def check(self, value: object) -> object:
        if self.choices is not None and not (isinstance(value, str) and value in self.choices):
            raise ValueError("not a choice")
        if self.bounds is not None and isinstance(value, bool):
            raise ValueError("not a number")
        return value

    def field(self, default: Value | Callable[[dict[str, Any]], Value] | None) -> Any:
        """A pydantic field. A callable default receives the knobs declared before this one."""
        options: dict[str, Any] = {"default_factory" if callable(default) else "default": default}
        if self.bounds:
            options |= {"ge": self.bounds[0], "le": self.bounds[1]}
        field = Field(description=self.help, **options)
        field.metadata += [self, BeforeValidator(self.check)]
        return field


def knob_of(field: FieldInfo) -> Knob:
    return next(item for item in field.metadata if isinstance(item, Knob))


def type_name(field: FieldInfo) -> str:
    names: dict[object, str] = {bool: "boolean", str: "string", float: "number"}
    return names.get(field.annotation, "integer")


def explain_name(name: str, known: Collection[str]) -> InputError:
    guess = closest(name, known)
    way_out = f"Did you mean {guess}?" if guess else f"Remove it. The knobs are {', '.join(known)}."
    return InputError(f"There is no knob {quote(name)}. {way_out}", knob=name)


def explain_value(name: str, value: object, field: FieldInfo) -> InputError:
    knob = knob_of(field)
    if knob.choices:
        guess = closest(value, knob.choices) if isinstance(value, str) else None
        way_out = f"Choose from {', '.join(knob.choices)}." + (f" Did you mean {guess}?" if guess else "")
    elif knob.bounds:
        kind = "whole number" if type_name(field) == "integer" else "number"
        way_out = f"Give a {kind} from {spell(knob.bounds[0])} to {spell(knob.bounds[1])}."
    else:
        way_out = "Give true or false."
    return InputError(f"{name} can't be {quote(value)}. {way_out}", knob=name)
