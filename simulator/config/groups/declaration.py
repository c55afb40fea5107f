"""What a knob's declaration says beyond its values: when it can't matter, and who may move it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import Value
from ...parsing.knobs import Knob

# Each function here takes the whole `Config`, which can't be named: it is made of the declarations.
Values = Callable[[Any], Iterable[Value]]
Fix = Mapping[str, Value | None]  # None leaves a knob out.


class When(NamedTuple):
    """A setting in which a knob has no effect, and the change that gives it one."""

    applies: Callable[[Any], bool]
    reason: str  # May cite the configuration, as in "{config.model_shape.label} has no router."
    fix: Fix | Callable[[Any], Fix]


@dataclass(frozen=True)
class RunKnob(Knob):
    inactive: Sequence[When] = ()
    affects_timing: bool = True  # If not, moving it reuses the engine's run.
    # The values that a search tries. True is every choice or stop, and False leaves the knob alone.
    search: Values | bool = False
    strides: Sequence[int] = (1,)  # A search's steps along those values. Long ones cross the flats.
    # The values that Why tries, with `sampler_tp` filled in. True is every choice, or the two nearest stops.
    why: Values | bool = False

    @property
    def values(self) -> Sequence[Value]:
        return self.stops if self.bounds else tuple(self.choices or (False, True))


def doublings(first: int, last: int) -> tuple[int, ...]:
    """Powers of two and the halfway points between them: 1, 2, 3, 4, 6, 8, 12 and so on."""
    stops = {base << shift for base in (1, 3) for shift in range(last.bit_length())}
    return tuple(sorted(stop for stop in stops if first <= stop <= last))
