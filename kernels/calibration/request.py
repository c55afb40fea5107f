"""What to measure: the user's choices, checked and with the defaults filled in."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..formats.table import FORMATS
from .errors import CalibrationError

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
QUICK_FORMATS = ("mxfp8", "nvfp4", "nvfp4_w4a16")
FULL_FORMATS = tuple(name for name in FORMATS if name != "bf16")
QUICK_TOKENS, FULL_TOKENS = 512, 1024
MIN_TOKENS, MAX_TOKENS = 64, 2**20


@dataclass(frozen=True)
class Request:
    model: str
    formats: list[str]
    tokens: int
    corrections: bool


def check_request(model: str, formats: Sequence[str] | None, tokens: int | None, full: bool) -> Request:
    if tokens is None:
        tokens = FULL_TOKENS if full else QUICK_TOKENS
    if not isinstance(tokens, int) or not MIN_TOKENS <= tokens <= MAX_TOKENS:
        raise CalibrationError(
            f"Cannot measure {tokens!r} tokens. Choose a whole number from {MIN_TOKENS} to {MAX_TOKENS}."
        )
    if formats is None:
        formats = FULL_FORMATS if full else QUICK_FORMATS
    return Request(model, _check_formats(formats), tokens, corrections=full)


def _check_formats(formats: Sequence[str]) -> list[str]:
    names = formats.lower().replace(",", " ").split() if isinstance(formats, str) else formats
    choices = f"Choose from {', '.join(FULL_FORMATS)}."
    for name in names:
        if name not in FORMATS:
            raise CalibrationError(f"Unknown format {name!r}. {choices}")
    if not (measured := [name for name in FULL_FORMATS if name in names]):
        raise CalibrationError(f"No format but BF16 was named, so there is nothing to measure. {choices}")
    return measured
