"""The configurations that a search may propose: within the user's locks, and such as a cluster could run."""

import itertools
import math
import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError, Value
from ..throughput.layout import Layout, plan_layout

Choices = dict[str, tuple[Value, ...]]

SEARCHED_KNOBS = tuple(name for name, knob in KNOBS.items() if knob.search)
FOLLOWING = [name for name in SEARCHED_KNOBS if KNOBS[name].follows]
MAX_LISTED = 256


@dataclass(frozen=True)
class Point:
    key: tuple[Any, ...]
    values: Changes = field(compare=False)  # Of every free knob.
    changes: Changes = field(compare=False)  # Those that differ from the start's.
    knobs: Changes = field(compare=False)  # To set on the start: the changes, and what could follow them.
    config: Config = field(compare=False)
    inactive: Collection[str] = field(compare=False)


class Space:
    def __init__(
        self, start: Config, fix: Collection[str] = (), only: Mapping[str, Sequence[object]] | None = None
    ) -> None:
        self.start = start
        self.choices = list_choices(start, fix, only or {})
        self.current: dict[str, Any] = start.model_dump(include=set(SEARCHED_KNOBS))
        with suppress(InputError):  # If the start doesn't fit, the search may still find what does.
            check_conflicts(start)
            self.current["sampler_tp"] = plan_layout(start).tp
        # Where a free knob rests: at the user's value if that may be proposed.
        self.home = {
            name: self.current[name] if self.current[name] in values else values[0]
            for name, values in self.choices.items()
        }

    @property
    def size(self) -> int:
        """An upper bound, since some combinations are refused and some are the same point."""
        return math.prod(map(len, self.choices.values()))

    def every_point(self) -> Iterator[Point]:
        combinations = itertools.product(*self.choices.values())
        points = (self.settle(dict(zip(self.choices, values, strict=True))) for values in combinations)
        return filter(None, dict.fromkeys(points))

    def draw(self, chance: random.Random) -> Changes:
        return {name: chance.choice(values) for name, values in self.choices.items()}

    def settle(self, wanted: Changes) -> Point | None:
        """The nearest point that runs, by way of the knobs that depend on others. None if there is none."""
        values = self.home | wanted
        if self._value("staleness_rule", values) != "queue":
            self._cap("sync_interval", self._value("off_policy", values) + 1, values)
        found = self._lay_out(values)
        if found is None or not found[1].trainer.fits:
            return None
        config, layout = found
        if config.staleness_rule != "admit":  # What runs beyond the lag's worth of batches is only discarded.
            batch = config.batch_size * config.group_size * config.oversampling
            self._cap("max_concurrent", (config.off_policy + 1) * batch / layout.replicas, values)

        inactive = inactive_knobs(config).keys()
        values |= {name: self.home[name] for name in inactive if name in values}
        changes = {name: value for name, value in values.items() if value != self.current[name]}
        held = {name: self._value(name, values) for name in FOLLOWING if name not in inactive}
        knobs = {name: value for name, value in held.items() if value is not None} | changes
        return Point(tuple(values.values()), values, changes, knobs, self.start.replace(**knobs), inactive)

    def starting_points(self) -> list[Point]:
        """One for each placement, as near to the user's setting as will run."""
        placements: list[Changes] = [{"placement": each} for each in self.choices.get("placement", ())]
        return list(dict.fromkeys(filter(None, map(self._nearest_that_runs, [{}, *placements]))))

    def _nearest_that_runs(self, wanted: Changes) -> Point | None:
        """Like `settle`, but it also tries other splits, formats and lags."""
        names = [name for name in ("off_policy", "rollout_format", "sampler_gpus") if name in self.choices]
        orders = [dict.fromkeys((self.home[name], *self.choices[name])) for name in names]
        if "off_policy" in names:  # Where the user's own conflicts, the longest never does.
            orders[0] = dict.fromkeys((self.home["off_policy"], self.choices["off_policy"][-1]))
        options = (dict(zip(names, values, strict=True)) for values in itertools.product(*orders))
        return next(filter(None, (self.settle(option | wanted) for option in options)), None)

    def _value(self, name: str, values: Changes) -> Any:
        return values.get(name, self.current[name])

    def _numbers(self, name: str, values: Changes) -> list[Any]:
        return list(self.choices.get(name, [self._value(name, values)]))

    def _cap(self, name: str, most: float, values: Changes) -> None:
        if name in values and self._value(name, values) > most:
            numbers = self._numbers(name, values)
            values[name] = max((number for number in numbers if number <= most), default=numbers[0])

    def _lay_out(self, values: Changes) -> tuple[Config, Layout] | None:
        """Take the nearest replica size that holds the model, and the nearest split that leaves no GPU idle."""
        wanted_tp, wanted_gpus = self._value("sampler_tp", values), self._value("sampler_gpus", values)
        sizes, splits = self._numbers("sampler_tp", values), self._numbers("sampler_gpus", values)
        if wanted_tp is not None:
            sizes.sort(key=lambda tp: (tp < wanted_tp, abs(tp - wanted_tp)))
        for tp in sizes:
            whole = (gpus for gpus in splits if gpus % (tp or 1) == 0)
            gpus = min(whole, key=lambda gpus: abs(gpus - wanted_gpus), default=wanted_gpus)
            tried = {"sampler_tp": tp, "sampler_gpus": gpus}
            config = self.start.replace(**self.current | values | tried)
            with suppress(InputError):
                check_conflicts(config)
                layout = plan_layout(config)
                values |= {name: value for name, value in tried.items() if name in values}
                return config, layout
        return None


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
