"""Numbers in logs: as Python prints them, and in the cells of a table."""

import math
import re
from collections.abc import Iterable

from ..parsing.cells import read_numeral
from ..parsing.spelling import tidy
from ..parsing.text import STRAY

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf))"
# np.float64(1.5), tensor(1.5, device=...), or a bare number and then anything that Ray appends.
PRINTED = re.compile(rf"\s*(?:[\w.]+\(\[?({NUMBER})[\],)]|({NUMBER})(?![^\s\[]))")
ABSENT = frozenset({"", "none", "null", "na", "n/a", "#n/a", "-", "--", STRAY})
# 0:02:01, 02:01.5, and with the days that Python and pandas put first. 2:01 could be hours and minutes.
DURATION = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):|(?=.*[.,]))(\d+):([0-5]\d(?:[.,]\d+)?)")
HOURS_OR_MINUTES = re.compile(r"\d+:[0-5]\d")
MAX_CHARACTERS = 64


class AmbiguousNumberError(ValueError):
    pass


def read_printed(text: str) -> float | None:
    """NaN for what says that it has no value, and None for what is no number."""
    try:
        return float(text)
    except ValueError:
        if match := PRINTED.match(text[:MAX_CHARACTERS]):
            return float(match[1] or match[2])
        return math.nan if text.strip().lower() in ("none", "null") else None


def read_cell(text: str, decimal_mark: str | None) -> float | None:
    """The same for a cell. `decimal_mark` settles what could be read either way."""
    if decimal_mark == "." and (plain := read_printed(text)) is not None and " " not in text.strip():
        return plain
    text = _bare(text)
    if text.lower() in ABSENT:
        return math.nan
    if len(text) > MAX_CHARACTERS:
        return None
    if duration := DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in duration.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    readings = read_numeral(text.removesuffix("%").rstrip())
    if not readings:
        return None if " " in text else read_printed(text)
    if len(set(readings.values())) > 1:
        if decimal_mark is None:
            raise AmbiguousNumberError(text)
        readings = {decimal_mark: readings[decimal_mark]}
    return readings.popitem()[1] * (0.01 if text.endswith("%") else 1.0)


def find_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """What the cells that can be read only one way show. None if they disagree, or leave a comma unexplained."""
    texts = [text for text in map(_bare, cells) if len(text) <= MAX_CHARACTERS]
    shown = {mark for marks in map(read_numeral, texts) if len(marks) == 1 for mark in marks}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    if any("," in text for text in texts):
        return "," if delimiter == ";" else None  # Spreadsheets write semicolons where the comma is taken.
    return "."


def looks_cut_short(last: str, shortest_earlier: str) -> bool:
    """For the number that ends a file in mid-line: a cut loses many digits, or else changes the size."""
    lost = len(shortest_earlier.strip()) - len(last.strip())
    if ":" in shortest_earlier:
        return lost > 0
    value, usual = (read_printed(_bare(text).replace(",", ".")) for text in (last, shortest_earlier))
    if value is None or usual is None or math.isnan(value + usual):
        return lost > 3 and value is not None and not math.isnan(value)
    return lost > 3 or (lost > 0 and not abs(usual) / 5 <= abs(value) <= abs(usual) * 5)


def _bare(text: str) -> str:
    """Without a unit of seconds, or the apostrophe with which a spreadsheet marks text."""
    return re.sub(r"(?<=\d) ?s$", "", tidy(text).lstrip("'"))
