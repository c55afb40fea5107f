"""The `halfbyte` command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from halfbyte import simulator
from halfbyte.simulator import InputError

from .inputs import gather_inputs
from .report import print_changes, print_result, stderr

app = typer.Typer(
    help="Throughput against stability in low-precision, asynchronous RL.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object on standard output, and nothing else.")
]
ProfileFile = Annotated[Path | None, typer.Option("--profile", help="A profile from `halfbyte calibrate`.")]
Source = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE or LINK]", help="A JSON, YAML or TOML file, or a quoted link from any host."
    ),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KNOB=VALUE", help="Set a knob. Repeat it for more.")
]


@app.command()
def serve(
    source: Source = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default, the first free from 8000.")
    ] = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Serve the page."""
    from .serving import listen, run_server  # Only this command pays for importing the web stack.

    with refusals(as_json):
        config, profile = gather_inputs(source, [], profile_file)
        listener, origin = listen(host, port)
    # Connections that arrive meanwhile wait on the open socket.
    stderr.print("Warming up. The first start compiles the engine, which takes about 20 seconds.")
    simulator.simulate(simulator.Config())
    url = simulator.make_link(config, profile, origin) if config.explicit or profile else f"{origin}/"
    print(json.dumps({"url": url}) if as_json else f"halfbyte is at {url}", flush=True)
    run_server(listener, config, profile)


@app.command(context_settings={"allow_extra_args": True})
def simulate(
    context: typer.Context,
    source: Source = None,
    settings: Settings = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Simulate one configuration."""
    with refusals(as_json):
        config, profile = gather_inputs(source, [*(settings or []), *context.args], profile_file)
        with stderr.status("Simulating. The first run compiles the engine, which takes about 20 seconds."):
            result = simulator.simulate(config, profile)
    if as_json:
        print_json(result)
    else:
        print_result(result, simulator.make_link(config, profile))


@app.command()
def calibrate(
    model: Annotated[
        str | None, typer.Option(help="A Hugging Face name or a folder. By default, a 1B MoE.")
    ] = None,
    formats: Annotated[str | None, typer.Option(help="Such as nvfp4,mxfp8. By default, all.")] = None,
    tokens: Annotated[int | None, typer.Option(help="Tokens to sample and score.")] = None,
    out: Annotated[Path | None, typer.Option(help="By default profile.json, or the next free name.")] = None,
    as_json: Json = False,
) -> None:
    """Measure quantization error on a real model, and write a profile."""
    from .calibrating import run_calibration

    with refusals(as_json):
        outcome = run_calibration(model, formats, tokens, out)
    if as_json:
        print_json(outcome)
    else:
        print_changes(outcome)


@contextmanager
def refusals(as_json: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        stderr.print(f"Error: {error}", style="red")
        if as_json:
            print_json(error.as_json())
        raise typer.Exit(2) from None


def print_json(data: Any) -> None:
    print(json.dumps(data, allow_nan=False))


def main() -> None:
    app(prog_name="halfbyte")
