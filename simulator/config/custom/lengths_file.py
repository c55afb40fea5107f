"""A file of response lengths: one column of numbers, as scripts and spreadsheets save it.

A million lines must take about a second, so each gets only builtins. Python looks at each distinct cell once.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import chain, filterfalse, islice

import numpy as np

from ...errors import InputError, quote
from ...pacing import checkpoint, paced
from ...parsing.cells import NUMERALS, find_delimiter, read_numeral, split_row, value_of
from ...parsing.spelling import tidy
from ...parsing.syntaxes import cause, parse_json
from .lengths import MAX_TOKENS, ResponseLengths

MAX_LINES, MAX_LINE_CHARACTERS, MAX_COLUMNS = 2**20, 2**18, 1000
MAX_CELL_CHARACTERS = 40
LINES_AT_ONCE = 2**12
MAX_DISTINCT_VALUES = 250_000  # Each costs time, however often it appears.
ONE_A_LINE = "Give one length a line, in tokens."
OR_A_HEADER = "Keep only the lengths, or add a header that calls them response_length."
# More than the delimiters of empty columns, and no comment or code fence. But #DIV/0! is a cell.
FILLED = re.compile(r"""(?! *+(?:#(?![A-Z/0]+[!?])|```))[\s,;"'\u200b\ufeff]*+.""")
BARE_NUMERAL = re.compile(r"[0-9][0-9.,e+-]*+(?<=[0-9])")
# A length gone wrong, and no title, wherever it stands: 12O4, ~900, about 900, inf or a spreadsheet's error.
SPOILT = re.compile(
    r"(about|approx\.?|ca\.?|[~<>=]+)? ?[0-9]\S{0,7}|[0-9][0-9.,_' ]+|-?inf(inity)?|#\S+", re.IGNORECASE
)
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
# From the surest name of a column to the vaguest.
COLUMN_NAMES = (r"(response|completion|output|gen).*(len|tok)", r"^(?!.*(prompt|input)).*(len|tok)", r"\w")


def parse_lengths(text: str, name: str) -> ResponseLengths:
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{name} {error}", knob="response_lengths") from None
    except csv.Error as error:
        raise InputError(
            f"{name} has an open quote or an overlong cell ({error}). {ONE_A_LINE}", knob="response_lengths"
        ) from None


def _parse(text: str) -> ResponseLengths:
    if re.match(r"\s*\[\s*[0-9]", text):
        try:
            return ResponseLengths.read(parse_json(text))
        except ValueError as error:
            raise InputError(
                f"is not a whole JSON list of lengths: {cause(error).rstrip('.')}. {ONE_A_LINE}"
            ) from None

    if text.count("\n") > MAX_LINES:
        raise InputError(f"has over {MAX_LINES:,} lines, which is the limit. Keep a random sample of them.")
    column, has_header = _column(_filled_lines(text))
    cells = _tally(column)
    lengths = _read_together(*_numerals_among(cells, text))
    first = next(iter(cells))
    if (
        not has_header
        and first in lengths
        and any(value % 1 and "," in cell and "." not in cell for cell, value in lengths.items())
    ):
        raise InputError(f"seems to have 2 columns, as in {quote(first)}. {OR_A_HEADER}")
    for cell, value in lengths.items():
        if not 0 <= value <= MAX_TOKENS:
            raise InputError(
                f"has {quote(cell)}{_place(cell, text)}. A length is 0 to {MAX_TOKENS:,} tokens."
            )
    return ResponseLengths.from_lengths(np.repeat(list(lengths.values()), [cells[cell] for cell in lengths]))


def _filled_lines(text: str) -> Iterator[str]:
    lines = text.split("\n")
    if max(map(len, lines)) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"has a line of over {MAX_LINE_CHARACTERS:,} characters, which is the limit. {ONE_A_LINE}"
        )
    lines[0] = re.sub(r"\A(,?)0\Z", r"\1length", lines[0])  # pandas calls a column without a name 0.
    return filter(FILLED.match, paced(lines))


def _tally(cells: Iterator[str]) -> dict[str, int]:
    """In order of first appearance."""
    typed = Counter[str]()
    while some := list(islice(cells, LINES_AT_ONCE)):
        typed.update(some)
        if len(typed) > MAX_DISTINCT_VALUES:
            raise InputError(
                f"has over {MAX_DISTINCT_VALUES:,} different values. Round them to whole tokens."
            )
    counts: dict[str, int] = {}
    for cell, count in paced(zip(map(_bare, typed), typed.values(), strict=True)):
        counts[cell] = counts.get(cell, 0) + count
    return counts


def _bare(cell: str) -> str:
    """Without its unit, quotes, or the delimiters with which a spreadsheet pads a row."""
    if BARE_NUMERAL.fullmatch(cell):
        return cell
    return tidy(tidy(cell).strip(',;\t "')).lstrip("'").removesuffix("tokens").rstrip()


def _readings(cell: str) -> dict[str, float]:
    return read_numeral(_bare(cell)) if len(cell) < MAX_CELL_CHARACTERS else {}


def _column(lines: Iterator[str]) -> tuple[Iterator[str], bool]:
    """The cells of the only column, or of the one that the header names as lengths; and whether it was that."""
    head = list(islice(lines, 200))
    sample, lines = list(dict.fromkeys(head)), chain(head, lines)
    data_widths = cache(lambda delimiter: [_data_width(line, delimiter) for line in sample])
    headers = []
    for row, line in enumerate(sample):
        checkpoint()
        delimiter = find_delimiter(line)
        names, widths = _split(line, delimiter), data_widths(delimiter)
        is_row = any(names[1:])  # And not one cell, padded.
        if (
            is_row
            and widths.count(len(names)) >= (len(sample) - row) / 2
            and row < (first := widths.index(len(names)))
        ):
            # A title may stand above the header, and a row of units below it.
            rank = sum(map(bool, names)), [bool(_columns_like(like, names)) for like in COLUMN_NAMES], row
            headers.append((rank, names, delimiter, first))
    if headers:
        (*_, row), names, delimiter, first = max(headers)
        data = [line for line, width in zip(sample, data_widths(delimiter), strict=True) if width]
        if delimiter != "," or not _is_title_over_thousands(sample[row], names, data):
            # Files that were joined repeat their header.
            rows = filterfalse(set(sample[:first]).__contains__, lines)
            return _cells_of(rows, delimiter, len(names), _named_column(names)), True
    return lines, False


def _is_title_over_thousands(line: str, names: list[str], data: list[str]) -> bool:
    """A title may have a comma, and 1,024 below it then splits like a row."""
    if not all("." in _readings(row) for row in data):
        return False
    is_prose = ", " in line
    if any(re.search(r",0\d\d", row) or (is_prose and row.isdecimal()) for row in data):
        return True
    if is_prose or _named_column(names) == 0:
        raise InputError(
            f"has {quote(data[0])} below {quote(line)}, which could be one number or two columns. {ONE_A_LINE}"
        )
    return False


def _cells_of(lines: Iterable[str], delimiter: str, width: int, column: int) -> Iterator[str]:
    """Rows of another width may close the table, as a footer or a line that was cut off does."""
    rows, misfit = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), None
    for count, row in enumerate(rows, 1):
        if rows.line_num != count:  # A stray quote would swallow the lines below it.
            raise InputError(
                f"has a quote that runs past its line, in {quote(delimiter.join(row))}. {ONE_A_LINE}"
            )
        if len(row) != width:
            misfit = misfit or delimiter.join(row)
        elif misfit:
            raise InputError(
                f"has the row {quote(misfit)}, without the header's {width} columns. {ONE_A_LINE}"
            )
        else:
            yield row[column]


def _split(line: str, delimiter: str) -> list[str]:
    if len(row := split_row(line, delimiter)) > MAX_COLUMNS:
        raise InputError(f"has a row of over {MAX_COLUMNS:,} columns, which is the limit. {ONE_A_LINE}")
    return row


def _data_width(line: str, delimiter: str) -> int:
    """Its columns if a number is among them, and otherwise 0."""
    row = _split(line, delimiter)
    return len(row) if any(map(_readings, row)) else 0


def _columns_like(pattern: str, header: list[str]) -> list[int]:
    return [column for column, name in enumerate(header) if re.search(pattern, name[:100].lower())]


def _named_column(header: list[str]) -> int:
    for pattern in COLUMN_NAMES:
        if len(found := _columns_like(pattern, header)) == 1:
            return found[0]
    names = ", ".join(map(quote, header[:8]))
    raise InputError(f"has the columns {names}. Keep only the lengths, or call them response_length.")


def _numerals_among(cells: Collection[str], text: str) -> tuple[list[str], dict[str, str | None]]:
    """And for each decimal mark, the first of them that it can't explain.

    Text above and below the numbers is a title or a footer. Text among them is a mistake.
    """
    filled = [cell for cell in paced(cells) if cell.lower() not in MISSING]
    unread = {mark: set(filterfalse(pattern.fullmatch, paced(filled))) for mark, pattern in NUMERALS.items()}
    words = unread["."] & unread[","]
    if not (numerals := list(filterfalse(words.__contains__, filled))):
        raise InputError(f"has no line that is a number. {OR_A_HEADER}")
    among = filled[filled.index(numerals[0]) : filled.index(numerals[-1])]
    spoilt = chain(
        filter(words.__contains__, among), filter(SPOILT.fullmatch, filter(words.__contains__, filled))
    )
    if cell := next(spoilt, None):
        raise InputError(f"has {quote(cell)}{_place(cell, text)}, which is not a number. {ONE_A_LINE}")
    return numerals, {mark: next(filter(unread[mark].__contains__, numerals), None) for mark in NUMERALS}


def _read_together(cells: list[str], misfits: dict[str, str | None]) -> dict[str, float]:
    """One decimal mark holds for the whole file, and the cells that allow only one settle it."""
    marks = [mark for mark, misfit in misfits.items() if misfit is None]
    ways = [{cell: value_of(cell, mark) for cell in paced(cells)} for mark in marks]
    if not ways:
        culprits = " and ".join(map(quote, misfits.values()))
        raise InputError(f"has {culprits}, which no one way of writing numbers explains. Use plain digits.")
    if ways[0] == ways[-1]:
        return ways[0]
    # Every mark has three digits after it. Beside a bare 512, 1.024 is no fraction; nor is 1,024 among its like.
    first = cells[0]
    if any(map(str.isdecimal, cells)) or ("," in first and max(ways[0].values()) < 100_000):
        return max(ways, key=lambda way: sum(way.values()))
    raise InputError(
        f"has {quote(first)}, which could mean {ways[0][first]:g} or {ways[1][first]:g}. "
        "Save whole numbers, without a thousands separator."
    )


def _place(cell: str, text: str) -> str:
    match = re.search(rf"{(start := re.escape(cell[:100]))}(?<![\w.]{start})", text)
    return f" on line {text.count(chr(10), 0, match.start()) + 1:,}" if match else ""
