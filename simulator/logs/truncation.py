"""Logs whose long lines were cut, as log collectors and terminals do.

A crash cuts a line here and there, and that line is skipped. A width limit cuts whichever lines
are long, so what is left is no fair sample, and the file is refused.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from .metrics import SIGNS, STEP_TIMES, recognise
from .numerals import looks_cut_short, read_printed

MAX_CUT_SHARE = 0.1
FIXED_POINT = re.compile(r"-?\d+\.\d{3}")  # How verl printed every number until 2025.
INSIDE_STEP = ("timing_s/gen", "timing_s/update_actor")


class Width(NamedTuple):
    """Limits count either."""

    characters: int
    utf8_bytes: int

    @classmethod
    def of(cls, line: str) -> "Width":
        return cls(len(line), len(line) if line.isascii() else len(line.encode(errors="replace")))

    def widened(self, other: "Width") -> "Width":
        return Width(max(self[0], other[0]), max(self[1], other[1]))

    def reaches(self, limit: "Width") -> bool:
        return self[0] >= limit[0] or self[1] >= limit[1]


class CutLines:
    """A tally of one file's records. The last is left out of it, since a running job's log ends anywhere."""

    def __init__(self) -> None:
        self.count = self.cut_count = self.example = 0
        self.widest_whole = self.widest_cut = Width(0, 0)
        self.last: tuple[int, Width, bool] | None = None

    def see(self, line: int, width: Width, is_cut: bool) -> None:
        last, self.last = self.last, (line, width, is_cut)
        if last is None or last[0] == line:  # On one line, a restart wrote on after a crash.
            return
        line, width, is_cut = last
        self.count += 1
        self.cut_count += is_cut
        if not is_cut:
            self.widest_whole = self.widest_whole.widened(width)
        elif not self.widest_cut.reaches(width):
            self.widest_cut, self.example = self.widest_cut.widened(width), line

    def check(self, file_name: str) -> None:
        widest = self.widest_whole
        if self.last and not self.last[2]:
            widest = widest.widened(self.last[1])
        is_at_limit = self.cut_count > 0 and self.widest_cut.reaches(widest)
        if is_at_limit or self.cut_count > max(2, MAX_CUT_SHARE * self.count):
            raise InputError(
                f"{file_name} has lines that were cut off or wrapped, such as line {self.example} at "
                f"{self.widest_cut.characters:,} characters, so steps and timers are missing. "
                "Give the job's own output file, or export its metrics as JSONL or CSV."
            )


class VerlLine(NamedTuple):
    number: int
    step: int
    pairs: list[tuple[str, str]]
    width: Width
    ends_in_a_key: bool


def find_cut(lines: Sequence[VerlLine], ends_file: bool) -> Iterator[bool]:
    """Whether each line was cut. Nothing marks the end of verl's, so they are compared with each other."""
    limit = Width(*map(max, zip(*(line.width for line in lines), strict=True)))
    widest = [line for line in lines if line.width.reaches(limit)]
    endings = Counter(line.pairs[-1][0] for line in lines)
    inner = Counter(key for line in lines for key, _ in line.pairs[:-1]) if len(endings) > 1 else Counter()
    shortest: dict[
        str, list[str]
    ] = {}  # The two shortest values of each ending, since one may be the cut one.
    for key, text in (line.pairs[-1] for line in lines):
        shortest[key] = sorted([*shortest.get(key, []), text], key=len)[:2]
    is_ruled = len(widest) > max(2, len(lines) / 2)
    is_timed = any(recognise(key) in STEP_TIMES for line in lines for key, _ in line.pairs)
    is_ragged = len({len(line.pairs[-1][1]) for line in widest}) > 1

    def is_cut(line: VerlLine) -> bool:
        key, text = line.pairs[-1]
        matters = recognise(key) not in (None, *SIGNS)
        if (
            line.ends_in_a_key
            or not text
            or ((matters or text.startswith("np")) and read_printed(text) is None)
        ):
            return True
        is_last, is_widest = ends_file and line is lines[-1], line.width.reaches(limit)
        if is_last and len(lines) > 1 and not any(endings[name] > (name == key) for name, _ in line.pairs):
            return True
        if inner[key] > endings[key] and (is_widest or (endings[key] == 1 and inner[key] > 2)):
            return True  # Other lines go on from here.
        if is_widest and is_ruled and (inner[key] > 0 or not is_timed or (matters and is_ragged)):
            return True
        if matters and (is_last or is_widest):
            others = [*shortest[key]]
            if text in others:
                others.remove(text)
            # One line is always the widest, and its staleness may well be a short 0.
            is_suspect = is_last or len(widest) > 1 or recognise(key) in STEP_TIMES
            return _lost_digits(line) or (
                is_suspect and any(looks_cut_short(text, other) for other in others[:1])
            )
        return False

    return map(is_cut, lines)


def _lost_digits(line: VerlLine) -> bool:
    """Whether the last number is at odds with the rest of its own line."""
    *before, (key, text) = line.pairs
    is_fixed_point = len(before) > 2 and all(FIXED_POINT.fullmatch(other) for _, other in before)
    if text.endswith(".") or (is_fixed_point and text[-1].isdigit() and not FIXED_POINT.fullmatch(text)):
        return True
    parts_s = [read_printed(other) or 0 for name, other in before if name in INSIDE_STEP]
    return recognise(key) in STEP_TIMES and (read_printed(text) or 0) < max(parts_s, default=0) / 2
