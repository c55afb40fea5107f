"""The settings in a script's launch command: Hydra's overrides, or argparse's flags."""

import re
from collections.abc import Callable

from ...errors import InputError
from ..shell.commands import Call, FindFile, Shell
from ..shell.text import Word, hide, is_known, shown, without_unset
from .settings import Entry, Settings, scalar
from .yaml_files import put_override, read_parent

FLAG = re.compile(r"--?[A-Za-z][\w-]*+(?==|\Z)")
OVERRIDE = re.compile(r"[+~]{0,2}[A-Za-z_][\w.@/]*+(?==)|~[\w.]++\Z")
JSON_VARIABLE = re.compile(r"""["'](\w++)["']\s*+:\s*+["']?([^"',}\s]*)""")
CONFIG_FLAGS = ("--config", "--config-name", "-cn")
FOLDER_FLAGS = ("--config-path", "--config-dir", "-cp", "-cd")


def read_script(settings: Settings, source: Word, find: FindFile, is_launch: Callable[[str], bool]) -> None:
    for doubts_environment in (False, True):  # Some launch only on the node whose $RANK is 0.
        shell = Shell(settings.budget, find, is_launch, doubts_environment=doubts_environment)
        shell.start(source, [])
        if shell.calls:
            break
    if not (shell.calls or is_launch(" ".join(word.text for word in shell.strays))):
        raise InputError(
            "It starts no run of verl, NeMo RL, Miles or slime that can be seen without running it. "
            "Give the launch command itself, or the run's log."
        )
    call = shell.calls[0] if shell.calls else Call(shell.strays, {})
    settings.unknown += shell.unread
    settings.environment |= {
        name: Entry(scalar(value[0].text), value[0].place) for name, value in call.variables.items() if value
    }
    read_command(settings, call.words, shell.find)

    if shell.errors:
        file, line = shell.errors[0]
        settings.warnings.append(
            f"Line {line} of {file} is not valid shell, so check what was read after it."
        )
    if len({" ".join(word.text for word in words) for words, _ in shell.calls}) > 1:
        settings.warnings.append(
            f"It can start several runs. This is the first, from line {call.words[0].place.line}."
        )
    if shell.calls and shell.strays:
        first = shell.strays[0]
        settings.warnings.append(
            f"The arguments from line {first.place.line} on, such as {shown(first.text.partition('=')[0][:80])}, "
            "never reach the program: a comment, a blank line or a missing backslash ends the command before "
            "them. They are left out here too."
        )


def read_command(settings: Settings, words: list[Word], find: FindFile) -> None:
    start = _program_at([word.text for word in words])
    for text, place in words:
        if "env_vars" in text or text.startswith('{"'):  # Ray's runtime environment.
            settings.budget.spend(characters=10 * len(text))
            settings.environment |= {
                name: Entry(scalar(value), place) for name, value in JSON_VARIABLE.findall(text)
            }
    if start is not None:
        settings.recipe.append(words[start].text)
    flags, overrides = _sort(settings, words[0 if start is None else start + 1 :])

    folder = next((flags[name][1].text + "/" for name in FOLDER_FLAGS if len(flags.get(name, ())) > 1), "")
    for name, (flag, *values) in flags.items():
        if name in CONFIG_FLAGS and values:
            read_parent(settings, Word(folder + values[0].text, values[0].place), find)
        elif name not in FOLDER_FLAGS:
            texts = tuple(value.text for value in values)
            # With `=` it has a value, so even a switch is unknown if that is.
            settings.put(name, texts[0] if "=" in flag.text and not is_known(texts[0]) else texts, flag.place)
    for text, place in overrides:
        key, _, value = text.partition("=")
        put_override(settings, key, Word(value or hide("an empty value"), place))


def _program_at(texts: list[str]) -> int | None:
    """After `srun`, `ray job submit`, `uv run` and whatever else comes first."""
    for at, text in enumerate(texts):
        if (text.endswith(".py") and "=" not in text) or (texts[at - 1 : at] == ["-m"] and "." in text):
            return at
    return None


def _sort(settings: Settings, words: list[Word]) -> tuple[dict[str, list[Word]], list[Word]]:
    """Each flag, followed by its values; and the overrides. A later one replaces an earlier."""
    flags: dict[str, list[Word]] = {}
    overrides, values = [], []
    for word in words:
        text = word.text.strip()
        if flag := FLAG.match(text):
            value = [Word(text[flag.end() + 1 :], word.place)] if "=" in text else []
            values = flags[flag[0].replace("_", "-")] = [word, *value]
        elif OVERRIDE.match(text):
            overrides.append(Word(text, word.place))
            values = []
        else:
            if not is_known(text) and (len(values) != 1 or " " in shown(text)):
                settings.unknown.append(Word(shown(text), word.place))
            if len(values) == 1 or without_unset(text):
                values.append(word)
    return flags, overrides
