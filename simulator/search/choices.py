"""The knobs that a search may turn, and the values that it tries for each."""

from collections.abc import Collection, Mapping, Sequence

from ..config import KNOBS, Config
from ..errors import InputError, Value

Choices = dict[str, tuple[Value, ...]]

SEARCHED_KNOBS = tuple(name for name, knob in KNOBS.items() if knob.search)
MAX_LISTED = 256


def list_choices(start: Config, fix: Collection[str], only: Mapping[str, Sequence[object]]) -> Choices:
    """By knob, without the fixed ones. `only` replaces a knob's values with the user's."""
    fix = {Config.name_of(name) for name in fix}
    only = {Config.name_of(name): values for name, values in only.items()}
    listed = {name: _checked(name, values, fix) for name, values in only.items()}
    return {name: listed.get(name) or _usual(name, start) for name in SEARCHED_KNOBS if name not in fix}


def _checked(name: str, values: Sequence[object], fix: Collection[str]) -> tuple[Value, ...]:
    if name not in SEARCHED_KNOBS:
        raise InputError(
            f"A search never changes {name}, so it takes no list of values. Set it to one, and search again."
        )
    if name in fix:
        raise InputError(f"{name} is both fixed and given a list of values. Keep one of the two.")
    read = [Config().replace(**{name: value}).explicit.get(name) for value in values[:MAX_LISTED]]
    if not 0 < len(values) <= MAX_LISTED or None in read:
        raise InputError(f"The list for {name} needs 1 to {MAX_LISTED} values, each written out.", knob=name)
    return tuple(sorted({value for value in read if value is not None}))


def _usual(name: str, start: Config) -> tuple[Value, ...]:
    knob, current = KNOBS[name], getattr(start, name)
    values = knob.search(start) if callable(knob.search) else knob.values
    return tuple(sorted({current, *values} - {None}) if knob.bounds else values)
