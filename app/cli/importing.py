"""`halfbyte import`."""

import shlex
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from halfbyte.simulator.errors import spell
from halfbyte.simulator.frameworks import TABLES, Imported

from .inputs import import_source
from .options import Json, Settings, print_json, refusals
from .report import print_warnings, printable, stdout

MAX_LISTED_IGNORED = 40

LaunchFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A shell or Slurm script, YAML, a log, a quoted command, or - for standard input.",
    ),
]


def import_(source: LaunchFile, settings: Settings = None, as_json: Json = False) -> None:
    """Read a launch file of verl, NeMo RL, Miles or slime, without running it."""
    changes = settings or []
    with refusals(as_json):
        imported = import_source(source, changes)
    if as_json:
        print_json(imported)
        return
    _print_import(imported, source)
    if source != "-" and " " not in source:
        words = shlex.join(["halfbyte", "simulate", source, *(f"--set={change}" for change in changes)])
        stdout.print("\nFor a forecast:", words, *(f"--set {knob}=..." for knob in imported["missing"]))
    stdout.print(imported["link"])


def _print_import(imported: Imported, source: str) -> None:
    def where(item: dict[str, Any]) -> str:
        return f"line {item['line']}" + (f" of {item['file']}" if item["file"] != source else "")

    stdout.print(f"A run of {TABLES[imported['framework']].label}.", style="bold")
    count = len(imported["missing"])
    _section("Give these next", ((each["knob"], each["reason"]) for each in imported["assumed"][:count]))
    if imported["warnings"]:
        stdout.print()
    print_warnings(map(printable, imported["warnings"]))
    _section(
        "Unknown, and may hold more settings", ((where(each), each["text"]) for each in imported["unknown"])
    )
    _section("Read", ((_setting(each), where(each), each["key"]) for each in imported["read"]))
    _section("Assumed", ((_setting(each), each["reason"]) for each in imported["assumed"][count:]))
    ignored = imported["ignored"]
    _section("Ignored", ((where(each), each["key"]) for each in ignored[:MAX_LISTED_IGNORED]))
    if len(ignored) > MAX_LISTED_IGNORED:
        stdout.print(f"  and {len(ignored) - MAX_LISTED_IGNORED:,} more, which --json lists.")


def _setting(item: dict[str, Any]) -> str:
    return str(item["knob"]) if isinstance(item["value"], dict) else f"{item['knob']}={spell(item['value'])}"


def _section(title: str, rows: Iterable[tuple[str, ...]]) -> None:
    """Not a rich table, which would fold the long keys."""
    if listed := [[*map(printable, row)] for row in rows]:
        widths = [max(map(len, column)) for column in zip(*listed, strict=True)]
        stdout.print(f"\n{title}", style="bold")
        for row in listed:
            stdout.print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
