"""The rows of a CSV file: Weights & Biases' two exports, TensorBoard's, or one made by hand."""

import csv
import io
import math
from collections.abc import Iterable, Iterator

from ..errors import InputError, quote
from ..pacing import paced
from .header import HISTORY, Layout, read_header
from .numerals import HOURS_OR_MINUTES, AmbiguousNumberError, looks_cut_short, read_cell
from .reading import CUT_OFF, NO_NUMBER, NO_STEP, Collector
from .separation import Record, RunFilter

TOO_WIDE = "more cells than the header has"


class Table:
    def __init__(self, layout: Layout, collector: Collector, run: str | None) -> None:
        self.layout, self.header, self.collector, self.wanted_run = layout, layout.header, collector, run
        self.name = collector.reading.name
        self.filter = RunFilter(collector.add, run)
        self.rows_read = 0
        self.ends_in_mid_line = False
        self.fewest_cells = len(self.header.cells)
        self.shortest: dict[str, str] = {}  # By metric, for telling whether the last cell is whole.

    def read(self, blocks: Iterable[str]) -> None:
        held: tuple[int, list[str]] | None = None
        for line, row in self._rows(blocks):
            if held:
                self._read_row(*held)
            held = line, row
        if held and self._is_cut_off(held[1]):
            self.collector.skip(held[0], CUT_OFF)
        elif held:
            self._read_row(*held)
        self.collector.reading.run = self.filter.finish(self.name) or self.header.run_name

    def _rows(self, blocks: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Those below the header that aren't empty, with their line numbers."""
        lines = self._lines(blocks)
        for _ in range(self.layout.line):
            next(lines, None)
        reader = csv.reader(lines, delimiter=self.layout.delimiter, skipinitialspace=True, strict=True)
        while True:
            try:
                row = next(reader)
            except StopIteration:
                return
            except csv.Error:
                self.collector.skip(self.layout.line + reader.line_num, CUT_OFF)
                self.ends_in_mid_line = False  # It was this row, if any, that did.
                continue
            if "".join(row).strip(" \t\x1a"):
                yield self.layout.line + reader.line_num, row

    def _lines(self, blocks: Iterable[str]) -> Iterator[str]:
        for block in blocks:
            for line in paced(io.StringIO(block, newline="\n")):
                self.ends_in_mid_line = not line.endswith(("\n", '"'))
                yield line.removesuffix("\n").rstrip(" \t" if self.layout.delimiter != "\t" else " ") + "\n"

    def _is_cut_off(self, row: list[str]) -> bool:
        if self.rows_read == 0:
            return False
        if len(row) < self.fewest_cells:
            return any(row[column].strip() for column in self.header.metrics if column < len(row))
        shortest = self.shortest.get(self._metrics(row).get(len(row) - 1, ""))
        is_begun = bool(row[-1].strip())
        return (
            self.ends_in_mid_line and is_begun and shortest is not None and looks_cut_short(row[-1], shortest)
        )

    def _metrics(self, row: list[str]) -> dict[int, str]:
        if self.header.tag is None:
            return self.header.metrics
        metric = self.collector.names.recognise(self._cell(row, self.header.tag))
        return dict.fromkeys(self.header.metrics, metric) if metric else {}

    def _read_row(self, line: int, row: list[str]) -> None:
        header, metrics = self.header, self._metrics(row)
        texts = {column: text for column in metrics if (text := self._cell(row, column))}
        values = {metrics[column]: self._number(text, line) for column, text in texts.items()}
        if None in values.values() or len(row) > len(header.cells):
            if header.tag is None and (
                again := read_header(row, self.collector.names, self.name, self.wanted_run or header.run_name)
            ):
                self.header, self.shortest = again, {}  # Two exports were joined.
                self.fewest_cells = len(again.cells)
                return
            if "".join(row[len(header.cells) :]).strip():
                self.collector.skip(line, TOO_WIDE)
                return
        if not texts:
            return
        if any(value is None and name not in self.collector.names.signs for name, value in values.items()):
            self.collector.skip(line, NO_NUMBER)
        self.rows_read += 1
        self.fewest_cells = min(self.fewest_cells, len(row))
        for column, text in texts.items():
            if values[name := metrics[column]] is not None and text[-1].isdigit():
                self.shortest[name] = min(text, self.shortest.get(name, text), key=len)
        self._add(line, row, {name: value for name, value in values.items() if value is not None})

    def _add(self, line: int, row: list[str], values: dict[str, float]) -> None:
        header = self.header
        if header.kind == HISTORY:  # There NaN is a metric that another row of the step may hold.
            values = {name: value for name, value in values.items() if not math.isnan(value)}
        by_update = {
            name: values.pop(name)
            for name in self.collector.names.by_update
            if name in values and header.update is not None
        }
        step_column = header.update if header.step is None else header.step
        labels = {key: self._cell(row, column) for key, column in header.labels.items()}
        tag = "" if header.tag is None else self._cell(row, header.tag)
        for column, part in ((header.update, by_update), (step_column, values)):
            if not part:
                continue
            step = None if column is None else _read_step(self._cell(row, column))
            if column is None or step is not None:
                self.filter.add(Record(header.kind, line, step, part, labels, tag))
            elif not all(name in self.collector.names.signs or math.isnan(part[name]) for name in part):
                self.collector.skip(line, NO_STEP)

    @staticmethod
    def _cell(row: list[str], column: int) -> str:
        return row[column].strip() if column < len(row) else ""

    def _number(self, text: str, line: int) -> float | None:
        if HOURS_OR_MINUTES.fullmatch(text):
            raise InputError(
                f"{self.name}, line {line}: {quote(text)} could be hours and minutes, or minutes and seconds. "
                "Save durations as seconds, or as h:mm:ss."
            )
        try:
            return read_cell(text, self.layout.decimal_mark)
        except AmbiguousNumberError:
            digits = "".join(filter(str.isdigit, text))
            raise InputError(
                f"{self.name}, line {line}: {quote(text)} could be {digits} or a thousandth of that. "
                "Save the file with decimal points and no thousands separators."
            ) from None


def _read_step(text: str) -> int | None:
    """A step is whole, so of 1.234's two readings only one can be meant."""
    numbers = (read_cell(text, mark) for mark in ".,")
    return next((int(number) for number in numbers if number is not None and number.is_integer()), None)
