"""A command's configuration and profile, from a file, a launch file or a link, `--set` and `--profile`."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from halfbyte.simulator import Config, InputError, Profile, load_profile, parse_link
from halfbyte.simulator.config.files import (
    MAX_FILE_BYTES,
    knobs_from_bytes,
    parse_config,
    read_named_files,
    read_start,
)
from halfbyte.simulator.config.links import is_link
from halfbyte.simulator.errors import quote, spell
from halfbyte.simulator.frameworks import TABLES, Imported, import_launch
from halfbyte.simulator.frameworks.foreign_keys import meanings, translate_keys
from halfbyte.simulator.frameworks.sources import find_on_disk, head_of, is_launch_file, model_on_disk
from halfbyte.simulator.throughput.fitted_run import change_run, config_of

from .hub import hub_model, is_hub_name
from .report import print_warnings, stderr


def gather_inputs(
    source: str | None,
    settings: list[str] | None,
    profile_file: Path | None,
    *,
    keep_adopted: bool = True,
    on_import: Callable[[Imported], object] = lambda _: None,
) -> tuple[Config, Profile | None]:
    """Later ones win: the file or link, then `--set`, and `--profile` over a profile that came with the knobs.

    With no file or link, a fitted `--profile` gives the run to start from: its log's, or else the first whose
    outcome it knows. `keep_adopted` is for the knobs that its log filled in. It is off where a new log fills them in.
    """
    knobs: dict[str, Any] | None = None
    linked_profile = None
    # os.path, because Path.exists raises on a name as long as a link.
    if source and is_link(source) and not os.path.exists(source) and not is_pasted(source):  # noqa: PTH110
        link = parse_link(source)
        knobs, linked_profile, source = link.config.explicit, link.profile, None
        if link.notice:
            stderr.print(link.notice, style="yellow")
    changes = read_settings(settings or [])
    if source is not None:
        content, name = _read_source(source)
        if is_launch_file(text := head_of(content, name), name):
            on_import(imported := _import(text, name, changes))
            knobs = _usable_knobs(imported, has_log=not keep_adopted)
            changes = {k: v for k, v in changes.items() if k == "profile"}
        elif name.removesuffix(".gz").endswith((".log", ".out")):
            raise InputError(f"{name} doesn't print its run's settings. Give it to `halfbyte fit` as a log.")
        else:
            knobs = knobs_from_bytes(content, Path(name))

    changes = translate_keys(changes)
    profile = load_profile(profile_file) if profile_file else None
    if knobs is None and profile and profile.fitted_run:
        changes.pop("profile", None)
        config = change_run(profile.fitted_run, changes, keep_adopted=keep_adopted)
    else:
        if knobs is None and profile and profile.known_runs:
            knobs = config_of(profile.known_runs[0]).explicit
        config, embedded_profile = parse_config((knobs or {}) | changes)
        profile = profile or embedded_profile or linked_profile
    return config.with_local_gpu(profile), profile


def import_source(source: str, settings: list[str]) -> Imported:
    content, name = _read_source(source)
    return _import(head_of(content, name), name, read_settings(settings))


def is_pasted(source: str) -> bool:
    return " " in source and is_launch_file(source) and not os.path.exists(source)  # noqa: PTH110


def _read_source(source: str) -> tuple[bytes, str]:
    if source == "-":
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "standard input"
    return (
        (source.encode(errors="replace"), "the command")
        if is_pasted(source)
        else (read_start(Path(source)), source)
    )


def _import(text: str, name: str, changes: dict[str, Any]) -> Imported:
    knobs = {knob: value for knob, value in changes.items() if knob != "profile"}
    return import_launch(text, name, find_on_disk, knobs, model_on_disk)


def _usable_knobs(imported: Imported, *, has_log: bool) -> dict[str, Any]:
    """A figure for another model would be no use, but one with stand-ins for the rest is a start."""
    missing = {each["knob"]: each for each in imported["assumed"] if each["knob"] in imported["missing"]}
    if "model" in missing:
        raise InputError(f"{missing['model']['reason']} Add --set model=NAME or PATH.", knob="model")
    stand_ins = [
        f"{knob}={spell(each['value'])} is a guess: give yours with --set. {each['reason']}"
        for knob, each in missing.items()
        if not (has_log and knob in ("mean_response_tokens", "steps"))
    ]
    hidden = [f"Unknown, on line {each['line']}: {each['text']}" for each in imported["unknown"]]
    print_warnings([*stand_ins, *imported["warnings"], *hidden], stderr)
    return imported["config"]


def read_settings(settings: list[str]) -> dict[str, Any]:
    """A field such as `custom_gpu.name` stays apart, so that it changes the file's table and keeps the rest.

    So does a framework's own key.
    """
    pairs = dict(map(_parse_setting, settings))
    fields = {
        name: value for name, value in pairs.items() if "." in name or meanings(name, list(TABLES.values()))
    }
    knobs = read_named_files({name: value for name, value in pairs.items() if name not in fields}, Path())
    if is_hub_name(knobs.get("model")):
        knobs |= {"model": "custom", "custom_model": hub_model(knobs["model"])}
    return knobs | fields


def _parse_setting(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"{quote(setting)} is not KNOB=VALUE. Write it as in --set off_policy=4.")
    return name.strip(), value.strip().removesuffix(",")  # As in --set a=1, b=2.
