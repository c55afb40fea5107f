"""Text as editors, spreadsheets and PowerShell save it: UTF-8, or UTF-16 with its byte-order mark."""

import webencodings

from ..errors import InputError

MAX_MENDED_BYTES = 2**22  # In a larger file, replacing each stray byte could take many seconds.
STRAY = "\N{REPLACEMENT CHARACTER}"


def decode(content: bytes, name: str) -> str:
    """Its lines end in \\n, and a byte of another encoding becomes STRAY. `name` opens any message about it."""
    not_text = InputError(f"{name} is not a text file. Check that it is the right one, or save it as UTF-8.")
    try:
        text, _ = webencodings.decode(
            content, "utf-8", "strict" if len(content) > MAX_MENDED_BYTES else "replace"
        )
    except UnicodeError:
        raise not_text from None
    if "\0" in (text := text.rstrip("\0\x1a")):  # Some writers pad the end.
        raise not_text
    return str(text).replace("\r\n", "\n").replace("\r", "\n")
