"""Rows and numbers, as spreadsheets save them and people type them in any country."""

import csv
import re

from .text import STRAY

DELIMITERS = "\t;|,"  # The comma comes last, since it also occurs in titles and numbers.
SPACERS = f"_' \N{RIGHT SINGLE QUOTATION MARK}{STRAY}"  # STRAY was a no-break space in Windows-1252.
NUMERALS = {
    mark: re.compile(
        rf"[-+]?(?={re.escape(mark)}?\d)"
        rf"(?:\d*+|[1-9]\d{{0,2}}([{other}{SPACERS}])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:{re.escape(mark)}\d*+)?(?:[eE][-+]?\d{{1,4}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
PLAIN = {mark: str.maketrans(mark, ".", other + SPACERS) for mark, other in (".,", ",.")}


def read_numeral(text: str) -> dict[str, float]:
    """Its value under each decimal mark that can explain it. 1,234 has two, and the caller settles which holds."""
    return {mark: value_of(text, mark) for mark, pattern in NUMERALS.items() if pattern.fullmatch(text)}


def value_of(numeral: str, mark: str) -> float:
    """Of a text that `NUMERALS[mark]` matches."""
    return float(numeral if numeral.isdecimal() else numeral.translate(PLAIN[mark]))


def split_row(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A cell longer than any table has.
        return [line]


def find_delimiter(header: str) -> str:
    """From the header alone, which has no decimal commas. csv.Sniffer takes those for delimiters."""
    return max(
        DELIMITERS, key=lambda delimiter: len(split_row(header, delimiter)) if delimiter in header else 1
    )
