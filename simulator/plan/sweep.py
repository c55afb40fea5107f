"""Every combination of some knobs' values, one flat row each."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..config import Config
from ..config.groups.precision import SIDES
from ..errors import InputError, spell
from ..parsing.knobs import unique
from ..profile import Profile
from ..result.simulation import simulate
from ..search.parallel import in_parallel
from ..search.stability_map import PRECISION
from ..writing import is_sealed, seal

MAX_SWEEP_POINTS = 10_000
LAST_COLUMNS = ["warnings", "refusal", "checksum"]
SEAL = '"{:08x}"\r\n'  # The last row's last cell. A line of its own would be read as a row.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")

Row = dict[str, Any]


class Sweep:
    """The first knob changes slowest. `precision` sets both sides' formats, as on a map."""

    def __init__(
        self, config: Config, over: Sequence[tuple[str, Sequence[object]]], profile: Profile | None = None
    ) -> None:
        self.config, self.profile = config, profile
        self.axes: dict[str, Sequence[object]] = unique((_name_of(name), values) for name, values in over)
        if PRECISION in self.axes and (side := self.axes.keys() & SIDES):
            raise InputError(f"precision already sets {min(side)}. Sweep over one of the two.")
        if not 0 < len(self) <= MAX_SWEEP_POINTS:
            raise InputError(
                f"That makes {len(self):,} points, and a sweep takes 1 to {MAX_SWEEP_POINTS:,}. "
                "Change the lists of values."
            )

    def __len__(self) -> int:
        return min(math.prod(map(len, self.axes.values())), 10**18)

    def __iter__(self) -> Iterator[Row]:
        points = itertools.product(*self.axes.values())
        return in_parallel(self._row, (dict(zip(self.axes, values, strict=True)) for values in points))

    def _row(self, point: dict[str, object]) -> Row:
        knobs = {name: value for name, value in point.items() if name != PRECISION}
        if PRECISION in point:
            knobs |= dict.fromkeys(SIDES, point[PRECISION])
        try:
            config = self.config.replace(**knobs)
            point = {name: _as_read(config, name, value) for name, value in point.items()}
            result = simulate(config, self.profile)
        except InputError as error:
            return {**point, "warnings": [], "refusal": str(error)}
        if result["wont_start"]:
            return {**point, "warnings": [], "refusal": result["wont_start"]["reason"]}
        ends = {
            f"{name}_{end}": value
            for name, values in result["ranges"].items()
            for end, value in zip(("low", "high"), values, strict=True)
        }
        return {**point, **result["summary"], **ends, "warnings": result["warnings"], "refusal": None}


def _name_of(typed: str) -> str:
    table, dot, field = typed.partition(".")
    return typed if typed == PRECISION else Config.name_of(table) + dot + field


def _as_read(config: Config, name: str, typed: object) -> object:
    """In its one spelling, so that 8k is a number. A table goes by its name."""
    value: object = config
    for part in ("rollout_format" if name == PRECISION else name).split("."):
        value = getattr(value, part, None)
    if value == "custom":
        value = getattr(getattr(config, f"custom_{name}", None), "name", None) or value
    return value if isinstance(value, str | int | float) else typed


def write_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    names = dict.fromkeys(name for row in rows for name in row if name not in LAST_COLUMNS)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*names, *LAST_COLUMNS], quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return seal(text.getvalue().removesuffix('""\r\n'), SEAL)


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe leads it."""
    if value is None or type(value) in (int, float):
        return value
    text = " ".join(value) if isinstance(value, list) else spell(value)
    text = text.encode(errors="replace").decode()  # An argument can hold bytes that are no text.
    return f"'{text}" if FORMULA.match(text) else text


def csv_loss(content: bytes) -> str | None:
    """For `Output`."""
    return None if is_sealed(content, SEAL) else "is not a sweep as halfbyte wrote it"
