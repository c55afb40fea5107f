"""What the commands share: their options, their JSON output, and how they refuse."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from halfbyte.simulator import InputError
from halfbyte.simulator.frameworks.foreign_keys import explained

from .report import stderr

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object on standard output, and nothing else.")
]
ProfileFile = Annotated[
    Path | None,
    typer.Option(
        "--profile",
        help="A profile from `halfbyte calibrate` or `halfbyte fit`. With no file or link, a fit's run is the start.",
    ),
]
ProgressLines = Annotated[
    bool, typer.Option("--progress", help="Report progress as lines of JSON on standard error.")
]
Research = Annotated[
    bool, typer.Option("--research", help="Also try formats and corrections that no framework runs.")
]
Source = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE or LINK]", help="A launch file, a file of knobs, or a quoted link from any host."
    ),
]
Described = Annotated[
    str | None, typer.Option("--config", metavar="FILE or LINK", help="The knobs that describe the run.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KNOB=VALUE", help="Set a knob. Repeat it for more.")
]


@contextmanager
def refusals(as_json: bool) -> Iterator[None]:
    try:
        yield
    except InputError as refusal:
        error = explained(refusal)
        stderr.print(f"Error: {error}", style="red")
        if as_json:
            print_json(error.as_json())
        raise typer.Exit(2) from None


@contextmanager
def needing_torch(work: str, target: str = "calibrate") -> Iterator[None]:
    """Around an import of the kernels, which the base install can't run."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{work} needs {error.name}, which is not installed. In a checkout, run `make {target}`, "
            "or `pip install '.[calibrate]'`."
        ) from None


def print_json(data: Any) -> None:
    print(json.dumps(data, allow_nan=False))
