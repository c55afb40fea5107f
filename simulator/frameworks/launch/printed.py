"""The settings that a run prints at the start of its log."""

import re
from contextlib import suppress

from ...errors import InputError
from ..shell.commands import FindFile
from ..shell.text import Place, Word
from .scripts import read_script, read_variables
from .settings import Settings, scalar

COLOUR = re.compile(r"(?:\x1b|\^\[)?\[[\d;]{1,30}m")
# Ray's name for the process, a container's clock, or a task's number under srun.
PREFIX = re.compile(r"^(?:.{0,200}?\(\w+ pid=\d+[^)]{0,80}\) |\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]? |\s*\d+: )")
DICTIONARY = re.compile(r"\{'actor_rollout_ref':|Final config:")
COMMAND = re.compile(
    r"Running entrypoint for job [^\s:]{1,80}: |^\++ (?!\w++\+?=)(?=.{0,2000}?(?:python|uv run))",
    re.MULTILINE,
)
RAY_VARIABLES = re.compile(r'"env_vars"[^}]{0,10000}')
ARGUMENTS = re.compile(r"--- arguments ---")
ARGUMENT = re.compile(r"\s*+(\w++) \.{3,}+ (.*)")
TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[{}\[\](),:]|[^\s{}\[\](),:'"]++""")
CONTINUED = re.compile(r"""\s*+(?:['"{\[(]|(?:[-\d.e]++|None|True|False)[,\]])""")
MAX_LINE_CHARACTERS = 2**16


def is_printed(text: str) -> bool:
    return any(pattern.search(text) for pattern in (DICTIONARY, COMMAND, ARGUMENTS))


def read_printed(settings: Settings, source: Word, find: FindFile, signature: re.Pattern[str]) -> None:
    """A printed dictionary is complete, so it is preferred to the command. Megatron's list lacks the program."""
    if found := DICTIONARY.search(source.text):
        _read_dictionary(settings, _lines_from(source, found.start()))
    if settings.entries:
        return
    if found := RAY_VARIABLES.search(source.text):
        read_variables(settings, found[0], _place(source, found.start()))
    for found in COMMAND.finditer(source.text):
        line = source.text[found.end() : found.end() + MAX_LINE_CHARACTERS].partition("\n")[0]
        settings.budget.spend(20 + len(line) / 2)
        if signature.search(line):
            command = Word(COLOUR.sub("", line), _place(source, found.start()))
            with suppress(InputError):  # It only mentions the command.
                read_script(settings, command, find, signature)
                return
    if found := ARGUMENTS.search(source.text):
        for text, place in _lines_from(source, found.start()):
            if argument := ARGUMENT.match(text):
                settings.put("--" + argument[1].replace("_", "-"), scalar(argument[2].strip()), place)
            elif "end of arguments" in text:
                return


def _place(source: Word, offset: int) -> Place:
    return Place(source.place.file, source.text.count("\n", 0, offset) + 1)


def _lines_from(source: Word, start: int, most: int = 5000) -> list[Word]:
    first = _place(source, start).line
    lines = source.text[start:].split("\n", most)[:most]
    return [
        Word(PREFIX.sub("", COLOUR.sub("", line[:MAX_LINE_CHARACTERS])), Place(source.place.file, number))
        for number, line in enumerate(lines, first)
    ]


def _read_dictionary(settings: Settings, lines: list[Word]) -> None:
    """By its tokens, since other processes print between its lines, and not every value is a literal."""
    keys: list[str | None] = []  # For each open bracket. None within a list.
    previous = ""
    for text, place in lines:
        for token in TOKEN.findall(text) if CONTINUED.match(text) else ():
            settings.budget.spend(1 + len(keys) / 10)
            if token in "{[(":
                keys.append("" if token == "{" else None)
            elif token in "}])":
                if len(keys) <= 1:
                    return
                keys.pop()
            elif token == ":" and keys and keys[-1] is not None:
                keys[-1] = str(scalar(previous))
            elif previous == ":" and keys and None not in keys:
                settings.put(".".join(map(str, keys)), scalar(token), place)
            previous = token
