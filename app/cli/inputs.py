"""A command's configuration and profile, from a file or a link, `--set` and `--profile`."""

import os
import re
from pathlib import Path
from typing import Any

from halfbyte.simulator import Config, InputError, Profile, load_profile, parse_link
from halfbyte.simulator.config.files import parse_config, read_knobs, read_named_files
from halfbyte.simulator.config.links import is_link
from halfbyte.simulator.errors import quote
from halfbyte.simulator.throughput.fitted_run import change_run

from .hub import hub_model, is_hub_name
from .report import stderr


def gather_inputs(
    source: str | None, settings: list[str], profile_file: Path | None, *, keep_adopted: bool = True
) -> tuple[Config, Profile | None]:
    """Later ones win: the file or link, then `--set`, and `--profile` over a profile that came with the knobs.

    With no file or link, a fitted `--profile` gives the run to start from. `keep_adopted` is for the knobs
    that its log filled in.
    """
    knobs: dict[str, Any] | None = None
    linked_profile = None
    # os.path, because Path.exists raises on a name as long as a link.
    if source is not None and not os.path.exists(source):  # noqa: PTH110
        if re.match(r"(?!v=)[\w.-]+=", source):  # The second pair of `--set a=1 b=2` arrives as the argument.
            settings, source = [*settings, source], None
        elif is_link(source):
            link = parse_link(source)
            knobs, linked_profile, source = link.config.explicit, link.profile, None
            if link.notice:
                stderr.print(link.notice, style="yellow")
    if source is not None:
        knobs = read_knobs(Path(source))

    changes = _read_settings(settings)
    profile = load_profile(profile_file) if profile_file else None
    if knobs is None and profile and profile.fitted_run:
        changes.pop("profile", None)
        config = change_run(profile.fitted_run, changes, keep_adopted=keep_adopted)
    else:
        config, embedded_profile = parse_config((knobs or {}) | changes)
        profile = profile or embedded_profile or linked_profile
    return config.with_local_gpu(profile), profile


def _read_settings(settings: list[str]) -> dict[str, Any]:
    """A field such as `custom_gpu.name` stays apart, so that it changes the file's table and keeps the rest."""
    pairs = dict(map(_parse_setting, settings))
    fields = {name: value for name, value in pairs.items() if "." in name}
    knobs = read_named_files({name: value for name, value in pairs.items() if name not in fields}, Path())
    if is_hub_name(knobs.get("model")):
        knobs |= {"model": "custom", "custom_model": hub_model(knobs["model"])}
    return knobs | fields


def _parse_setting(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"{quote(setting)} is not KNOB=VALUE. Write it as in --set off_policy=4.")
    return name.strip(), value.strip().removesuffix(",")  # As in --set a=1, b=2.
