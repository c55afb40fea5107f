"""Which row of a CSV file is its header, and what each column holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import InputError, quote
from ..pacing import paced
from ..parsing.cells import find_delimiter, split_row
from .metrics import TAG_KEYS, VALUE_KEYS, Vocabulary
from .numerals import HOURS_OR_MINUTES, find_decimal_mark, read_cell
from .separation import choose_run, label_keys

MAX_TITLE_LINES = 30
ROWS_SAMPLED = 500

LONG = "CSV of tags and values"
CHART, HISTORY, TENSORBOARD, PLAIN = "W&B chart CSV", "W&B history CSV", "TensorBoard CSV", "CSV"


class Header(NamedTuple):
    kind: str
    cells: list[str]
    metrics: dict[int, str]  # By column.
    step: int | None  # Columns.
    update: int | None
    labels: dict[str, int]  # The columns that could name a run.
    run_name: str | None  # Of a chart, whose columns name their run.
    tag: int | None = None  # In long form, the column that names the metric of the one in `metrics`.


class Layout(NamedTuple):
    header: Header
    line: int  # The header's, from 1.
    delimiter: str
    decimal_mark: str | None


def find_layout(head: str, known: Vocabulary, file_name: str, run: str | None) -> Layout | None:
    """A header names a metric, and has numbers below it."""
    lines = head.split("\n", MAX_TITLE_LINES + ROWS_SAMPLED)[: MAX_TITLE_LINES + ROWS_SAMPLED]
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        delimiter = find_delimiter(line)
        cells, below = split_row(line, delimiter), (split_row(row, delimiter) for row in lines[index + 1 :])
        rows = list(below) if _keys(cells).keys() & {*VALUE_KEYS, *known.step_keys} else []
        if header := read_header(cells, known, file_name, run, rows):
            cells = [row[column] for row in rows or below for column in header.metrics if column < len(row)]
            if any(map(_is_number, cells)):
                return Layout(header, index + 1, delimiter, find_decimal_mark(cells, delimiter))
    return None


def _is_number(cell: str) -> bool:
    cell = cell.strip()
    return bool(cell) and (read_cell(cell, ".") is not None or HOURS_OR_MINUTES.fullmatch(cell) is not None)


def _name(cell: str) -> str:
    return cell.strip("\N{ZERO WIDTH NO-BREAK SPACE}# \t\N{NO-BREAK SPACE}")


def _keys(cells: list[str]) -> dict[str, int]:
    """The first column of each name."""
    keys: dict[str, int] = {}
    for column, cell in paced(enumerate(cells)):
        keys.setdefault(re.sub(r"\s+", "_", _name(cell).lower()), column)
    return keys


def read_header(
    cells: list[str], known: Vocabulary, file_name: str, run: str | None, rows: Sequence[list[str]] = ()
) -> Header | None:
    """`rows` are some of those below, which show whether a column holds the names of metrics."""
    names, keys = list(map(_name, cells)), _keys(cells)
    kind, tag = HISTORY if "_step" in keys else PLAIN, None
    run_name, metrics = _chart_metrics(names, known, file_name, run)
    bare = {
        column: metric
        for column, name in enumerate(names)
        if " - " not in name and (metric := known.recognise(name))
    }
    if len(metrics) >= max(1, len(bare)):  # A chart's axis may be a metric too.
        unprefixed = [name.removeprefix(f"{run_name} - ") for name in names]
        kind, keys = CHART, _keys(unprefixed) | keys
    elif bare:
        run_name, metrics = None, bare
    elif long := _long_columns(keys, rows, known):
        kind, tag, metrics = LONG, long[0], {long[1]: ""}
    elif {"step", "value"} <= keys.keys():
        kind, metrics = TENSORBOARD, {keys["value"]: _metric_of_file(file_name, known)}
    else:
        return None
    kept = [metric for metric in metrics.values() if metric not in known.signs]
    if twice := next((metric for metric in kept if kept.count(metric) > 1), None):
        raise InputError(f"{file_name} has more than one column for {twice}. Keep one.")

    step, update = _first_of(keys, known.step_keys), _first_of(keys, known.update_keys)
    if update is not None and keys.keys().isdisjoint(known.preferred_step_keys) and step is not None:
        # Without the framework's step, only the logger's numbers put both kinds of row in order.
        update = None
    if kind == CHART and step is None and update is None:
        raise InputError(
            f"{file_name} is a chart over {quote(names[0])}, with no column of steps. Set its x axis to Step "
            "and export it again, or save the rows of run.scan_history()."
        )
    others = [
        key for key, column in keys.items() if column not in metrics and column not in (step, update, tag)
    ]
    labels = {} if kind == CHART else {key: keys[key] for key in label_keys(others)}
    return Header(kind, cells, metrics, step, update, labels, run_name, tag)


def _first_of(keys: dict[str, int], wanted: Sequence[str]) -> int | None:
    return next((keys[key] for key in wanted if key in keys), None)


def _long_columns(
    keys: dict[str, int], rows: Sequence[list[str]], known: Vocabulary
) -> tuple[int, int] | None:
    """The column of metrics' names, and that of their values."""
    if any(_is_number(key) for key in keys):
        return None  # A row of data.
    shown = (column for row in rows for column, cell in enumerate(row) if known.recognise(cell))
    tag = next(shown, _first_of(keys, [key for key in TAG_KEYS if key != "name"]))  # That may be a run's.
    value = _first_of(keys, VALUE_KEYS)
    left = [column for key, column in keys.items() if key and key not in known.step_keys and column != tag]
    if value is None and len(left) == 1:
        value = left[0]
    return None if tag is None or value is None or tag == value else (tag, value)


class UnknownMetricError(InputError):
    """A file that is no use, though others given with it may be."""


def _metric_of_file(file_name: str, known: Vocabulary) -> str:
    if metric := known.recognise_file_name(file_name):
        return metric
    raise UnknownMetricError(
        f"{file_name} is a TensorBoard export, whose metric only the file's name gives, and this name gives "
        "none that halfbyte reads. Name it after its tag, as in timing_s_step.csv."
    )


def _chart_metrics(
    names: list[str], known: Vocabulary, file_name: str, run: str | None
) -> tuple[str | None, dict[int, str]]:
    """Columns read `run - metric`. Their `__MIN` and `__MAX` columns are recognised as nothing."""
    runs: dict[str, dict[int, str]] = {}
    for column, name in enumerate(names):
        run_name, dash, key = name.rpartition(" - ")
        if dash and not key.lower().endswith(("__min", "__max")) and (metric := known.recognise(key)):
            runs.setdefault(run_name, {})[column] = metric
    # An unknown timer alone could be the end of a console's cut line.
    if not {metric for metrics in runs.values() for metric in metrics.values()} & (
        known.metrics | known.signs
    ):
        return None, {}
    chosen = choose_run(list(runs), run, file_name)
    return chosen, runs[chosen]
