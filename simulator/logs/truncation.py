"""Logs whose long lines were cut, as log collectors and terminals do.

A crash cuts a line here and there, and that line is skipped. A width limit cuts whichever lines
are long, so what is left is no fair sample, and the file is refused.
"""

from typing import NamedTuple

from ..errors import InputError

MAX_CUT_SHARE = 0.1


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
