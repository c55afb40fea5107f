"""Which row of a CSV file is its header, and what each column holds."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import InputError, closest, quote
from .metrics import SIGNS, recognise, recognise_file_name
from .numerals import find_decimal_mark, read_cell

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 30
ROWS_SAMPLED = 500

# By preference: `_step` counts calls to the logger, which Miles makes several times a step.
STEP_COLUMNS = ("rollout/step", "step", "steps", "_step", "global_step", "training/global_step", "iteration")
UPDATE_COLUMN = "train/step"
RUN_COLUMNS = ("run", "run_name", "run_id", "name", "experiment", "experiment_name")
CHART, HISTORY, TENSORBOARD, PLAIN = "W&B chart CSV", "W&B history CSV", "TensorBoard CSV", "CSV"


class Header(NamedTuple):
    kind: str
    cells: list[str]
    metrics: dict[int, str]  # By column.
    step: int | None  # Columns.
    update: int | None
    run: int | None
    run_name: str | None  # Of a chart, whose columns name their run.


class Layout(NamedTuple):
    header: Header
    line: int  # The header's, from 1.
    delimiter: str
    decimal_mark: str | None


def find_layout(head: str, file_name: str, run: str | None) -> Layout | None:
    """A header names a metric, and has numbers below it."""
    lines = head.split("\n", MAX_TITLE_LINES + ROWS_SAMPLED)[: MAX_TITLE_LINES + ROWS_SAMPLED]
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            header = read_header(next(_rows([line], delimiter), []), file_name, run)
            if header is None:
                continue
            below = list(_rows(lines[index + 1 :], delimiter))
            cells = [row[column] for row in below for column in header.metrics if column < len(row)]
            if any(cell.strip() and read_cell(cell, ".") is not None for cell in cells):
                if len(header.cells) == 1:  # Then a comma is no delimiter.
                    delimiter, cells = "\t", lines[index + 1 :]
                return Layout(header, index + 1, delimiter, find_decimal_mark(cells, delimiter))
    return None


def _rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error:
        return


def read_header(cells: list[str], file_name: str, run: str | None) -> Header | None:
    names = [cell.strip("\N{ZERO WIDTH NO-BREAK SPACE}# \t\N{NO-BREAK SPACE}") for cell in cells]
    keys = [re.sub(r"\s+", "_", name.lower()) for name in names]
    kind, run_name = HISTORY if "_step" in keys else PLAIN, None
    metrics = {column: metric for column, name in enumerate(names) if (metric := recognise(name))}
    if not metrics and {"step", "value"} <= set(keys):
        kind, metrics = TENSORBOARD, {keys.index("value"): _metric_of_file(file_name)}
    elif not metrics:
        kind = CHART
        run_name, metrics = _chart_metrics(names, file_name, run)
    if not metrics:
        return None
    kept = [metric for metric in metrics.values() if metric not in SIGNS]
    if twice := next((metric for metric in kept if kept.count(metric) > 1), None):
        raise InputError(f"{file_name} has more than one column for {twice}. Keep one.")

    def first_of(*wanted: str) -> int | None:
        return next((keys.index(key) for key in wanted if key in keys), None)

    step, update = first_of(*STEP_COLUMNS), first_of(UPDATE_COLUMN)
    if update is not None and first_of(STEP_COLUMNS[0]) is None and step is not None:
        update = None  # Without Miles' own step, only the logger's numbers put both kinds of row in order.
    return Header(kind, cells, metrics, step, update, first_of(*RUN_COLUMNS), run_name)


class UnknownMetricError(InputError):
    """A file that is no use, though others given with it may be."""


def _metric_of_file(file_name: str) -> str:
    if metric := recognise_file_name(file_name):
        return metric
    raise UnknownMetricError(
        f"{file_name} is a TensorBoard export, whose metric only the file's name gives, and this name gives "
        "none that halfbyte reads. Name it after its tag, as in timing_s_step.csv."
    )


def _chart_metrics(names: list[str], file_name: str, run: str | None) -> tuple[str | None, dict[int, str]]:
    """Columns read `run - metric`. Their `__MIN` and `__MAX` twins are recognised as nothing."""
    runs: dict[str, dict[int, str]] = {}
    for column, name in enumerate(names):
        run_name, dash, key = name.rpartition(" - ")
        if dash and not key.lower().endswith(("__min", "__max")) and (metric := recognise(key)):
            runs.setdefault(run_name, {})[column] = metric
    if not runs:
        return None, {}
    chosen = choose_run(list(runs), run, file_name)
    return chosen, runs[chosen]


class SeveralRunsError(InputError):
    def __init__(self, message: str, runs: list[str]) -> None:
        super().__init__(message)
        self.runs = runs

    def as_json(self) -> dict[str, object]:
        return super().as_json() | {"runs": self.runs}


def choose_run(runs: list[str], wanted: str | None, file_name: str) -> str:
    if wanted in runs or (wanted is None and len(runs) == 1):
        return wanted or runs[0]
    listed = ", ".join(map(quote, runs[:10])) + (", and more" if len(runs) > 10 else "")
    if wanted is None:
        cause, way_out = (
            f"holds {len(runs)} runs: {listed}",
            "Choose one, with --run NAME on the command line.",
        )
    else:
        guess = closest(wanted, runs)
        cause = f"has no run {quote(wanted)}, only {listed}"
        way_out = f"Did you mean {quote(guess)}?" if guess else "Choose among those."
    raise SeveralRunsError(f"{file_name} {cause}. {way_out}", runs[:100])
