"""A file of response lengths: one column of numbers, as scripts and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from ...errors import InputError, quote
from ...pacing import paced
from ...parsing.spelling import plain_digits, tidy
from ...parsing.syntaxes import cause, parse_json
from .lengths import MAX_TOKENS, ResponseLengths

MAX_LINES, MAX_LINE_CHARACTERS, MAX_COLUMNS = 2**20, 2**18, 1000
MAX_DISTINCT_VALUES = 250_000  # Each costs time, however often it appears.
ONE_A_LINE = "Give one length a line, in tokens."
NUMBER = re.compile(r"([-+]?[.,]?[0-9][0-9.,_' \u2019]{0,24}?)([eE][-+]?[0-9]{1,2})?( ?tokens)?")
COMMENT = re.compile(r"#(?![A-Z/0]+[!?])|```")  # But #DIV/0! is a cell.
# A length gone wrong, and no title, wherever it stands: 12O4, ~900, about 900, inf or a spreadsheet's error.
SPOILT = re.compile(r"(about|approx\.?|ca\.?|[~<>=]+)? ?[0-9]\S{0,7}|-?inf(inity)?|#\S+", re.IGNORECASE)
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
# From the surest name of a column to the vaguest.
COLUMN_NAMES = (r"(response|completion|output|gen).*(len|tok)", r"^(?!.*(prompt|input)).*(len|tok)", r"\w")

Counted = tuple[str, int]  # A line or a cell, and how often it appears. Lengths repeat a lot.


def parse_lengths(text: str, name: str) -> ResponseLengths:
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{name} {error}", knob="response_lengths") from None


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
    cells = _numbers_among(_tally(_column(_filled_lines(text))), text)
    values = _read_together(list(cells))
    for cell, value in zip(cells, values, strict=True):
        if not 0 <= value <= MAX_TOKENS:
            raise InputError(
                f"has {quote(cell)}{_place(cell, text)}. A length is 0 to {MAX_TOKENS:,} tokens."
            )
    return ResponseLengths.from_lengths(np.repeat(values, list(cells.values())))


def _filled_lines(text: str) -> Iterator[Counted]:
    """Each distinct one, in order of first appearance. They are examined only as they are asked for."""
    lines = text.split("\n")
    if max(map(len, lines)) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"has a line of over {MAX_LINE_CHARACTERS:,} characters, which is the limit. {ONE_A_LINE}"
        )
    lines[0] = re.sub(r"\A(,?)0\Z", r"\1length", lines[0])  # pandas calls a column without a name 0.
    for line, count in paced(Counter(line.strip(" ") for line in paced(lines)).items()):
        if _bare(line) and not COMMENT.match(line):
            yield line, count


def _tally(cells: Iterable[Counted]) -> Counter[str]:
    counts = Counter[str]()
    for cell, count in cells:
        counts[cell] += count
        if len(counts) > MAX_DISTINCT_VALUES:
            raise InputError(
                f"has over {MAX_DISTINCT_VALUES:,} different values. Round them to whole tokens."
            )
    return counts


def _bare(cell: str) -> str:
    """A spreadsheet pads a row with the separators of its empty columns."""
    if cell.isascii() and cell.replace(".", "").isdecimal():
        return cell
    return tidy(tidy(cell).strip(',;\t "')).lstrip("'")


def _column(lines: Iterator[Counted]) -> Iterator[Counted]:
    """The cells of the only column, or of the one that the header names as lengths."""
    head = list(islice(lines, 200))
    sample, lines = [line for line, _ in head], chain(head, lines)
    for separator in "\t;|,":
        widths = Counter(len(_split(line, separator)) for line in sample if separator in _bare(line))
        if not widths or widths.total() < len(sample) / 2:
            continue
        width = widths.most_common(1)[0][0]
        first = next((row for row, line in enumerate(sample) if _is_data(line, separator, width)), None)
        if first is None:
            continue
        above = [_split(line, separator) for line in sample[:first]]
        if headers := [row for row in above if len(row) == width]:
            # A title may stand above the header, and a row of units below it.
            named = (row for pattern in COLUMN_NAMES for row in headers if _columns_like(pattern, row))
            column = _named_column(next(named, headers[-1]))
            return _cells_of(islice(lines, first, None), separator, width, column)
        has_header = bool(above) and len(above[-1]) == 1
        if separator != "," or not _commas_are_in_numbers(sample, has_header=has_header):
            raise InputError(
                f"seems to have {width} columns, as in {quote(sample[first])}. "
                "Keep only the lengths, or add a header that calls them response_length."
            )
    return ((_bare(line), count) for line, count in lines)


def _cells_of(lines: Iterable[Counted], separator: str, width: int, column: int) -> Iterator[Counted]:
    """Rows of another width may close the table, as a footer or a line that was cut off does."""
    misfit = None
    for line, count in lines:
        if len(row := _split(line, separator)) != width:
            misfit = misfit or line
        elif misfit:
            raise InputError(
                f"has the row {quote(misfit)}, without the header's {width} columns. {ONE_A_LINE}"
            )
        else:
            yield _bare(row[column]), count


def _split(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # A cell longer than any table has.
        return [line]
    if len(row) > MAX_COLUMNS:
        raise InputError(f"has a row of over {MAX_COLUMNS:,} columns, which is the limit. {ONE_A_LINE}")
    return row


def _is_data(line: str, separator: str, width: int) -> bool:
    row = _split(line, separator)
    return len(row) == width and any(NUMBER.fullmatch(_bare(cell)) for cell in row)


def _commas_are_in_numbers(lines: list[str], *, has_header: bool) -> bool:
    """Without a header, 200,4312 could as well be two columns."""
    numbers = [line for line in lines if NUMBER.fullmatch(_bare(line))]
    grouped = all(plain_digits(_bare(line), ".") for line in numbers)
    whole = all(re.fullmatch(r"[^,]*(,0+)?", _bare(line)) or not line[-1].isdecimal() for line in numbers)
    return len(numbers) >= len(lines) / 2 and (has_header or grouped or whole)


def _columns_like(pattern: str, header: list[str]) -> list[int]:
    return [column for column, name in enumerate(header) if re.search(pattern, name[:100].lower())]


def _named_column(header: list[str]) -> int:
    for pattern in COLUMN_NAMES:
        if len(found := _columns_like(pattern, header)) == 1:
            return found[0]
    names = ", ".join(map(quote, header[:8]))
    raise InputError(f"has the columns {names}. Keep only the lengths, or call them response_length.")


def _numbers_among(cells: Counter[str], text: str) -> Counter[str]:
    """Text above and below the numbers is a title or a footer. Text among them is a mistake."""
    filled = [cell for cell in paced(cells) if cell.lower() not in MISSING]
    numeric = [row for row, cell in paced(enumerate(filled)) if NUMBER.fullmatch(cell)]
    if not numeric:
        raise InputError(f"has no line that is a number. {ONE_A_LINE}")
    for row, cell in paced(enumerate(filled)):
        if not NUMBER.fullmatch(cell) and (numeric[0] < row < numeric[-1] or SPOILT.fullmatch(cell)):
            raise InputError(f"has {quote(cell)}{_place(cell, text)}, which is not a number. {ONE_A_LINE}")
    return Counter({filled[row]: cells[filled[row]] for row in numeric})


def _read_together(cells: list[str]) -> list[float]:
    """One decimal mark holds for the whole file, and the cells that allow only one settle it."""
    parts = [match.group(1, 2) for cell in paced(cells) if (match := NUMBER.fullmatch(cell))]
    readings, misfits = [], []
    for mark in ".,":
        plain = [
            digits if digits.isdecimal() else plain_digits(digits.strip(), mark) for digits, _ in paced(parts)
        ]
        if None in plain:
            misfits.append(cells[plain.index(None)])
        else:
            readings.append(
                [float(f"{number}{part[1] or ''}") for number, part in paced(zip(plain, parts, strict=True))]
            )
    if not readings:
        culprits = " and ".join(map(quote, dict.fromkeys(misfits)))
        raise InputError(f"has {culprits}, which no one way of writing numbers explains. Use plain digits.")
    if readings[0] == readings[-1]:
        return readings[0]
    # Every mark has three digits after it. Beside a bare 512, 1.024 is no fraction; nor is 1,024 among its like.
    if any(map(str.isdecimal, cells)) or ("," in cells[0] and max(readings[0]) < 100_000):
        return max(readings, key=sum)
    raise InputError(
        f"has {quote(cells[0])}, which could mean {readings[0][0]:g} or {readings[1][0]:g}. "
        "Save whole numbers, without a thousands separator."
    )


def _place(cell: str, text: str) -> str:
    match = re.search(rf"(?<![\w.]){re.escape(cell[:100])}", text)
    return f" on line {text.count(chr(10), 0, match.start()) + 1:,}" if match else ""
