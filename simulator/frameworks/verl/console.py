"""verl's console log, and which of its lines were cut."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...logs.lines import LineReader
from ...logs.metrics import Vocabulary
from ...logs.numerals import looks_cut_short, read_printed
from ...logs.reading import CUT_OFF, Collector
from ...logs.truncation import Width

FIXED_POINT = re.compile(r"-?\d+\.\d{3}")  # How verl printed every number until 2025.
INSIDE_STEP = ("timing_s/gen", "timing_s/update_actor")


class VerlLine(NamedTuple):
    number: int
    step: int
    pairs: list[tuple[str, str]]
    width: Width
    ends_in_a_key: bool
    is_unended: bool


class VerlConsole(LineReader):
    """`step:7 - key:value - key:value`. Lines are held back until others show whether they are whole."""

    kind, markers, has_whole_steps = "verl console", ("step:", "Training Progress"), True
    START = re.compile(r"step:(?<![\w/]step:)(\d{1,10}) - (?=[^\s:]+:)")
    PAIR = re.compile(r" - ([^:]{1,200}):([^ ]*)")
    PROGRESS = re.compile(r"Training Progress:[^|]{0,9}\|[^|]{0,999}\|\s*\d+/(\d{1,9})\s")
    LINES_COMPARED = 256

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.held: list[VerlLine] = []

    def read(self, line: str, number: int) -> None:
        if progress := self.PROGRESS.search(line):
            self.collector.reading.total_steps = int(progress[1])
        starts = list(self.START.finditer(line))
        if not starts:
            return
        if len(starts) > 1:  # A restart wrote on after a line that a crash had cut.
            self.collector.skip(number, CUT_OFF)
        pairs = self.PAIR.findall(line, starts[-1].end(1))
        if any(self.collector.names.recognise(key) for key, _ in pairs):
            ends_in_a_key = line.rpartition(":".join(pairs[-1]))[2].startswith(" -")
            self.held.append(
                VerlLine(number, int(starts[-1][1]), pairs, self.width, ends_in_a_key, self.is_unended)
            )
        if len(self.held) == self.LINES_COMPARED:
            self._release(self.LINES_COMPARED * 7 // 8)

    def finish(self) -> None:
        if self.held:
            self._release(len(self.held))

    def _release(self, count: int) -> None:
        verdicts = _find_cut(self.held, self.collector.names, ends_file=count == len(self.held))
        for line, is_cut in zip(self.held[:count], verdicts, strict=False):
            self.tally(line.number, is_cut, line.width)
            if not is_cut:
                self.add(line.number, line.step, line.pairs)
        del self.held[:count]


def _find_cut(lines: Sequence[VerlLine], names: Vocabulary, ends_file: bool) -> Iterator[bool]:
    """Whether each line was cut. Nothing marks the end of verl's, so they are compared with each other."""
    limit = Width(*map(max, zip(*(line.width for line in lines), strict=True)))
    widest = [line for line in lines if line.width.reaches(limit)]
    endings = Counter(line.pairs[-1][0] for line in lines)
    inner = Counter(key for line in lines for key, _ in line.pairs[:-1]) if len(endings) > 1 else Counter()
    # The keys that end a line vary, as between restarts. Those after all that we read show nothing.
    needed = {key for line in lines for key, _ in _through_last_read(line, names)} if inner else set()
    # The two shortest values of each ending, since one may be the cut one.
    shortest: dict[str, list[str]] = {}
    for key, text in (line.pairs[-1] for line in lines):
        shortest[key] = sorted([*shortest.get(key, []), text], key=len)[:2]
    is_timed = any(names.recognise(key) in names.step_times for line in lines for key, _ in line.pairs)
    is_ruled = len(widest) > max(2 * is_timed, len(lines) / 2)
    is_ragged = len({len(line.pairs[-1][1]) for line in widest}) > 1

    def is_cut(line: VerlLine) -> bool:
        key, text = line.pairs[-1]
        matters = names.recognise(key) not in (None, *names.signs)
        if (
            line.ends_in_a_key
            or not text
            or ((matters or text.startswith("np")) and read_printed(text) is None)
        ):
            return True
        is_last, is_widest = ends_file and line is lines[-1], line.width.reaches(limit)
        if inner[key] and key not in needed and not (is_widest and is_ruled):
            return False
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
            is_suspect = line.is_unended or len(widest) > 1 or names.recognise(key) in names.step_times
            return _lost_digits(line, names) or (
                is_suspect and any(looks_cut_short(text, other) for other in others[:1])
            )
        return False

    return map(is_cut, lines)


def _through_last_read(line: VerlLine, names: Vocabulary) -> list[tuple[str, str]]:
    for count in range(len(line.pairs), 0, -1):
        if names.recognise(line.pairs[count - 1][0]) not in (None, *names.look_alikes):
            return line.pairs[:count]
    return []


def _lost_digits(line: VerlLine, names: Vocabulary) -> bool:
    """Whether the last number is at odds with the rest of its own line."""
    *before, (key, text) = line.pairs
    is_fixed_point = len(before) > 2 and all(FIXED_POINT.fullmatch(other) for _, other in before)
    if text.endswith(".") or (is_fixed_point and text[-1].isdigit() and not FIXED_POINT.fullmatch(text)):
        return True
    parts_s = [read_printed(other) or 0 for name, other in before if name in INSIDE_STEP]
    return (
        names.recognise(key) in names.step_times and (read_printed(text) or 0) < max(parts_s, default=0) / 2
    )
