"""`halfbyte export`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from halfbyte.simulator import frameworks
from halfbyte.simulator.config.files import files_read
from halfbyte.simulator.errors import spell
from halfbyte.simulator.writing import Output, is_sealed, seal

from .inputs import gather_inputs
from .options import Json, ProfileFile, Settings, Source, print_json, refusals
from .report import print_warnings, stderr

# A script's last line, by which one that nobody has edited is known.
SEAL = "# Written by halfbyte export, checksum {:08x}.\n"

Framework = Annotated[str, typer.Argument(metavar="|".join(frameworks.TABLES), help="The RL framework.")]
ModelPath = Annotated[
    str | None,
    typer.Option(
        "--model-path", help="Your checkpoint. By default, the model's name on the Hugging Face Hub."
    ),
]
Out = Annotated[
    Path | None, typer.Option("--out", help="Write a script, and beside it any file that it needs.")
]


def export(
    context: typer.Context,
    framework: Framework,
    source: Source = None,
    settings: Settings = None,
    model_path: ModelPath = None,
    out: Out = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Print a command for verl, NeMo RL or Miles, and the result that it would have."""
    with refusals(as_json):
        with files_read() as inputs:
            config, profile = gather_inputs(source, [*(settings or []), *context.args], profile_file)
        script = out and Output("--out", out, _loss, inputs)
        exported = frameworks.export(config, framework, model_path, profile)
        written = _write(script, exported) if script else []
    if as_json:
        print_json(exported)
        return
    stderr.print(exported["verdict"], style="bold")
    for each in exported["differences"]:
        stderr.print(
            f"  {each['knob']} is {spell(each['exported'])}, not {spell(each['asked'])}. {each['reason']}"
        )
    print_warnings((each for each in exported["warnings"] if each not in exported["verdict"]), stderr)
    changed = {each["knob"] for each in exported["differences"]}
    stderr.print(
        f"Not expressed: {', '.join(knob for knob in exported['unsupported'] if knob not in changed)}."
    )
    if written:
        stderr.print(f"Wrote {', '.join(map(str, written))}.")
    else:
        print(exported["command"])  # Alone on standard output, which can then be saved as a script.


def _write(script: Output, exported: frameworks.Export) -> list[Path]:
    text = f'#!/bin/sh\n{exported["command"]} \\\n  "$@"\n'
    outputs = [(script, seal(text, SEAL))]
    if is_file := script.path.is_file() or not script.path.exists():  # And not a pipe or a device.
        for name, content in exported["files"].items():
            outputs.append(
                (Output("--out", script.path.with_name(name), partial(_differs, content)), content)
            )
    for output, content in outputs:
        output.write(content)
    if is_file:
        mode = script.path.stat().st_mode
        script.path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    return [output.path for output, _ in outputs]


def _loss(content: bytes) -> str | None:
    return None if is_sealed(content, SEAL) else "is not an export as halfbyte wrote it"


def _differs(text: str, content: bytes) -> str | None:
    return None if content == text.encode() else "has other content"
