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
# Any other route serves the page, and the reference only names it.
SCRIPTED_ROUTES = {
    *("schema", "simulate", "compare", "why", "search", "map", "plan", "report"),
    *("import", "export", "logs", "fit", "health"),
}


def default_of(knob: dict[str, Any]) -> str:
    if knob.get("required"):
        return "required"
    return str(knob["follows"] or ("" if knob["default"] in (None, "") else f"`{spell(knob['default'])}`"))


def values_of(knob: dict[str, Any]) -> str:
    if "minimum" in knob:
        return f"{spell(knob['minimum'])}\N{EN DASH}{spell(knob['maximum'])} {knob['unit']}".strip()
    return ", ".join(f"`{choice}`" for key in knob if key.endswith("choices") for choice in knob[key])


def knob_line(knob: dict[str, Any], *facts: str) -> str:
    brackets = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    return f"- `{knob['name']}`{brackets}: {knob['help']}"


def knob_lines() -> Iterator[str]:
    for group, knobs in groupby(describe_schema()["knobs"], key=lambda knob: knob["group"]):
        yield f"\n### {group}\n"
        yield from (knob_line(knob, default_of(knob), values_of(knob)) for knob in knobs)


def field_lines() -> Iterator[str]:
    for table in (knob for knob in describe_schema()["knobs"] if "fields" in knob):
        yield f"\n### `{table['name']}`\n"
        for field in table["fields"]:
            is_plain = field["label"].lower() == field["name"].replace("_", " ")
            labelled = field if is_plain else field | {"help": f"{field['label']}. {field['help']}"}
            yield knob_line(labelled, "" if field["default"] == 0 else default_of(field))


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
    others = []
    for path, methods in sorted(create_app().openapi()["paths"].items()):
        for method, route in methods.items():
            if path.split("/")[2] in SCRIPTED_ROUTES:
                yield f"- `{method.upper()} {path}`: {' '.join(route['description'].split())}"
            else:
                others.append(f"`{method.upper()} {path}`")
    yield f"\nThe page also uses {', '.join(others)}."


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
    lists = {
        "knobs": knob_lines(),
        "fields": field_lines(),
        "commands": command_lines(),
        "routes": route_lines(),
    }
    parts = {name: "\n".join(lines).strip() for name, lines in lists.items()}
    limits = {name: limit(name) for name in template.get_identifiers() if name.isupper()}
    return {"reference.md": template.substitute(parts | limits)}


if __name__ == "__main__":
    for name, text in render().items():
        (DOCS / name).write_text(text, encoding="utf-8")
