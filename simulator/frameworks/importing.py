"""From a launch file to knobs, with what was read, assumed and ignored."""

import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypedDict

from ..catalogue.gpus import GPUS
from ..catalogue.model_names import preset_for
from ..config import Config
from ..config.custom.model import CustomModel
from ..config.links import make_link
from ..errors import InputError, quote
from .common.reading import Reading, Unknown
from .common.table import Table
from .foreign_keys import apply_keys
from .known import TABLES
from .launch.printed import is_printed
from .launch.settings import Settings
from .shell import slurm
from .shell.commands import MODEL_FILE, FindFile
from .shell.text import Place, is_known, known_end, shown
from .sources import read_settings

# A line on which a script gives what its arguments can't say. An export writes one.
ANNOTATION = re.compile(r"^# halfbyte: (.{1,20000})", re.MULTILINE)
NEVER_STATED = {
    "gpu": "No argument names the GPU.",
    "mean_response_tokens": "The file has only the cap, and time follows the mean. Your log has it.",
}

LoadModel = Callable[[str], CustomModel | None]


class Imported(TypedDict):
    """Plain JSON values throughout."""

    framework: str
    config: dict[str, Any]  # The knobs that the file and its framework's defaults decide.
    missing: list[str]  # The knobs to give next. They lead `assumed`.
    checkpoint: str | None  # As written.
    read: list[dict[str, Any]]  # knob, value, key, file, line
    assumed: list[dict[str, Any]]  # knob, value, reason
    unknown: list[dict[str, Any]]  # text, file, line: what may hold more settings.
    ignored: list[dict[str, Any]]  # key, file, line. Never a value, which may be a secret.
    warnings: list[str]
    link: str


def import_launch(
    text: str,
    name: str = "the file",
    find: FindFile = lambda *_: None,
    changes: Mapping[str, Any] | None = None,
    load_model: LoadModel = lambda _: None,
) -> Imported:
    """Only `find` and `load_model` reach other files. `changes` go on top: knobs, or the framework's own keys."""
    try:
        framework, settings, script = read_settings(text, name, find)
        table = TABLES[framework]
        knobs = Config.arrange(apply_keys(dict(changes or {}), table, settings))
        annotated, line = _annotated(script)
        given = annotated | {knob: knobs[knob] for knob in ("model", "custom_model") if knob in knobs}
        keys = start_reading(table, settings, given)
        keys.answers = knobs
        checkpoint, missing = _read_model(table, keys, load_model)
        stated, undecided = read_rows(table, keys)
    except InputError as error:
        raise InputError(f"Can't import {name}. {error}", knob=error.knob, fix=error.fix) from None
    except RecursionError:
        raise InputError(
            f"Can't import {name}. It is nested too deeply. Give the launch command alone."
        ) from None

    if "gpu" not in given and (gpu := _slurm_gpu(keys)):
        stated["gpu"] = gpu
    config = Config(**Config.arrange({"framework": framework} | stated | keys.given) | knobs)
    missing = NEVER_STATED | missing | undecided
    known = config.model_fields_set | ({"mean_response_tokens"} if config.response_lengths else set())
    missing = {knob: reason for knob, reason in missing.items() if knob not in known}
    from_file = [knob for knob in ("model", *stated) if knob in known - {*knobs, *annotated}]
    read, assumed = _account(table, keys, config, from_file)
    for knob, value in config.model_dump(mode="json", include=annotated.keys() - knobs.keys()).items():
        read.append(_at(Place(name, line), knob=knob, value=value, key="# halfbyte:"))
    guesses = [
        {"knob": knob, "value": None if knob == "model" else getattr(config, knob), "reason": reason}
        for knob, reason in missing.items()
    ]
    used = {key for sources in keys.sources.values() for key in sources}
    ignored = {key: entry.place for key, entry in settings.entries.items() if key not in used}
    unknown = dict.fromkeys(settings.unknown + settings.unread_parents)
    return {
        "framework": framework,
        "config": config.model_dump(mode="json", exclude_unset=True),
        "missing": list(missing),
        "checkpoint": checkpoint,
        "read": read,
        "assumed": guesses + assumed,
        "unknown": [_at(place, text=shown(text[:200])) for text, place in unknown],
        "ignored": [_at(place, key=shown(key[:200])) for key, place in ignored.items()],
        "warnings": [*dict.fromkeys(settings.warnings), *_warnings(table, keys, config, stated)],
        "link": make_link(config),
    }


def knobs_from_log(head: str, name: str = "the log") -> dict[str, Any] | None:
    """The knobs that the start of a log prints, or None. They lack `model` if it is not one that we know."""
    with suppress(InputError):
        return import_launch(head, name)["config"] if is_printed(head) else None
    return None


def start_reading(table: Table, settings: Settings, given: dict[str, Any]) -> Reading:
    defaults = {key.name: key.default for row in table.rows for key in row.keys if key.default is not None}
    return Reading(settings, {row.knob: row.read for row in table.rows}, defaults, given)


def read_rows(table: Table, keys: Reading) -> tuple[dict[str, Any], dict[str, str]]:
    """The knobs that the keys decide, and for those that they hide, why."""
    stated, undecided = {}, {}
    for row in table.rows:
        try:
            if (value := keys.knob(row.knob)) is not None:
                stated[row.knob] = value
        except Unknown as unknown:
            undecided[row.knob] = str(unknown)
    return stated, undecided


def _annotated(script: str) -> tuple[dict[str, Any], int]:
    """Its knobs, and its line."""
    if not (found := ANNOTATION.search(script)):
        return {}, 0
    try:
        pairs: dict[str, Any] = dict(word.split("=", 1) for word in shlex.split(found[1]))
    except ValueError:
        return {}, 0  # A comment of another kind.
    config = Config(**pairs)
    knobs = {name: value for name, value in config if name in config.model_fields_set}
    return knobs, script.count("\n", 0, found.start()) + 1


def _read_model(table: Table, keys: Reading, load_model: LoadModel) -> tuple[str | None, dict[str, str]]:
    """Adds it to the given knobs. A name that we don't know is never taken for one that we do."""
    default = None if keys.settings.unread_parents else table.checkpoint.default
    written = keys.raw(table.checkpoint) or default
    path = None if written is None else str(written)[:1000]
    checkpoint = path and shown(path)
    if keys.given.keys() & {"model", "custom_model"}:
        return checkpoint, {}
    if preset := path and preset_for(known_end(path)):
        keys.given["model"] = preset
        return checkpoint, {}
    with suppress(InputError, Unknown):
        custom = load_model(path) if path and is_known(path) else None
        if not custom and (shape := table.shape(keys)):
            label = (checkpoint or "").rstrip("/").rpartition("/")[2][:80]
            fields = CustomModel.read(shape).model_dump(exclude_unset=True)
            custom = CustomModel.read(fields | {"name": label})
        if custom:
            keys.given |= {"model": "custom", "custom_model": custom}
            return checkpoint, {}
    sourced = keys.settings.environment.get(MODEL_FILE)
    if preset := sourced and preset_for(known_end(str(sourced.value)).removesuffix(".sh")):
        keys.given["model"], keys.sources["model"] = preset, [MODEL_FILE]
        return checkpoint, {}
    if path and not is_known(path):
        keys.report_hidden(table.checkpoint)
    cause = f"{quote(checkpoint)} is not a model that halfbyte knows." if path else "The file names no model."
    return checkpoint, {"model": f"{cause} Give a preset, or the path of its config.json."}


def _slurm_gpu(keys: Reading) -> str | None:
    requested = keys.settings.environment.get(slurm.GPU_TYPE)
    words = re.split(r"[^a-z0-9]+", str(requested.value).lower()) if requested else []
    named = [word for word in words if word in GPUS]
    if len(named) != 1:
        return None
    keys.sources["gpu"] = [slurm.GPU_TYPE]
    return named[0]


def _account(
    table: Table, keys: Reading, config: Config, knobs: list[str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    entries = keys.settings.environment | keys.settings.entries
    default = f"{table.label}'s default{', for want of a file' * bool(keys.settings.unread_parents)}."
    read, assumed = [], []
    for knob in knobs:
        value, sources = getattr(config, knob), dict.fromkeys(keys.sources.get(knob, ()))
        if found := [name for name in sources if name in entries]:
            read += [_at(entries[name].place, knob=knob, value=value, key=name) for name in found]
        else:
            assumed.append({"knob": knob, "value": value, "reason": default})
    if "prompt_tokens" not in config.model_fields_set:
        reason = "It is a mean, and a file has at most a cap."
        assumed.append({"knob": "prompt_tokens", "value": config.prompt_tokens, "reason": reason})
    return read, assumed


def _warnings(table: Table, keys: Reading, config: Config, stated: dict[str, Any]) -> list[str]:
    found = [
        f"{shown(path[:200])} was not found, so {table.label}'s defaults stand in for it. Give it beside the file."
        for path, _ in keys.settings.unread_parents
    ]
    if stated.get("turns", 1) == config.turns > 1:
        found.append(
            f"turns={config.turns} is the file's cap. Set turns, turn_wait_s and tool_tokens to your means."
        )
    if stated.get("oversampling", 1) == config.oversampling > 1 and "oversampling" not in keys.given:
        found.append(
            f"oversampling={config.oversampling:g} is the least that the file allows. Set it to the groups "
            "that your run generates per group trained."
        )
    if names := [key.name for key in table.unmodelled if keys.raw(key) not in (key.default, None, False)]:
        found.append(f"The forecast leaves out the effect of {', '.join(names)}.")
    return found


def _at(place: Place, **fields: Any) -> dict[str, Any]:
    return fields | {"file": place.file, "line": place.line}
