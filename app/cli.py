"""The `halfbyte` command."""

import typer

from .commands.calibrate import calibrate
from .commands.export import export
from .commands.fit import fit
from .commands.lab import lab
from .commands.search import search
from .commands.selfcheck import selfcheck
from .commands.serve import serve
from .commands.simulate import simulate
from .commands.validate import validate
from .commands.why import why

app = typer.Typer(
    help="Throughput against stability in low-precision, asynchronous RL.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for command in (serve, simulate, why, search, export, fit, validate, calibrate, selfcheck, lab):
    # A command with a context takes extra arguments, which lets one `--set` have several pairs.
    app.command(context_settings={"allow_extra_args": "context" in command.__annotations__})(command)


def main() -> None:
    app(prog_name="halfbyte")
