"""The shapes in which verl, Miles and NeMo RL print a step."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ..errors import InputError
from .lines import LineReader
from .metrics import BY_UPDATE, SIGNS, STEP_KEYS, TAG_KEYS, UPDATE_KEY, VALUE_KEYS, recognise
from .numerals import NUMBER, read_cell, read_printed
from .reading import CUT_OFF, NO_NUMBER, NO_STEP, Collector
from .separation import Record, RunFilter, label_keys
from .truncation import VerlLine, find_cut

VERL_CONSOLE, JSON_LINES = "verl console", "JSON lines"


class VerlConsole(LineReader):
    """`step:7 - key:value - key:value`. Lines are held back until others show whether they are whole."""

    kind, markers = VERL_CONSOLE, ("step:",)
    START = re.compile(r"step:(?<![\w/]step:)(\d{1,10}) - (?=[^\s:]+:)")
    PAIR = re.compile(r" - ([^:]{1,200}):([^ ]*)")
    LINES_COMPARED = 256

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.held: list[VerlLine] = []

    def read(self, line: str, number: int) -> None:
        starts = list(self.START.finditer(line))
        if not starts:
            return
        if len(starts) > 1:  # A restart wrote on after a line that a crash had cut.
            self.collector.skip(number, CUT_OFF)
        pairs = self.PAIR.findall(line, starts[-1].end(1))
        if " - timing/gen:" in line:
            raise InputError(
                f"{self.collector.reading.name} is from a verl of 2024, which has no step timer and which "
                "halfbyte doesn't read. Give a CSV with columns such as step_time_s, generation_s and train_s."
            )
        if any(recognise(key) for key, _ in pairs):
            ends_in_a_key = line.rpartition(":".join(pairs[-1]))[2].startswith(" -")
            self.held.append(VerlLine(number, int(starts[-1][1]), pairs, self.width, ends_in_a_key))
        if len(self.held) == self.LINES_COMPARED:
            self._release(self.LINES_COMPARED * 7 // 8)

    def finish(self) -> None:
        if self.held:
            self._release(len(self.held))

    def _release(self, count: int) -> None:
        verdicts = find_cut(self.held, ends_file=count == len(self.held))
        for line, is_cut in zip(self.held[:count], verdicts, strict=False):
            self.tally(line.number, is_cut, line.width)
            if not is_cut:
                self.add(line.number, line.step, line.pairs)
        del self.held[:count]


class JsonLines(LineReader):
    """verl's `{"step": 7, "data": {"key": value}}`, the same flat, or Weights & Biases' rows with `_step`."""

    kind, markers = JSON_LINES, ('step"',)
    START = re.compile(r'\{\s*"_?step"\s*:')
    MAX_FAULTS = 4  # In one line. Each costs a pass over it.

    def __init__(self, collector: Collector, run: str | None) -> None:
        super().__init__(collector)
        self.filter = RunFilter(collector.add, run)

    def read(self, line: str, number: int) -> None:
        """A line may hold several: an array does, and so does a cut line with the next copy after it."""
        start = line.find("{")
        for _ in range(self.MAX_FAULTS):
            while start >= 0 and (decoded := _decode(line, start)):
                self._read_record(decoded[0], number)
                start = line.find("{", decoded[1])
            if start < 0 or not (self.START.search(line, start) or line.startswith('{"')):
                return
            self.tally(number, is_cut=True)
            following = self.START.search(line, start + 1)
            start = following.start() if following else -1

    def finish(self) -> None:
        self.collector.reading.run = self.filter.finish(self.collector.reading.name)

    def _read_record(self, record: dict[str, Any], number: int) -> None:
        # In a flat row, null or NaN is a metric that another row of the step may hold.
        fields = {key: value for key, value in record.items() if value is not None and value == value}
        if isinstance(record.get("data"), dict):
            fields = record["data"] | fields
        tag = next((key for key in TAG_KEYS if key in fields and recognise(str(fields[key]))), None)
        if tag and (value_key := next((key for key in VALUE_KEYS if key in fields), None)):
            fields[str(fields.pop(tag))] = fields.pop(value_key)
        values = {name: _read_value(value) for key, value in fields.items() if (name := recognise(key))}
        keys = (UPDATE_KEY, *STEP_KEYS) if values.keys() & BY_UPDATE else STEP_KEYS
        step_key = next((key for key in keys if key in fields), None)
        if not values or step_key is None:
            return
        self.tally(number, is_cut=False)
        step = read_printed(str(fields.get(step_key)))
        if step is None or not step.is_integer():
            self.collector.skip(number, NO_STEP)
            return
        if any(value is None and name not in SIGNS for name, value in values.items()):
            self.collector.skip(number, NO_NUMBER)
        known = {name: value or 0.0 for name, value in values.items() if value is not None or name in SIGNS}
        others = [
            key
            for key, value in fields.items()
            if "/" not in key and isinstance(value, str | int | float) and not recognise(key)
        ]
        labels = {key: str(fields[key]) for key in label_keys(others)}
        self.filter.add(Record(self.kind, number, int(step), known, labels))


def _read_value(value: object) -> float | None:
    return read_cell(value, ".") if isinstance(value, str) else read_printed(str(value))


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
            if "/" in body:  # Else it is some other program's dict.
                self.tally(number, is_cut="}" not in body)
            if "}" in body:
                pairs = self.PAIR.findall(body)
                self.add(
                    number, int(start[1]), ((key, text if "(" in text else text[:-1]) for key, text in pairs)
                )


class NemoConsole(LineReader):
    """A `===== Step 7/500 =====` header, and bullets. The bullet's sign is ignored: encodings mangle it."""

    kind = "NeMo RL console"
    HEADER = re.compile(r"=== (Step|Epoch) (\d{1,9})/(\d{1,9}) ===")
    # Only a header and the weight push's timer are wider than the lines that hold our other figures.
    CUT = re.compile(
        r"={25} (?:Step|Epoch)(?![ \d/]{0,21}={25})|prepare_for_generation/tr(?![\w:. ]{0,70}s \()"
    )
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
            self.markers = ("=== ", "s (", "Avg ", "Generation ", "Total step time", "generation/tr")
        super().feed(block, first_line)

    def read(self, line: str, number: int) -> None:
        is_cut = self.CUT.search(line) is not None
        if is_cut or self.step is not None:
            self.tally(number, is_cut)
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


def read_lines(blocks: Iterable[str], collector: Collector, run: str | None) -> None:
    readers = [
        VerlConsole(collector),
        JsonLines(collector, run),
        MilesConsole(collector),
        NemoConsole(collector),
    ]
    first_line = 1
    for block in blocks:
        for reader in readers:
            reader.feed(block, first_line)
        first_line += block.count("\n")
    for reader in readers:
        reader.finish()
