"""Keys and values as a program's arguments, and as a script that passes it exactly those."""

import json
import re
import shlex
import zlib
from typing import Any, NamedTuple

from ..config.links import link_entries
from ..errors import InputError, Value, spell
from .common.table import File, Table, Values

# With a slash, it can't pass for a number or for null.
PLAIN_PATH = re.compile(r"[\w.\-]*/[\w./\-]*", re.ASCII)
SAFE_IN_RAY = re.compile(r"~?[\w./@+:,= -]*")  # Ray hands its command to a second shell, quoting only spaces.
END_OF_FILE = "END_OF_FILE"


class Launch(NamedTuple):
    program: list[str]
    arguments: list[str]
    environment: dict[str, str]
    files: dict[str, str]
    command: str


class Argument(NamedTuple):
    plain: str
    quoted: str


def spell_out(table: Table, program: list[str], values: Values, annotation: dict[str, Any]) -> Launch:
    environment = {key.name: spell(value) for key, value in values.items() if key.name.isupper()}
    files: dict[str, str] = {}
    lines: list[list[Argument]] = []
    for key, value in values.items():
        is_flag = key.name.startswith("--")
        start = "" if is_flag else f"{key.prefix}{key.name}="
        if isinstance(value, File):
            # Named for its content, so one that is there already is ours, or the user's edit of it.
            name = f"halfbyte-{zlib.crc32(value.text.encode()):08x}-{value.name}"
            files[name] = value.text
            words = [_under(start, "PWD", f"/{name}", plain=name)]
        elif key == table.checkpoint:
            words = [_checkpoint(start, str(value), through_ray=table.needs_ray and bool(environment))]
        else:
            texts = _flag_words(value) if is_flag else [_hydra_value(value)]
            words = [_literal(start + text) for text in texts]
        if not key.name.isupper():
            lines.append([_literal(key.name)] * is_flag + words)

    call = shlex.join(program)
    if environment and table.needs_ray:
        call = f"ray job submit --runtime-env-json={shlex.quote(json.dumps({'env_vars': environment}))} \\\n  -- {call}"
    knobs = shlex.join("=".join(pair) for pair in link_entries(annotation))
    command = [
        f"# For {table.repository} at {table.commit}.",
        f"# Add {table.to_supply}.",
        *([f"# halfbyte: {knobs}"] if knobs else []),
        *(
            f"[ -e {name} ] || cat > {name} <<'{END_OF_FILE}'\n{text}{END_OF_FILE}"
            for name, text in files.items()
        ),
        *(f"export {name}={shlex.quote(value)}" for name, value in environment.items()),
        " \\\n  ".join([call, *(" ".join(word.quoted for word in line) for line in lines)]),
    ]
    arguments = [word.plain for line in lines for word in line]
    return Launch(program, arguments, environment, files, "\n".join(command))


def hydra_text(text: str) -> str:
    """A user's text as one string, with no list, sweep or interpolation in it."""
    if PLAIN_PATH.fullmatch(text):
        return text
    # Two readers undo this in turn. For each, backslashes count only before what they could escape.
    inert = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    escaped = re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + (found[2] and '\\"'), inert)
    return f'"{escaped}"'


def _literal(text: str) -> Argument:
    return Argument(text, shlex.quote(text))


def _flag_words(value: Value | list[str]) -> list[str]:
    return value if isinstance(value, list) else [] if value is True else [spell(value)]


def _hydra_value(value: Value | list[str]) -> str:
    if isinstance(value, list):
        return f"[{','.join(item if item.isidentifier() else hydra_text(item) for item in value)}]"
    return spell(value)


def _checkpoint(start: str, path: str, *, through_ray: bool) -> Argument:
    if through_ray and not SAFE_IN_RAY.fullmatch(path):
        raise InputError(
            "model_path has a character that `ray job submit` would hand to a shell. Rename or link the folder."
        )
    plain = start + (hydra_text(path) if start else path)
    if path.startswith("~/") or (through_ray and path.startswith("./")):
        return _under(start, "HOME" if path[0] == "~" else "PWD", path[1:], plain.removeprefix(start))
    return _literal(plain)


def _under(start: str, variable: str, rest: str, plain: str) -> Argument:
    """A path below a folder that only the shell knows. For Hydra it is quoted, in case that has a space."""
    if not start:
        return Argument(plain, f'"${variable}"{shlex.quote(rest)}')
    inner = hydra_text(rest).removeprefix('"')
    opening, closing = shlex.quote(f'{start}"'), shlex.quote(inner + '"' * (inner == rest))
    return Argument(start + plain, f'{opening}"${variable}"{closing}')
