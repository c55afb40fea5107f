"""Writes reference.md from the code and the prose in reference.template: `make docs`."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from string import Template
from typing import Any

from typer.main import get_command

from halfbyte.app.cli import app
from halfbyte.app.server.routes import create_app
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.errors import spell

DOCS = Path(__file__).parent


def knob_line(knob: dict[str, Any]) -> str:
    facts = []
    if knob.get("required"):
        facts.append("required")
    elif knob["follows"] or knob["default"] not in (None, ""):
        facts.append(knob["follows"] or f"`{spell(knob['default'])}`")
    if "choices" in knob:
        choices = [choice for key in knob if key.endswith("choices") for choice in knob[key]]
        facts.append(", ".join(f"`{choice}`" for choice in choices))
    elif "minimum" in knob:
        facts.append(f"{spell(knob['minimum'])} to {spell(knob['maximum'])} {knob['unit']}".strip())
    brackets = f" ({'; '.join(facts)})" if facts else ""
    return f"- `{knob['name']}`{brackets}: {knob['help']}"


def knob_lines() -> Iterator[str]:
    for group, knobs in groupby(describe_schema()["knobs"], key=lambda knob: knob["group"]):
        yield f"\n### {group}\n"
        for knob in knobs:
            yield knob_line(knob)
            yield from (f"  {knob_line(field)}" for field in knob.get("fields", ()))


def command_lines() -> Iterator[str]:
    """An option that several commands share is explained under the first."""
    explained = set()
    for name, command in get_command(app).commands.items():
        usage = [f"halfbyte {name}"]
        options = []
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                usage.append(parameter.metavar or parameter.name.upper())
            elif (option := f"  - `{parameter.opts[0]}`: {parameter.help}") in explained:
                usage.append(f"[{parameter.opts[0]}]")
            else:
                explained.add(option)
                options.append(option)
        yield f"- `{' '.join(usage)}`: {' '.join(command.help.split())}"
        yield from options


def route_lines() -> Iterator[str]:
    for path, methods in sorted(create_app().openapi()["paths"].items()):
        for method, route in methods.items():
            yield f"- `{method.upper()} {path}`: {' '.join(route['description'].split())}"


def limit(name: str) -> str:
    """The value of the package's constant of that name, which must have only one."""
    packages = ("halfbyte.app", "halfbyte.simulator")  # The kernels, if loaded, use some of the same names.
    modules = [module for path, module in sys.modules.items() if path.startswith(packages)]
    values = {vars(module)[name] for module in modules if name in vars(module)}
    if len(values) != 1:
        raise LookupError(f"reference.template names {name}, which has {len(values)} values in the code.")
    (value,) = values
    if name.endswith("_BYTES"):
        return f"{value / 2**20:,g} MiB" if value >= 2**20 else f"{value / 2**10:g} KiB"
    return f"{value:,}"


def render() -> dict[str, str]:
    template = Template((DOCS / "reference.template").read_text(encoding="utf-8"))
    lists = {"knobs": knob_lines(), "commands": command_lines(), "routes": route_lines()}
    parts = {name: "\n".join(lines).strip() for name, lines in lists.items()}
    limits = {name: limit(name) for name in template.get_identifiers() if name.isupper()}
    return {"reference.md": template.substitute(parts | limits)}


if __name__ == "__main__":
    for name, text in render().items():
        (DOCS / name).write_text(text, encoding="utf-8")
