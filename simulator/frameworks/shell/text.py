"""Words that remember where they were written, and that may have parts which only a real run would know."""

import re
from typing import NamedTuple

from ...errors import InputError
from ...pacing import checkpoint

MAX_STEPS = 120_000  # A long real script takes about 3,000.
CHARACTERS_PER_STEP = 50

# Such a part keeps its spelling between two marks. A command's output could be anything, while a variable
# that nothing set is empty, unless the user's environment has it.
HIDDEN, UNSET = "\U000f0000", "\U000f0001"
MARKS = re.compile(f"[{HIDDEN}{UNSET}]")
UNSET_PART = re.compile(f"{UNSET}[^{UNSET}]*{UNSET}")
# Between the marks, each character that means something to a shell or to YAML has a stand-in for private use.
INERT = {code: ord(HIDDEN) + code for code in b" $()'\"`\\;&|<>#{}[]=:,*?/"}
READABLE = {inert: code for code, inert in INERT.items()} | dict.fromkeys(map(ord, HIDDEN + UNSET))


class Place(NamedTuple):
    file: str
    line: int


class Word(NamedTuple):
    text: str
    place: Place


class Budget:
    """Shared by all that one import reads, so that no loop, recursion or doubling outgrows its file."""

    def __init__(self) -> None:
        self.left: float = MAX_STEPS

    def spend(self, steps: float = 1, characters: int = 0) -> None:
        before, self.left = self.left, self.left - steps - characters / CHARACTERS_PER_STEP
        if before // 1000 != self.left // 1000:
            checkpoint()
        if self.left < 0:
            raise InputError(
                f"Reading it takes over {MAX_STEPS:,} steps, which is the limit. Give the launch command alone."
            )


def hide(spelling: str, mark: str = HIDDEN) -> str:
    """One word, which no later reading of it splits, unquotes or expands."""
    return mark + " ".join(shown(spelling[:80]).split()).translate(INERT) + mark


def shown(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text.translate(READABLE))


def is_known(text: str) -> bool:
    return not MARKS.search(text)


def without_unset(text: str) -> str:
    return UNSET_PART.sub("", text)


def known_end(path: str) -> str:
    """What follows the last part that isn't known: `$HOME/models/Qwen3-8B` gives `/models/Qwen3-8B`."""
    return MARKS.split(path)[-1]
