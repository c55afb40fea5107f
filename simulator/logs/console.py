"""The shapes in which verl, Miles and NeMo RL print a step."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from .lines import LineReader
from .metrics import SIGNS, recognise
from .numerals import NUMBER, looks_cut_short, read_printed
from .reading import CUT_OFF, NO_STEP, Collector

VERL_CONSOLE, JSON_LINES = "verl console", "JSON lines"


class VerlLine(NamedTuple):
    number: int
    step: int
    pairs: list[tuple[str, str]]


class VerlConsole(LineReader):
    """`step:7 - key:value - key:value`. Nothing marks a line's end, so the last is compared with the others."""

    kind, markers = VERL_CONSOLE, ("step:",)
    START = re.compile(r"step:(?<![\w/]step:)(\d{1,10}) - (?=[^\s:]+:)")
    PAIR = re.compile(r" - ([^:]{1,200}):([^ ]*)")
    MAX_ENDINGS = 64

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.held: VerlLine | None = None
        self.endings: dict[str, str] = {}  # The keys that have ended a line, with their shortest values.

    def read(self, line: str, number: int) -> None:
        starts = list(self.START.finditer(line))
        if not starts:
            return
        if len(starts) > 1:  # A restart wrote on after a line that a crash had cut.
            self.collector.skip(number, CUT_OFF)
        pairs = self.PAIR.findall(line, starts[-1].end(1))
        if any(recognise(key) for key, _ in pairs):
            self._release()
            self.held = VerlLine(number, int(starts[-1][1]), pairs)

    def finish(self) -> None:
        if self.held and self.endings:
            key, text = self.held.pairs[-1]
            is_whole = any(key in self.endings for key, _ in self.held.pairs)
            if not is_whole or (key in self.endings and self._is_cut_value(key, text)):
                self.collector.skip(self.held.number, CUT_OFF)
                return
        self._release()

    def _is_cut_value(self, key: str, text: str) -> bool:
        matters = recognise(key) not in (None, *SIGNS)
        return matters and (read_printed(text) is None or looks_cut_short(text, self.endings[key]))

    def _release(self) -> None:
        if self.held is None:
            return
        self.add(*self.held)
        key, text = self.held.pairs[-1]
        if key in self.endings or len(self.endings) < self.MAX_ENDINGS:
            self.endings[key] = min(text, self.endings.get(key, text), key=len)


class VerlJsonLines(LineReader):
    """`{"step": 7, "data": {"key": value}}`, or the same flat."""

    kind, markers = JSON_LINES, ('"step"',)
    START = re.compile(r'\{\s*"step"\s*:')
    MAX_FAULTS = 4  # In one line. Each costs a pass over it.

    def read(self, line: str, number: int) -> None:
        """A line may hold several: an array does, and so does a cut line with the next copy after it."""
        start = line.find("{")
        for _ in range(self.MAX_FAULTS):
            while start >= 0 and (decoded := _decode(line, start)):
                self._read_record(decoded[0], number)
                start = line.find("{", decoded[1])
            if start < 0 or not self.START.search(line, start):
                return
            self.collector.skip(number, CUT_OFF)
            following = self.START.search(line, start + 1)
            start = following.start() if following else -1

    def _read_record(self, record: dict[str, Any], number: int) -> None:
        if "step" not in record:
            return
        data = record["data"] if isinstance(record.get("data"), dict) else record
        step = read_printed(str(record["step"]))
        if step is not None and step.is_integer():
            self.add(number, int(step), ((key, str(value)) for key, value in data.items() if recognise(key)))
        elif any(map(recognise, data)):
            self.collector.skip(number, NO_STEP)


def _decode(line: str, start: int) -> tuple[dict[str, Any], int] | None:
    """The object that starts there, and where it ends."""
    try:
        return json.JSONDecoder().raw_decode(line, start)
    except (ValueError, RecursionError):
        return None


class MilesConsole(LineReader):
    """`perf 7: {...}` and `rollout 7: {...}` count steps, and `step 14: {...}` optimizer updates."""

    kind, markers = "Miles or slime console", (": {",)
    START = re.compile(r"(?<![\w-])(?:perf|rollout|step) (\d{1,10}): \{")
    PAIR = re.compile(r"""['"]([^'"]{1,200})['"]: ([^,}]{0,64}[,}])""")

    def read(self, line: str, number: int) -> None:
        starts = [
            start
            for found in re.finditer(r": \{", line)
            if (start := self.START.search(line, max(0, found.start() - 20), found.end()))
        ]
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            body = line[start.end() : following.start() if following else None]
            if "}" in body:
                pairs = self.PAIR.findall(body)
                self.add(
                    number, int(start[1]), ((key, text if "(" in text else text[:-1]) for key, text in pairs)
                )
            else:
                self.collector.skip(number, CUT_OFF)


class NemoConsole(LineReader):
    """A `===== Step 7/500 =====` header, and bullets. The bullet's sign is ignored: encodings mangle it."""

    kind = "NeMo RL console"
    HEADER = re.compile(r"=== (Step|Epoch) (\d{1,9})/(\d{1,9}) ===")
    RESULTS = {  # noqa: RUF012
        "Generation KL Error": "train/gen_kl_error",
        "Avg Reward": "train/reward",
        "Mean Generation Length": "train/mean_gen_tokens_per_sample",
        "Avg Trajectory Age": "train/avg_trajectory_age",
    }
    RESULT = re.compile(rf"({'|'.join(RESULTS)}): ({NUMBER})")
    TOTAL = re.compile(r"Total step time: (?:(\d+(?:\.\d*)?)s)?")
    TIMER = re.compile(r": (\d+(?:\.\d*)?)s \(")
    markers: tuple[str, ...] = ("=== ",)  # Until a first header shows that the log is of this kind.

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.epoch, self.steps_before = 1, {1: 0}
        self.step: int | None = None
        self.highest_step = 0
        self.is_timing = False  # Past the step's total, and so past any block that validation prints.

    def feed(self, block: str, first_line: int) -> None:
        if self.step is None and self.HEADER.search(block):
            self.markers = ("=== ", "s (", "Avg ", "Generation ", "Total step time")
        super().feed(block, first_line)

    def read(self, line: str, number: int) -> None:
        if header := self.HEADER.search(line):
            self._begin(header[1], int(header[2]), int(header[3]))
        elif self.step is None:
            return
        elif self.is_timing and (timer := self.TIMER.search(line)):
            name = line[: timer.start()].rpartition(" ")[2]
            self.add(number, self.step, [(f"timing/train/{name}", timer[1])])
        elif total := self.TOTAL.search(line):
            self.is_timing = True
            if total[1]:
                self.add(number, self.step, [("timing/train/total_step_time", total[1])])
            else:
                self.collector.skip(number, CUT_OFF)
        elif not self.is_timing and (result := self.RESULT.search(line)):
            self.add(number, self.step, [(self.RESULTS[result[1]], result[2])])

    def _begin(self, unit: str, count: int, total: int) -> None:
        """Step numbers start again in each epoch, and ours run on."""
        self.is_timing = False
        if unit == "Epoch":
            self.epoch = count
            return
        if self.epoch not in self.steps_before:
            self.steps_before[self.epoch] = max((self.epoch - 1) * total, self.highest_step)
        self.step = self.steps_before[self.epoch] + count
        self.highest_step = max(self.highest_step, self.step)


def read_lines(blocks: Iterable[str], collector: Collector) -> None:
    readers = [reader(collector) for reader in (VerlConsole, VerlJsonLines, MilesConsole, NemoConsole)]
    first_line = 1
    for block in blocks:
        for reader in readers:
            reader.feed(block, first_line)
        first_line += block.count("\n")
    for reader in readers:
        reader.finish()
