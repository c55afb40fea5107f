"""Names and values as people type them. Each reader returns the one thing that a text can mean, or none."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from .cells import read_numeral

QUOTES = '""', "''", "``", "\u201c\u201d", "\u2018\u2019", "\u201e\u201c"
DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
INVISIBLE = dict.fromkeys([0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF])

MAX_WORD_CHARACTERS = 200  # Longer text is no name and no number, and normalizing it can take quadratic time.

BOOLEANS = dict.fromkeys(["true", "yes", "y", "on", "1", "enabled"], True) | dict.fromkeys(
    ["false", "no", "n", "off", "0", "disabled"], False
)
SYNONYMS = {
    "bfloat16": "bf16",
    "float16": "fp16",
    "float8": "fp8",
    "fp8e4m3": "fp8",
    "adamw": "adam",
    "colocate": "colocated",
    "collocated": "colocated",
    "tis": "truncated",
    "slime": "miles",
    "mis": "masked",
}
DECORATION = re.compile(r"^nvidia|sxm\d?$")  # What a GPU's full name adds to a preset's.

QUANTITY = re.compile(r"(.*[\d.,]) *([a-z%\xd7/ ]*)")  # A numeral and its unit.
TOKEN_SCALES = {"k": 2**10, "ki": 2**10, "m": 2**20, "mi": 2**20}
UNIT_SCALES: dict[str, dict[str, float]] = {
    "s": {"ms": 1e-3, "m": 60, "h": 3600}
    | dict.fromkeys(["sec", "secs", "second", "seconds"], 1)
    | dict.fromkeys(["min", "mins", "minute", "minutes"], 60)
    | dict.fromkeys(["hr", "hour", "hours"], 3600),
    "tokens": TOKEN_SCALES | {f"{prefix} tokens": scale for prefix, scale in TOKEN_SCALES.items()},
    "GiB": {"gb": 1},  # GPUs are sold by a "GB" that is a GiB.
    "TB/s": {"gb/s": 1e-3},
    "GB/s": {"tb/s": 1e3, "gbps": 1 / 8, "gbit/s": 1 / 8},
    "TFLOPS": {"pflops": 1e3},
}


class Measure(NamedTuple):
    """What decides how a number is read."""

    unit: str = ""
    is_count: bool = False  # Then 8,192 can't mean 8.192.
    is_share: bool = False


def tidy(text: str) -> str:
    """Without the quotes, odd spaces and dashes that come with pasting."""
    if len(text := text.strip()) > MAX_WORD_CHARACTERS:
        return text
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(DASHES | INVISIBLE).strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] + text[-1] in QUOTES else text


def squash(text: str) -> str:
    """The same for `off_policy`, `--off-policy`, `Off policy` and `offPolicy`."""
    text = tidy(text)
    return re.sub(r"[-_\s]", "", text.lower()) if len(text) <= MAX_WORD_CHARACTERS else text


def read_boolean(value: object) -> bool | None:
    return BOOLEANS.get(squash(str(value))) if isinstance(value, str | int) else None


def read_choice(value: object, choices: Mapping[str, str]) -> str | None:
    """`choices` maps each value to its label, and either will do."""
    if "none" in choices and read_boolean(value) is False:
        return "none"
    if not isinstance(value, str):
        return None
    known = {squash(spelling): choice for choice, label in choices.items() for spelling in (label, choice)}
    word = squash(value[:200]).rstrip("/").rpartition("/")[2]
    return known.get(SYNONYMS.get(word, word)) or known.get(DECORATION.sub("", word))


def is_slip(typed: str, name: str) -> bool:
    """Whether a like name is only mistyped. Other figures, or a letter more, make it another model's."""
    same_figures = re.findall(r"\d+", typed) == re.findall(r"\d+", name)
    return same_figures and 0 <= len(squash(name)) - len(squash(typed)) <= 1


def read_number(text: str, measure: Measure) -> list[float]:
    """Every number that the text could mean. More than one is for the writer to settle."""
    match = QUANTITY.fullmatch(tidy(text).lower()) if len(text) < 100 else None
    if not match:
        return []
    readings, scales = read_numeral(match[1]), _scales(match[2], measure)
    # A comma among a count's digits groups them. In any other number, a point is the decimal mark.
    is_plain_count = measure.is_count and scales == [1] and "e" not in match[1]
    if "." in readings and ("." if is_plain_count else ",") not in match[1]:
        readings.pop(",", None)
    # Rounded, so that 7% is 0.07 and not 0.07000000000000001.
    return sorted(
        {
            number if scale == 1 else float(f"{number * scale:.15g}")
            for number in readings.values()
            for scale in scales
        }
    )


def _scales(suffix: str, measure: Measure) -> list[float]:
    unit = measure.unit.lower()
    if suffix in ("", unit) or (measure.is_count and suffix == unit.removesuffix("s")):
        return [1]
    if suffix in UNIT_SCALES.get(measure.unit, ()):
        return [UNIT_SCALES[measure.unit][suffix]]
    if measure.is_share:
        return [0.01] if suffix in ("%", "percent") else []
    if measure.is_count:
        return [1000, 1024] if suffix == "k" else []
    return [1] if suffix in ("x", "\xd7") and not unit else []
