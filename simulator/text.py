"""Text as editors, spreadsheets and PowerShell save it: any usual encoding, and any line ending."""

import codecs
import io
from typing import BinaryIO

from .errors import InputError

SNIFF_BYTES = 512
FALLBACK = "halfbyte.windows"


def decode(content: bytes, name: str) -> str:
    """The text without a byte-order mark, its lines ending in \\n. `name` opens any message about it."""
    text = open_text(io.BytesIO(content)).read().rstrip("\0\x1a")  # Some writers pad the end.
    if "\0" in text:
        raise InputError(f"{name} is not a text file. Check that it is the right one, or save it as UTF-8.")
    return text


def open_text(stream: BinaryIO) -> io.TextIOWrapper:
    """The same for a stream, which need not be seekable. No byte makes reading fail."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = _sniff_encoding(buffered.peek(SNIFF_BYTES)[:SNIFF_BYTES])
    return io.TextIOWrapper(buffered, encoding, errors=FALLBACK if encoding == "utf-8-sig" else "replace")


def _sniff_encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a mark, UTF-16 shows in mostly ASCII text as a zero in every other byte.
    for encoding, high, low in (
        ("utf-16-le", start[1::2], start[::2]),
        ("utf-16-be", start[::2], start[1::2]),
    ):
        if high.count(0) > 0.8 * len(high) and 0 not in low:
            return encoding
    return "utf-8-sig"


def _read_as_windows(error: UnicodeError) -> tuple[str, int]:
    """What is not UTF-8 most likely came from an older Windows program."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(FALLBACK, _read_as_windows)
