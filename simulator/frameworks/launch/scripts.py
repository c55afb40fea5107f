"""The settings in a script's launch command: Hydra's overrides, or argparse's flags."""

import re

from ...errors import InputError
from ..shell.commands import Call, FindFile, Shell
from ..shell.text import Place, Word, hide, is_known, shown, without_unset
from .settings import Entry, Settings, scalar
from .yaml_files import put_override, read_parent

FLAG = re.compile(r"--?[A-Za-z][\w-]*+(?==|\Z)")
OVERRIDE = re.compile(r"[+~]{0,2}[A-Za-z_][\w.@/]*+(?==)|~[\w.]++\Z")
VARIABLE = re.compile(r"""\b([A-Z][A-Z\d_]*+)["']?\s*+:[ \t]*+["']?([^"',}\s]*)""")  # In JSON or YAML.
CONFIG_FLAGS = ("--config", "--config-name", "-cn")
FOLDER_FLAGS = ("--config-path", "--config-dir", "-cp", "-cd")


def read_script(settings: Settings, source: Word, find: FindFile, signature: re.Pattern[str]) -> None:
    for doubts_environment in (False, True):  # Some launch only on the node whose $RANK is 0.
        shell = Shell(settings.budget, find, signature, doubts_environment=doubts_environment)
        shell.start(source, [])
        if shell.calls:
            break
    if not (shell.calls or signature.search(" ".join(word.text for word in shell.strays))):
        raise InputError(
            "It starts no run of verl, NeMo RL, Miles or slime that can be seen without running it. "
            "Give the launch command itself, or the run's log."
        )
    # A command that names few of the keys only mentions the run, or checks that it imports.
    named = [len(signature.findall(" ".join(word.text for word in call.words))) for call in shell.calls]
    most = max(named, default=0)
    runs = [call for call, count in zip(shell.calls, named, strict=True) if 2 * count > most]
    call = runs[0] if runs else Call(shell.strays, {})
    settings.unknown += shell.unread
    for name, value in call.variables.items():
        if value:
            settings.environment[name] = Entry(scalar(value[0].text), value[0].place)
    _read_command(settings, call.words, shell.find)

    warn = settings.warnings.append
    if shell.errors:
        file, line = shell.errors[0]
        warn(f"Line {line} of {file} is not valid shell, so check what was read after it.")
    if len({" ".join(word.text for word in words) for words, _ in runs}) > 1:
        warn(f"It can start several runs. This is the first, from line {call.words[0].place.line}.")
    if shell.calls and shell.strays:
        first = shell.strays[0]
        warn(
            f"The arguments from line {first.place.line} on, such as {shown(first.text.partition('=')[0][:80])}, "
            "never reach the program: a comment, a blank line or a missing backslash ends the command before "
            "them. They are left out here too."
        )


def read_variables(settings: Settings, text: str, place: Place) -> None:
    """Those of Ray's runtime environment."""
    settings.budget.spend(characters=10 * len(text))
    settings.environment |= {name: Entry(scalar(value), place) for name, value in VARIABLE.findall(text)}


def _read_command(settings: Settings, words: list[Word], find: FindFile) -> None:
    texts = [word.text for word in words]
    for before, (text, place) in zip(["", *texts], words, strict=False):
        if "--runtime-env" in (before, text.partition("=")[0]):
            text, place = find(text.rpartition("=")[2], place.file) or (text, place)
        if "env_vars" in text or text.lstrip().startswith("{"):
            read_variables(settings, text, place)
    start = _program_at(texts)
    if start is not None:
        settings.recipe.append(words[start].text)
    flags, overrides = _sort(settings, words[0 if start is None else start + 1 :])

    folder = next((flags[name][1].text + "/" for name in FOLDER_FLAGS if len(flags.get(name, ())) > 1), "")
    for name, (flag, *values) in flags.items():
        if name in CONFIG_FLAGS and values:
            read_parent(settings, Word(folder + values[0].text, values[0].place), find)
        elif name not in FOLDER_FLAGS:
            given = tuple(value.text for value in values)
            # With `=` it has a value, so even a switch is unknown if that is.
            settings.put(name, given[0] if "=" in flag.text and not is_known(given[0]) else given, flag.place)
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
            elif "=" in text and not values:  # Such as a.{b,c}=1. Its value may be a secret.
                settings.unknown.append(Word(f"{text.partition('=')[0]}=...", word.place))
            if len(values) == 1 or without_unset(text):
                values.append(word)
    return flags, overrides
