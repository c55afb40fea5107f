"""`halfbyte export`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from halfbyte.simulator import InputError, frameworks
from halfbyte.simulator.config.files import files_read, read_start
from halfbyte.simulator.errors import spell
from halfbyte.simulator.writing import Output, is_sealed, seal, write_atomically

from .inputs import gather_inputs
from .options import Json, ProfileFile, Settings, Source, print_json, refusals
from .report import print_warnings, stderr

# A script's last line, by which one that nobody has edited is known.
SEAL = "# Written by halfbyte export, checksum {:08x}.\n"

Framework = Annotated[str, typer.Argument(metavar="|".join(frameworks.TABLES), help="The RL framework.")]
ModelPath = Annotated[
    str | None,
    typer.Option(
        "--model-path", help="Your checkpoint, in place of the model's name on the Hugging Face Hub."
    ),
]
Out = Annotated[
    Path | None, typer.Option("--out", help="Write a script, and beside it any file that it needs.")
]


def export(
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
        imports: list[frameworks.Imported] = []
        with files_read() as inputs:
            config, profile = gather_inputs(source, settings, profile_file, on_import=imports.append)
        script = out and Output("--out", out, _loss, inputs)
        checkpoint = imports[0]["checkpoint"] if imports else None
        exported = frameworks.export(config, framework, model_path, profile, checkpoint)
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
    text = seal(f'#!/bin/sh\n{exported["command"]} \\\n  "$@"\n', SEAL)
    if script.is_stream:  # The script writes its files itself, where they are missing.
        script.write(text)
        return [script.path]
    files = {script.path.with_name(name): content for name, content in exported["files"].items()}
    for path, content in files.items():
        if not os.path.lexists(path):
            write_atomically(path, content)
        elif not (path.is_file() and read_start(path) == content.encode()):
            raise InputError(
                f"The script needs {path}, which is there with other content. Move it, or choose another folder."
            )
    script.write(text)
    mode = script.path.stat().st_mode
    script.path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    return [script.path, *files]


def _loss(content: bytes) -> str | None:
    return None if is_sealed(content, SEAL) else "is not an export as halfbyte wrote it"
