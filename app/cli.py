"""The `halfbyte` command."""

import importlib
import pkgutil

import typer

from . import commands

app = typer.Typer(
    help="Throughput against stability in low-precision, asynchronous RL.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for _, name, _ in pkgutil.iter_modules(commands.__path__):
    if command := getattr(importlib.import_module(f"{commands.__name__}.{name}"), name, None):
        # Extra arguments let one `--set` take several pairs.
        takes_more = "context" in command.__annotations__
        app.command(context_settings={"allow_extra_args": takes_more})(command)


def main() -> None:
    app(prog_name="halfbyte")
