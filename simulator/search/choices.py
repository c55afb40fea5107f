"""The values that a search may give each knob, within the user's locks."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..errors import InputError
from ..frameworks import RESEARCH_CORRECTIONS
from ..throughput.layout import Layout, plan_layout
from ..throughput.replica import expert_ranks
from ..throughput.trainer.choice import LAYOUT_KNOBS

Values = dict[str, Any]  # By knob. None leaves one of the trainer's layout to be chosen.

SEARCHED_KNOBS = tuple(name for name, knob in KNOBS.items() if knob.search)
MAX_LISTED = 256


class Choices:
    def __init__(
        self, start: Config, fix: Collection[str], only: Mapping[str, Sequence[object]], *, research: bool
    ) -> None:
        self.fixed = {Config.name_of(name) for name in fix}
        listed = {Config.name_of(name): values for name, values in only.items()}
        self.listed = {name: _checked(name, values, self.fixed) for name, values in listed.items()}
        self.named = self.fixed | self.listed.keys()

        self.current: Values = start.model_dump(include=set(SEARCHED_KNOBS))
        with suppress(InputError):  # If the start doesn't fit, the search may still find what does.
            check_conflicts(start)
            for name, value in as_run(start, plan_layout(start)).items():
                if name not in LAYOUT_KNOBS or name in self.fixed or self.current[name] is not None:
                    self.current[name] = value

        narrowed = self._not_sidestepping(start)
        self._strict = self.named | narrowed.keys()
        usual = {name: self._usual(name, start) for name in SEARCHED_KNOBS} | narrowed
        if not research:
            usual |= {name: (off,) for name, off in RESEARCH_CORRECTIONS.items()}
        self.free = {name: self.listed.get(name, usual[name]) for name in usual if name not in self.fixed}
        # Where a free knob rests: at the user's value if that may be proposed.
        self.home: Values = {
            name: self.current[name] if self.current[name] in values else values[0]
            for name, values in self.free.items()
        }

    def of(self, name: str) -> tuple[Any, ...]:
        return self.free.get(name, (self.current[name],))

    def allow(self, changes: Values) -> bool:
        """For values that the layout or the framework asks for, which need not be among the usual ones."""
        return all(
            name in SEARCHED_KNOBS and (value in self.of(name) or name not in self._strict)
            for name, value in changes.items()
        )

    def _usual(self, name: str, start: Config) -> tuple[Any, ...]:
        knob, current = KNOBS[name], self.current[name]
        if name in LAYOUT_KNOBS:
            return tuple(dict.fromkeys((current, None)))
        values = knob.search(start) if callable(knob.search) else knob.values
        return tuple(sorted({current, *values} - {None}) if knob.bounds else values)

    def _not_sidestepping(self, start: Config) -> dict[str, tuple[Any, ...]]:
        """Without the values that would leave a lock in place, but take away its meaning."""
        narrowed: dict[str, tuple[Any, ...]] = {}
        if "sampler_gpus" in self.named:
            narrowed["placement"] = ("split" if "sampler_gpus" in self.listed else start.placement,)
        if "off_policy" in self.named:  # Under queue it bounds no token's lag.
            narrowed["staleness_rule"] = ("queue",) if start.staleness_rule == "queue" else ("admit", "drop")
        if "dp_attention" in self.fixed and start.dp_attention and self.current["sampler_tp"] != 1:
            narrowed["sampler_tp"] = tuple(tp for tp in self._usual("sampler_tp", start) if tp > 1) or (1,)
        return narrowed


def as_run(config: Config, layout: Layout) -> Values:
    """The knobs that are chosen when they are left out, or moved to the nearest value that can run."""
    return layout.knobs | {"sampler_ep": expert_ranks(config, layout.tp)}


def _checked(name: str, values: Sequence[object], fix: Collection[str]) -> tuple[Any, ...]:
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
