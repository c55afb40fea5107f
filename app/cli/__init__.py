"""The `halfbyte` command."""

import typer

from . import (
    calibrate,
    export,
    fit,
    importing,
    lab,
    layers,
    plan,
    reporting,
    search,
    selfcheck,
    serve,
    simulate,
    sweep,
    validate,
    watch,
    why,
)
from .command import Command

app = typer.Typer(
    help="Throughput against stability in low-precision, asynchronous RL.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help shows each switch as if it took a `<bool>`.
)

COMMANDS = (
    serve.serve,
    simulate.simulate,
    importing.import_,
    why.why,
    search.search,
    plan.plan,
    sweep.sweep,
    reporting.report,
    export.export,
    fit.fit,
    watch.watch,
    validate.validate,
    calibrate.calibrate,
    layers.layers,
    selfcheck.selfcheck,
    lab.lab,
)

for command in COMMANDS:
    app.command(command.__name__.rstrip("_"), cls=Command, short_help=command.__doc__)(command)


def main() -> None:
    app(prog_name="halfbyte")
