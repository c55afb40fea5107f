"""`halfbyte export`."""

from typing import Annotated

import typer

from halfbyte.simulator import frameworks as exports

from .inputs import gather_inputs
from .options import Json, ProfileFile, Settings, Source, print_json, refusals
from .report import print_warnings, stderr

Framework = Annotated[str, typer.Argument(metavar="|".join(exports.EXPORTERS), help="The RL framework.")]
ModelPath = Annotated[
    str | None,
    typer.Option(
        "--model-path", help="Your checkpoint. By default, the model's name on the Hugging Face Hub."
    ),
]


def export(
    context: typer.Context,
    framework: Framework,
    source: Source = None,
    settings: Settings = None,
    model_path: ModelPath = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Print a configuration as arguments for verl, NeMo RL or Miles."""
    with refusals(as_json):
        config, _ = gather_inputs(source, [*(settings or []), *context.args], profile_file)
        exported = exports.export(config, framework, model_path)
    if as_json:
        print_json(exported)
        return
    print(exported["command"])  # Alone on standard output, which can then be saved as a script.
    for knob, reason in exported["reasons"].items():
        stderr.print(f"Not expressed: {knob}. {reason}")
    print_warnings(exported["warnings"], stderr)
