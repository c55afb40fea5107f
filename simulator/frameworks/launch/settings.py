"""A framework's own keys and values, flat, each with the place that set it."""

import re
from dataclasses import dataclass, field
from operator import add, mul, truediv
from typing import Any, NamedTuple

from ..shell.text import Budget, Place, Word, hide, is_known

MAX_VALUE_CHARACTERS = 4096
MAX_REFERENCES = 16  # In a chain.
WORDS = {"true": True, "false": False, "null": None, "none": None, "~": None, "???": None}
NUMBER = re.compile(
    r"[-+]?(\d{1,18}(_\d{3}){0,5}|(\d{1,18}\.\d{0,30}|\.\d{1,30}|\d{1,18})([eE][-+]?\d{1,2})?)", re.A
)
INNERMOST = re.compile(r"(?<!\\)\$\{([^{}]*)\}")
# OmegaConf's custom resolvers, as NeMo RL registers them.
RESOLVERS: dict[str, Any] = {"mul": mul, "add": add, "div": truediv, "max": max, "min": min}


class Entry(NamedTuple):
    value: Any
    place: Place


@dataclass
class Settings:
    budget: Budget = field(default_factory=Budget)
    entries: dict[str, Entry] = field(default_factory=dict)
    sections: set[str] = field(default_factory=set)  # The names of YAML's mappings.
    environment: dict[str, Entry] = field(default_factory=dict)  # What the script itself sets.
    recipe: list[str] = field(default_factory=list)  # The program, and the configurations that it loads.
    unread_parents: list[Word] = field(default_factory=list)
    unknown: list[Word] = field(default_factory=list)  # What may hold more settings.
    warnings: list[str] = field(default_factory=list)

    def put(self, key: str, value: Any, place: Place) -> None:
        self.budget.spend(2, len(key))
        if value is None and key in self.sections:  # A null takes the whole of an inherited section away.
            self.budget.spend(len(self.entries) / 10)
            self.entries = {name: old for name, old in self.entries.items() if not name.startswith(f"{key}.")}
        self.entries[key] = Entry(value, place)

    def value(self, key: str, defaults: dict[str, Any], depth: int = 0) -> Any:
        """With `${...}` resolved as OmegaConf would, though never from this process's environment."""
        entry = self.entries.get(key) or self.environment.get(key)
        value = entry.value if entry else defaults.get(key, hide(f"${key}"))
        while isinstance(value, str) and (found := INNERMOST.search(value)):
            self.budget.spend(20, len(value))
            if depth > MAX_REFERENCES or len(value) > MAX_VALUE_CHARACTERS:
                return hide(f"${key}")
            part = self._interpolate(found[1].strip(), key, defaults, depth + 1)
            if found[0] == value:
                return part
            value = f"{value[: found.start()]}{part}{value[found.end() :]}"
        return value

    def _interpolate(self, reference: str, key: str, defaults: dict[str, Any], depth: int) -> Any:
        resolver, colon, listed = reference.partition(":")
        if not colon:
            dots = len(reference) - len(name := reference.lstrip("."))
            return self.value(".".join([*key.split(".")[:-dots], name]), defaults, depth)
        first, *rest = arguments = [scalar(part.strip()) for part in listed.split(",")]
        if resolver == "oc.decode":
            return first
        if resolver in ("oc.env", "oc.select"):
            is_set = any(first in table for table in (self.entries, self.environment, defaults))
            return rest[0] if rest and not is_set else self.value(str(first), defaults, depth)
        if resolver in RESOLVERS and [isinstance(n, int | float) and n != 0 for n in arguments] == [True] * 2:
            return RESOLVERS[resolver](*arguments)
        return hide(f"$({reference})")


def scalar(text: str) -> Any:
    """A value as a command line or plain YAML spells it."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1]
    if not is_known(text) or not NUMBER.fullmatch(text):
        return WORDS.get(text.lower(), text)
    return float(text) if re.search("[.eE]", text) else int(text)
