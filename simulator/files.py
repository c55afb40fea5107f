"""Configurations and profiles, as people save them."""

import json
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from .config import Config
from .errors import InputError, quote
from .profile import REMAKE, Profile, parse_profile
from .text import decode

MAX_FILE_BYTES = 32 * 2**20  # Enough for the longest result, which is valid input.
WRITE_KNOBS = 'Write one flat table in JSON, YAML or TOML, such as {"off_policy": 4}.'


def load_config(path: str | Path) -> Config:
    """Read knobs from a JSON, YAML or TOML file, or from a saved result."""
    return parse_config(read_knobs(Path(path)))[0]


def load_profile(path: str | Path) -> Profile:
    return profile_from_bytes(read_bytes(Path(path)), str(path))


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
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {_cause(error)}. {REMAKE}", knob="profile") from None
    return parse_profile(data, name)


def read_knobs(path: Path) -> dict[str, Any]:
    """The ending names the syntax. Under any other ending, the first syntax that gives a table does."""
    # Text copied from a web page or a chat often has no-break spaces.
    text = decode(read_bytes(path), str(path)).replace("\N{NO-BREAK SPACE}", " ")
    if not text.strip():
        raise InputError(f"{path} is empty. {WRITE_KNOBS}")
    syntaxes = {".json": ["JSON"], ".yaml": ["YAML"], ".yml": ["YAML"], ".toml": ["TOML"]}
    problem = ""
    for syntax in syntaxes.get(path.suffix.lower(), list(PARSERS)):
        try:
            data = PARSERS[syntax](text)
        except InputError as error:
            raise InputError(f"{path}: {error}", knob=error.knob) from None
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            problem = f"is not valid {syntax}: {_cause(error)}"
            continue
        if isinstance(data, dict):
            return {str(name): value for name, value in _unwrap_result(data).items()}
        problem = "holds no table of knobs"
    raise InputError(f"{path} {problem}. {WRITE_KNOBS}")


def _unwrap_result(data: dict[Any, Any]) -> dict[Any, Any]:
    if not isinstance(data.get("config"), dict):
        return data
    described = data.get("profile")
    return {**data["config"], "profile": described.get("custom") if isinstance(described, dict) else None}


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large to be ours. Check the path.")
    return content


def unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Parsers keep the last of two values in silence, which hides a mistake."""
    table: dict[Any, Any] = {}
    for name, value in pairs:
        if name in table:
            both = f"{quote(table[name])} and {quote(value)}"
            raise InputError(f"{quote(name)} is given twice, as {both}. Keep one.", knob=str(name))
        table[name] = value
    return table


def parse_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=unique)


def _parse_yaml(text: str) -> Any:
    root = yaml.compose(text, Loader=yaml.SafeLoader)
    if isinstance(root, yaml.MappingNode):
        unique((key.value, value.value) for key, value in root.value if isinstance(key, yaml.ScalarNode))
    return yaml.safe_load(text)


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem} on line {error.problem_mark.line + 1}"
    return str(error).splitlines()[0]


PARSERS: dict[str, Callable[[str], Any]] = {"JSON": parse_json, "TOML": tomllib.loads, "YAML": _parse_yaml}
