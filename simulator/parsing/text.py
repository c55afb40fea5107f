"""Text as editors, spreadsheets and PowerShell save it: any usual encoding, and any line ending."""

import codecs
import io
from typing import BinaryIO

from ..errors import InputError

SNIFF_BYTES = 512
FALLBACK = "halfbyte.windows"
MAX_MENDED_BYTES = 2**20  # Of damaged UTF-16, in which each bad character is slow to replace.
STRETCH_BYTES = 2**16
# By byte, and by code point. `surrogateescape` puts each byte that is not UTF-8 at 0xDC00 and above.
WINDOWS = bytes(range(0x100)).decode("cp1252", "replace")
AS_WINDOWS = "".join(map(chr, range(0xDC80))) + WINDOWS[0x80:]


def decode(content: bytes, name: str) -> str:
    """The text without a byte-order mark, its lines ending in \\n. `name` opens any message about it."""
    not_text = InputError(f"{name} is not a text file. Check that it is the right one, or save it as UTF-8.")
    reader = open_text(io.BytesIO(content))
    if reader.errors != FALLBACK and len(content) > MAX_MENDED_BYTES:
        reader.reconfigure(errors="strict")
    try:
        text = reader.read().rstrip("\0\x1a")  # Some writers pad the end.
    except UnicodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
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
    # A whole stretch at once, since a call for each byte would take half a minute over a large file.
    stretch = error.object[error.start : error.start + STRETCH_BYTES]
    text, used = codecs.utf_8_decode(stretch, "surrogateescape", len(stretch) == error.end - error.start)
    if len(text) == used:  # No character of UTF-8 among them, as is usual. This way is many times faster.
        return codecs.charmap_decode(stretch[:used], "strict", WINDOWS)[0], error.start + used
    return text.translate(AS_WINDOWS), error.start + used


codecs.register_error(FALLBACK, _read_as_windows)
