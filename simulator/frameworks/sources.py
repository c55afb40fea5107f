"""Which kind of launch file a text is, whose it is, and where the files that it names are found."""

import os
import re
import shlex
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..config.custom.model import CustomModel
from ..config.files import load_model, read_bytes
from ..errors import InputError
from ..parsing.syntaxes import parse_json
from ..parsing.text import decode
from .known import TABLES
from .launch.printed import ARGUMENTS, DICTIONARY, is_printed, read_printed
from .launch.scripts import read_script
from .launch.settings import Settings
from .launch.yaml_files import read_yaml
from .shell.commands import FindFile
from .shell.text import MARKS, Place, Word, is_known, known_end

MAX_HEAD_BYTES = 2**22  # Of a log, in which its settings must lie. No script or YAML may be as long.
PARENT_FOLDERS = 4  # A script's paths often start from its repository's root.
SCRIPT_ENDINGS = (".sh", ".bash", ".slurm", ".sbatch", ".sub")
SIGNATURE = re.compile("|".join(table.signature.pattern for table in TABLES.values()))
# At a line's start in YAML, or as a key in JSON.
SECTION = re.compile(
    r'^(actor_rollout_ref|policy|grpo|loss_fn|defaults):|"(actor_rollout_ref|grpo)":\s*\{', re.MULTILINE
)
JOB_VARIABLE = re.compile(r"\b(?:envs?|env_vars)\.(?:(\w+)|\d+\.name)$")
NOT_RL = re.compile(r"\brun_(sft|dpo|rm|distillation)\b|(?<!\S)(sft|dpo|rm)\.max_num_")
NOT_SETTINGS = re.compile(r"^[ \t]*+(#|//).*+", re.MULTILINE)


def head_of(content: bytes, name: str) -> str:
    if name.endswith(".gz"):
        try:
            content = zlib.decompressobj(wbits=31).decompress(content, MAX_HEAD_BYTES)
        except zlib.error:
            raise InputError(f"{name} is not a gzip file, or is damaged. Give it unpacked.") from None
    return decode(content[:MAX_HEAD_BYTES], name)


def is_launch_file(text: str, name: str = "") -> bool:
    """As against a table of our own knobs, or a saved result."""
    if re.match(r'\s*\{\s*"', text) and not SECTION.search(text):
        return _exported_command(text) is not None
    text, is_script = NOT_SETTINGS.sub("", text), _is_script(text, name)
    return is_script or any(pattern.search(text) for pattern in (SECTION, SIGNATURE, DICTIONARY, ARGUMENTS))


def read_settings(text: str, name: str, find: FindFile) -> tuple[str, Settings, str]:
    """The framework, its settings, and the text that they were read from."""
    text = _tidy(_exported_command(text) or text)
    settings, source = Settings(), Word(text, Place(name, 1))
    is_yaml = name.lower().endswith((".yaml", ".yml", ".json")) or (SECTION.search(text) and "<<" not in text)
    is_script = _is_script(text, name)
    if is_printed(text) and not is_script:
        read_printed(settings, source, find, SIGNATURE)
    if not settings.entries and is_yaml and not is_script:
        read_yaml(settings, source, find)
        if not SIGNATURE.search(" ".join(settings.entries)):
            settings = _read_job_file(settings, find)
    elif not settings.entries:
        read_script(settings, source, find, SIGNATURE)
    framework = _whose(settings)
    bases = TABLES[framework].base_recipes
    settings.unread_parents = [
        path for path in settings.unread_parents if not re.fullmatch(bases, PurePosixPath(path.text).stem)
    ]
    return framework, settings, text


def _is_script(text: str, name: str) -> bool:
    return text.startswith("#!") or name.lower().endswith(SCRIPT_ENDINGS)


def _tidy(text: str) -> str:
    """Without what a paste adds: a code fence, a prompt, no-break spaces."""
    text = re.sub(r"\r\n?", "\n", MARKS.sub("", text)).translate({0xA0: " ", 0xFEFF: None})
    return re.sub(r"(?m)^```\w* *$|^\$ ", "", text)


def _exported_command(text: str) -> str | None:
    """From what `export --json` prints."""
    if re.match(r'\s*\{\s*"', text) and '"arguments"' in text:
        with suppress(ValueError):
            command = parse_json(text).get("command")
            return command if isinstance(command, str) else None
    return None


def _read_job_file(job: Settings, find: FindFile) -> Settings:
    """A scheduler's file holds the script as one of its values, and the script's variables as others."""
    values = {key: entry.value for key, entry in job.entries.items()}
    exports = []
    for key, value in values.items():
        if found := JOB_VARIABLE.search(key):
            pair = (value, values.get(f"{key[:-4]}value")) if found[1] is None else (found[1], value)
            exports += [shlex.quote("{}={}".format(*pair))] * (pair[1] is not None)
    for value, place in job.entries.values():
        lines = value if isinstance(value, list) else [str(value)]
        script = ("\n" if any(" " in line for line in lines) else " ").join(lines)
        if SIGNATURE.search(script) and " " in script:
            settings = Settings(job.budget)
            read_script(settings, Word(f"export {' '.join(exports)}\n{script}", place), find, SIGNATURE)
            return settings
    return job


def _whose(settings: Settings) -> str:
    words = " ".join([*settings.recipe, *settings.entries])
    counts = {
        name: len(table.signature.findall(words))
        + bool(table.base_recipes and re.search(table.base_recipes, words))
        for name, table in TABLES.items()
    }
    if not any(counts.values()):
        raise InputError(
            "It has no settings of verl, NeMo RL, Miles or slime. Give a launch script, its YAML or a log."
        )
    if NOT_RL.search(words):
        raise InputError("It starts training of another kind than RL. Give the RL run's file.")
    return max(counts, key=lambda name: counts[name])


def find_on_disk(path: str, near: str) -> Word | None:
    """Where a path starts with something unknown, such as `$SCRIPT_DIR`, the rest is tried as a relative one."""
    relative = path if is_known(path) else known_end(path).lstrip("/")
    folder = Path(near).parent
    for start in (folder, Path(), *folder.absolute().parents[:PARENT_FOLDERS]):
        # os.path, because Path's own methods raise on a very long name.
        if os.path.isfile(file := os.path.normpath(start / relative)):  # noqa: PTH113
            with suppress(InputError):
                return Word(_tidy(decode(read_bytes(Path(file)), file)), Place(file, 1))
    return None


def find_among(files: Mapping[str, str]) -> FindFile:
    """For files that were sent along, whose folders are lost."""
    by_name = {PurePosixPath(name).name: Word(_tidy(text), Place(name, 1)) for name, text in files.items()}

    def find(path: str, near: str) -> Word | None:
        found = by_name.get(PurePosixPath(path).name)
        return found if found and found.place.file != near else None

    return find


def model_on_disk(path: str) -> CustomModel | None:
    return load_model(path) if os.path.isdir(path) else None  # noqa: PTH112
