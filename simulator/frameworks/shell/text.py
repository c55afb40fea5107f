"""Words that remember where they were written, and that may have parts which only a real run would know."""

import re
from typing import NamedTuple

from ...errors import InputError
from ...pacing import checkpoint

MAX_STEPS = 120_000  # A long real script takes about 3,000.
CHARACTERS_PER_STEP = 50

# Such a part keeps its spelling between two marks. A command's output could be anything, while a variable
# that nothing set is empty, unless the user's environment has it.
HIDDEN, UNSET, SPACE = "\0", "\1", "\2"
MARKS = re.compile("[\0\1\2]")
UNSET_PART = re.compile("\1[^\1]*\1")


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
    brief = " ".join(shown(spelling[:80]).split())
    return mark + re.sub(r"""['"`\\;&|<>#{}=]""", "", brief).translate(INERT) + mark


INERT = str.maketrans(" $()", SPACE + "\3\4\5")
READABLE = str.maketrans(SPACE + "\3\4\5", " $()", HIDDEN + UNSET)


def shown(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text.translate(READABLE))


def is_known(text: str) -> bool:
    return not MARKS.search(text)


def without_unset(text: str) -> str:
    return UNSET_PART.sub("", text)


def known_end(path: str) -> str:
    """What follows the last part that isn't known: `$HOME/models/Qwen3-8B` gives `/models/Qwen3-8B`."""
    return MARKS.split(path)[-1]
