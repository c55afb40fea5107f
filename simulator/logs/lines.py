"""Logs that are read line by line, in which nearly every line is about something else.

Each reader names markers, and sees only the lines that hold one. Finding those is a plain search
of a whole block, so the other lines cost almost nothing. No pattern is anchored to a line's start,
where Ray, a job scheduler or a progress bar may have put anything.
"""

import re
from collections.abc import Iterable, Iterator

from ..pacing import paced
from .numerals import read_printed
from .reading import CUT_OFF, NO_NUMBER, Collector
from .truncation import CutLines, Width

SPELLINGS = {"^[[": "\x1b[", "\\x1b": "\x1b", "\\u001b": "\x1b", "\\033": "\x1b", "#033": "\x1b", "^M": "\r"}
# Two patterns, since one that begins with a fixed character is found many times faster.
ESCAPE = re.compile(r"\x1b\[[\d;?]{0,30}[A-Za-z]")
BARE_COLOUR = re.compile(r"\[\d[\d;]{0,30}m")  # Pasting loses the escape character.


class LineReader:
    kind: str
    markers: tuple[str, ...]
    opening: re.Pattern[str] | None = None  # What shows a log to be of this kind, if the markers don't.
    has_whole_steps = False  # A record holds all of its step, so a timer that it lacks didn't run.

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.width = Width(0, 0)  # Of the line being read, as it is in the file.
        self.is_unended = False  # The file stops in that line.
        self.cut_lines = CutLines()
        self.has_step_times = False

    def feed(self, block: str, first_line: int) -> None:
        if self.opening and not self.opening.search(block):
            return
        self.opening = None
        number, counted_to = first_line, 0
        for start, end in paced(
            sorted({span for marker in self.markers for span in _lines_with(block, marker)})
        ):
            number += block.count("\n", counted_to, start)
            counted_to, self.width, self.is_unended = start, Width.of(block[start:end]), end == len(block)
            for part in _without_colours(block[start:end]).replace("\N{NO-BREAK SPACE}", " ").split("\r"):
                self.read(part, number)

    def read(self, line: str, number: int) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass

    def tally(self, number: int, is_cut: bool, width: Width | None = None) -> None:
        self.cut_lines.see(number, width or self.width, is_cut)
        if is_cut:
            self.collector.skip(number, CUT_OFF)

    def add(self, number: int, step: int, pairs: Iterable[tuple[str, str]]) -> None:
        values = {}
        for key, text in pairs:
            if name := self.collector.names.recognise(key):
                value = 0.0 if name in self.collector.names.signs else read_printed(text)
                if value is None:
                    self.collector.skip(number, NO_NUMBER)
                else:
                    values[name] = value
        self.has_step_times |= not self.collector.names.step_times.isdisjoint(values)
        self.collector.add(self.kind, number, step, values)


def _without_colours(line: str) -> str:
    if "^" in line or "\\" in line or "#" in line:
        for spelling, character in SPELLINGS.items():
            line = line.replace(spelling, character)
    return BARE_COLOUR.sub("", ESCAPE.sub("", line)) if "[" in line else line


def _lines_with(block: str, marker: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (found := block.find(marker, end)) >= 0:
        start, end = block.rfind("\n", 0, found) + 1, block.find("\n", found)
        if end < 0:
            end = len(block)
        yield start, end
