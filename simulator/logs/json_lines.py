"""A step as a JSON object: one to a line, or a list of them over many lines."""

import json
import re
from collections.abc import Iterable
from typing import Any

from ..pacing import paced
from .lines import LineReader
from .metrics import TAG_KEYS, VALUE_KEYS
from .metrics_json import PREAMBLE
from .numerals import read_cell, read_printed
from .reading import NO_NUMBER, NO_STEP, Collector
from .separation import Record, RunFilter, label_keys

# Transformers' trainer_state.json has such a list. Its keys lack the prefix that they get in every logger.
TRAINER_HISTORY, TRAINER_PREFIX = '"log_history"', "train/"
FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
MAX_STEPS = re.compile(r'"max_steps"\s*:\s*(\d{1,9})\b')
MAX_RECORD_CHARACTERS = 2**18


class JsonLines(LineReader):
    """`{"step": 7, "data": {"key": value}}`, the same flat, or Weights & Biases' rows with `_step`."""

    kind, markers = "JSON lines", ('step"',)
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
                self.read_record(decoded[0], number)
                start = line.find("{", decoded[1])
            if start < 0 or not (self.START.search(line, start) or line.startswith('{"')):
                return
            self.tally(number, is_cut=True)
            following = self.START.search(line, start + 1)
            start = following.start() if following else -1

    def finish(self) -> None:
        self.collector.reading.run = self.filter.finish(self.collector.reading.name)

    def read_record(self, record: dict[str, Any], number: int) -> None:
        names = self.collector.names
        # In a flat row, null or NaN is a metric that another row of the step may hold.
        fields = {key: value for key, value in record.items() if value is not None and value == value}
        if isinstance(record.get("data"), dict):
            fields = record["data"] | fields
        tag = next((key for key in TAG_KEYS if key in fields and names.recognise(str(fields[key]))), None)
        if tag and (value_key := next((key for key in VALUE_KEYS if key in fields), None)):
            fields[str(fields.pop(tag))] = fields.pop(value_key)
        values = {name: _read_value(value) for key, value in fields.items() if (name := names.recognise(key))}
        keys = (*names.update_keys, *names.step_keys) if values.keys() & names.by_update else names.step_keys
        step_key = next((key for key in keys if key in fields), None)
        if not values or step_key is None:
            return
        self.tally(number, is_cut=False)
        step = read_printed(str(fields.get(step_key)))
        if step is None or not step.is_integer():
            self.collector.skip(number, NO_STEP)
            return
        if any(value is None and name not in names.signs for name, value in values.items()):
            self.collector.skip(number, NO_NUMBER)
        known = {
            name: value or 0.0 for name, value in values.items() if value is not None or name in names.signs
        }
        others = [
            key
            for key, value in fields.items()
            if "/" not in key and isinstance(value, str | int | float) and not names.recognise(key)
        ]
        labels = {key: str(fields[key]) for key in label_keys(others)}
        self.has_step_times |= not names.step_times.isdisjoint(known)
        self.filter.add(Record(self.kind, number, int(step), known, labels))


def is_json_list(head: str) -> bool:
    return bool(re.match(PREAMBLE + (r"\{" if TRAINER_HISTORY in head else r"\[\s*\{[ \t]*\n"), head))


def read_json_list(blocks: Iterable[str], reader: JsonLines) -> None:
    """It is scanned, not parsed, so that it needn't fit in memory and a file that was cut off still counts."""
    rest, line, is_state = "", 1, False
    for block in blocks:
        text, end = rest + block, 0
        is_state |= TRAINER_HISTORY in text
        for found in paced(FLAT_OBJECT.finditer(text)):
            line, end = line + text.count("\n", end, found.end()), found.end()
            record, _ = _decode(found[0], 0) or ({}, 0)
            if is_state:
                record = {TRAINER_PREFIX * (key != "step") + key: value for key, value in record.items()}
            reader.read_record(record, line)
        if is_state and (total := MAX_STEPS.search(text)):
            reader.collector.reading.total_steps = int(total[1])
        rest = text[end:][-MAX_RECORD_CHARACTERS:]
    reader.finish()


def _read_value(value: object) -> float | None:
    return read_cell(value, ".") if isinstance(value, str) else read_printed(str(value))


def _decode(line: str, start: int) -> tuple[dict[str, Any], int] | None:
    """The object that starts there, and where it ends."""
    try:
        return json.JSONDecoder().raw_decode(line, start)
    except (ValueError, RecursionError):
        return None
