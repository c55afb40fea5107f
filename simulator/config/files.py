"""Configurations, profiles, models and lengths, as people save them.

Only here does a knob's value name a file. Config itself, links and routes never read one.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..catalogue.model_names import preset_for
from ..catalogue.models import MODELS
from ..errors import InputError
from ..parsing.syntaxes import PARSERS, cause, parse_json, parse_table
from ..parsing.text import decode
from ..profile import REMAKE, Profile, parse_profile
from .config import Config
from .custom.huggingface import is_huggingface
from .custom.lengths import ResponseLengths
from .custom.lengths_file import parse_lengths
from .custom.model import CustomModel

MAX_FILE_BYTES = 32 * 2**20  # Enough for the longest result, which is valid input.
SYNTAXES = {".json": ["JSON"], ".yaml": ["YAML"], ".yml": ["YAML"], ".toml": ["TOML"]}
WRITE_KNOBS = 'Write one flat table in JSON, YAML or TOML, such as {"off_policy": 4}.'

_read: ContextVar[list[Path]] = ContextVar("read")


def load_config(path: str | Path) -> Config:
    """Read knobs from a JSON, YAML or TOML file, or from a saved result."""
    return parse_config(read_knobs(Path(path)))[0]


def load_profile(path: str | Path) -> Profile:
    return profile_from_bytes(read_bytes(Path(path)), str(path))


def load_model(path: str | Path) -> CustomModel:
    """Read a Hugging Face config.json, or the folder that holds one. The result is a value for `custom_model`."""
    file = _config_json(Path(path))
    return model_from_bytes(read_bytes(file), str(file))


def load_lengths(path: str | Path) -> ResponseLengths:
    """Read a column of lengths. The result is a value for `response_lengths`."""
    return lengths_from_bytes(read_bytes(Path(path)), str(path))


def parse_config(knobs: dict[str, Any]) -> tuple[Config, Profile | None]:
    """Split an object into its knobs and the optional `profile` among them."""
    profile = knobs.get("profile")
    config = Config(**{name: value for name, value in knobs.items() if name != "profile"})
    return config, None if profile is None else parse_profile(profile)


def profile_from_bytes(content: bytes, name: str) -> Profile:
    try:
        data = parse_json(decode(content, name))
    except InputError as error:
        raise InputError(str(error), knob="profile") from None
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {cause(error)}. {REMAKE}", knob="profile") from None
    return parse_profile(data, name)


def model_from_bytes(content: bytes, name: str) -> CustomModel:
    way_out = "Use the config.json that lies beside the model's weights."
    table = parse_table(decode(content, name), name, ["JSON"], way_out)
    if not is_huggingface(table) and "layers" not in table:
        raise InputError(f"{name} describes no model: it has no hidden_size. {way_out}", knob="custom_model")
    return CustomModel.read(table)


def lengths_from_bytes(content: bytes, name: str) -> ResponseLengths:
    if content.startswith(b"PK\x03\x04"):
        raise InputError(
            f"{name} is a workbook or an archive. Save the column as CSV.", knob="response_lengths"
        )
    return parse_lengths(decode(content, name), name)


def read_knobs(path: Path) -> dict[str, Any]:
    return knobs_from_bytes(read_bytes(path), path)


def knobs_from_bytes(content: bytes, path: Path) -> dict[str, Any]:
    """The ending names the syntax. Under any other ending, the first syntax that gives a table does."""
    syntaxes = SYNTAXES.get(path.suffix.lower(), list(PARSERS))
    table = parse_table(decode(within_limit(content, path), str(path)), str(path), syntaxes, WRITE_KNOBS)
    if isinstance(table.get("config"), dict):  # A saved result.
        table = _input_of(table)
    elif "terms" in table:
        raise InputError(f"{path} is a profile, and not a file of knobs. Give it as --profile.")
    elif "hidden_size" in table or "model_type" in table:
        table = {"model": table}
    return read_named_files(table, path.parent)


def _input_of(result: dict[str, Any]) -> dict[str, Any]:
    """What was chosen for the user is left out again, unless they have edited it."""
    chosen, profile = (
        part if isinstance(part, dict) else {} for part in map(result.get, ("chosen", "profile"))
    )
    knobs = {name: value for name, value in result["config"].items() if chosen.get(name) != value}
    return knobs | {"profile": profile if "terms" in profile else profile.get("custom")}  # A fit's is whole.


def read_named_files(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The knobs under their declared names, with each path, taken from `folder`, replaced by its content."""
    knobs = dict(Config.arrange({str(name): value for name, value in table.items() if name != "profile"}))
    for name in ("model", "custom_model", "response_lengths"):
        if path := _named_path(name, knobs.get(name), folder):
            if name == "response_lengths":
                knobs[name] = load_lengths(path)
            else:
                knobs |= {"model": "custom", "custom_model": load_model(path)}
    return knobs | ({"profile": table["profile"]} if "profile" in table else {})


def _named_path(name: str, value: object, folder: Path) -> Path | None:
    if not isinstance(value, str) or value.lower() in (*MODELS, "custom", "", "none", "null", "auto"):
        return None
    # os.path, because Path's own methods raise on an unknown user or a very long name.
    path = folder / os.path.expanduser(value.strip("\"'"))  # noqa: PTH111
    # Qwen/Qwen3-8B is a preset's name, unless there is such a folder.
    is_path = name != "model" or value.startswith((".", "/", "~")) or value.endswith(".json") or "\\" in value
    is_preset = name == "model" and preset_for(value)  # As by its path on another machine.
    return path if (is_path and not is_preset) or os.path.exists(path) else None  # noqa: PTH110


def _config_json(path: Path) -> Path:
    if not os.path.isdir(path):  # noqa: PTH112
        return path
    if (path / "refs" / "main").is_file():  # A model's folder in Hugging Face's cache.
        path = path / "snapshots" / decode(read_bytes(path / "refs" / "main"), str(path)).strip()
    inner = path / "huggingface" / "config.json"  # Where verl's checkpoints keep it.
    return inner if inner.is_file() and not (path / "config.json").is_file() else path / "config.json"


@contextmanager
def files_read() -> Iterator[list[Path]]:
    """Lists the files read meanwhile, with those that knobs name, so that no output replaces one."""
    token = _read.set([])
    try:
        yield _read.get()
    finally:
        _read.reset(token)


def read_bytes(path: Path) -> bytes:
    return within_limit(read_start(path), path)


def read_start(path: Path) -> bytes:
    """All of a file within the limit, and one byte more of any other."""
    _read.get([]).append(path)
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None


def within_limit(content: bytes, path: Path) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large to be ours. Check the path.")
    return content
