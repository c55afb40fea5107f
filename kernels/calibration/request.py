"""What to measure: the user's choices, checked and with the defaults filled in."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..formats.table import FORMATS
from .errors import CalibrationError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUICK_FORMATS = ("mxfp8", "nvfp4")
FULL_FORMATS = tuple(name for name in FORMATS if name != "bf16")
QUICK_TOKENS, FULL_TOKENS = 512, 1024
MIN_TOKENS, MAX_TOKENS = 64, 2**20
# Either of `precision` and `minutes` asks for more rounds, and these stand in for the other.
USUAL_PRECISION, USUAL_MINUTES = 0.05, 60.0


@dataclass(frozen=True)
class Request:
    formats: list[str]
    tokens: int
    corrections: bool
    precision: float | None  # Without one, there is one round.
    minutes: float
    seed: int
    only: list[str]

    def wants(self, term: str) -> bool:
        return not self.only or any(fnmatchcase(term, pattern) for pattern in self.only)


def check_request(
    formats: Sequence[str] | None,
    tokens: int | None,
    full: bool,
    precision: float | None,
    minutes: float | None,
    seed: int,
    only: str,
) -> Request:
    if tokens is None:
        tokens = FULL_TOKENS if full else QUICK_TOKENS
    if not isinstance(tokens, int) or not MIN_TOKENS <= tokens <= MAX_TOKENS:
        raise CalibrationError(
            f"Cannot measure {tokens!r} tokens. Choose a whole number from {MIN_TOKENS} to {MAX_TOKENS}."
        )
    if formats is None:
        formats = FULL_FORMATS if full else QUICK_FORMATS
    if precision is not None and not 0 < precision < 1:
        raise CalibrationError(f"--precision {precision:g} is no share of a term. For ±5%, give 0.05.")
    if minutes is not None and not 0 < minutes < 1e6:
        raise CalibrationError(f"--minutes {minutes:g} is no length of time. Give one such as 20.")
    if not 0 <= seed < 2**31:
        raise CalibrationError(f"--seed {seed} is out of range. Choose a whole number from 0 to {2**31 - 1}.")
    precision = precision or (USUAL_PRECISION if minutes else None)
    patterns = only.replace(",", " ").split()
    return Request(_check_formats(formats), tokens, full, precision, minutes or USUAL_MINUTES, seed, patterns)


def _check_formats(formats: Sequence[str]) -> list[str]:
    names = formats.lower().replace(",", " ").split() if isinstance(formats, str) else formats
    choices = f"Choose from {', '.join(FULL_FORMATS)}."
    for name in names:
        if name not in FORMATS:
            raise CalibrationError(f"Unknown format {name!r}. {choices}")
    if not (measured := [name for name in FULL_FORMATS if name in names]):
        raise CalibrationError(f"No format but BF16 was named, so there is nothing to measure. {choices}")
    return measured
