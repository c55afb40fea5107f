"""Whatever a release's manual showed is still there. Each `saved/names_*.txt` lists one release's, a name a line."""

import pkgutil
from inspect import signature
from pathlib import Path

import pytest
from typer.main import get_command

from halfbyte.app.cli import app
from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, simulate
from halfbyte.simulator.config.schema import describe_schema

RELEASED = [
    line.split(" ", 1)
    for release in sorted(Path(__file__).with_name("saved").glob("names_*.txt"))
    for line in release.read_text(encoding="utf-8").splitlines()
]


def released(kind):
    return {name for its_kind, name in RELEASED if its_kind == kind}


def python_names():
    """`f(x: 1)` is the parameter at that position, and `f(x: keyword)` one that has no position."""
    for dotted in {name.partition("(")[0] for name in released("python")}:
        value = pkgutil.resolve_name(f"halfbyte.{dotted}")
        assert callable(value), dotted
        yield dotted
        if not isinstance(value, type):
            for position, each in enumerate(signature(value).parameters.values()):
                yield f"{dotted}({each.name}: {'keyword' if each.kind is each.KEYWORD_ONLY else position})"


def commands():
    for name, command in get_command(app).commands.items():
        yield name
        yield from (f"{name} {flag}" for option in command.params for flag in option.opts)


def routes():
    paths = create_app().openapi()["paths"]
    return (f"{method.upper()} {path}" for path in paths for method in paths[path])


def knobs():
    for knob in describe_schema()["knobs"]:
        yield knob["name"]
        yield from (f"{knob['name']}={choice}" for choice in knob.get("choices") or ())


def result_fields():
    for name, part in simulate(Config()).items():
        yield name
        if isinstance(part, dict):
            yield from (f"{name}.{field}" for field in part)


TODAYS = {
    "python": python_names,
    "command": commands,
    "route": routes,
    "knob": knobs,
    "result": result_fields,
}


@pytest.mark.parametrize("kind", sorted({kind for kind, _ in RELEASED}))
def test_no_released_name_is_gone(kind):
    assert released(kind) - set(TODAYS[kind]()) == set()
