"""`halfbyte calibrate`: run the measurement with a progress bar, and say what it means for the measured model."""

import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from halfbyte.simulator import InputError, Profile, make_link, simulate
from halfbyte.simulator.result.calibrated import changes, measured_setting, recommend_layers

from .layers import print_advice, with_best_layers
from .options import Json, ProgressLines, needing_torch, print_json, refusals
from .progress import print_progress, progress_bar
from .report import figure, number_table, print_warnings, printable, stderr, stdout

Report = Callable[[int, int, str], None]
INTERRUPTED = 130
HEADLINE = re.compile(r"\w+\.(kl|(floor|weights|activations|sampler_only)_kl)")


def calibrate(
    model: Annotated[
        str | None, typer.Option(help="A Hugging Face name or a folder. By default, SmolLM2-135M.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Measure every format and correction.")] = False,
    formats: Annotated[
        str | None, typer.Option(help="Such as nvfp4,hif4. By default MXFP8 and NVFP4, or all with --full.")
    ] = None,
    tokens: Annotated[
        int | None,
        typer.Option(help="Tokens to sample and score in a round. By default 512, or 1024 with --full."),
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(
            help="Add rounds, for up to an hour, until each 95% interval is within this share of its term."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(help="Add rounds until this time is up, or the precision (0.05) is reached."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the prompts and the tokens.")] = 0,
    only: Annotated[
        str, typer.Option(help="Patterns of the terms to measure, such as 'nvfp4.*,position.*'.")
    ] = "",
    prompts: Annotated[
        Path | None, typer.Option(help="Your own prompts: a text file with one a line, or JSONL.")
    ] = None,
    max_memory: Annotated[
        float | None,
        typer.Option(metavar="GB", help="For each GPU, or for the CPU without one. The rest is offloaded."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="By default profile.json, or the next free name. A file is replaced only if nothing in it is lost."
        ),
    ] = None,
    as_json: Json = False,
    progress: ProgressLines = False,
) -> None:
    """Measure quantization error on a real model, and write a profile. An interrupted run resumes."""
    with refusals(as_json), _stopping_cleanly(), _reporting(as_lines=progress) as report:
        with needing_torch("Calibration"):
            from halfbyte.kernels import calibration
        out = out or calibration.free_name()
        try:
            measured = calibration.calibrate(
                calibration.DEFAULT_MODEL if model is None else model,
                formats,
                tokens,
                full=full,
                precision=precision,
                minutes=minutes,
                seed=seed,
                only=only,
                prompts=prompts,
                max_memory_gb=max_memory,
                out=out,
                progress=report,
                warn=lambda text: print_warnings([text], stderr),
            )
        except calibration.CalibrationError as error:
            raise InputError(str(error)) from None
    if as_json:
        print_json(measured)
    else:
        _print_headlines(measured)
        profile = Profile.model_validate(measured)
        stdout.print(f"Wrote {out}.", style="bold")
        _print_changes(profile)
        try:
            _print_setting(profile)
        except InputError as error:
            print_warnings([f"The profile is whole, but its model can't be simulated as it is. {error}"])


def _print_headlines(measured: dict[str, Any]) -> None:
    table = number_table("KL per token", "measured", "95% interval")
    for term, (low, high) in measured["details"]["intervals"].items():
        if HEADLINE.fullmatch(term):
            table.add_row(term, f"{measured['terms'][term]:.3g}", f"{low:.2g} to {high:.2g}")
    stdout.print(f"Measured on: {measured['source']['device']}")
    stdout.print(table, "")


def _print_changes(profile: Profile) -> None:
    found = changes(profile)
    stdout.print(f"Against the shipped profile, ratios that differ by more than their errors: {len(found)}")
    table = number_table("term, over its base", "shipped", "measured", "weighed")
    for row in found:
        table.add_row(row["term"], *(figure(row[column]) for column in ("shipped", "measured", "used")))
    if found:
        stdout.print(table)
    stdout.print()


def _print_setting(profile: Profile) -> None:
    config = measured_setting(profile).with_local_gpu(profile)
    if profile.layers:
        advice = recommend_layers(profile, config)
        print_advice(advice, config)
        config = with_best_layers(config, advice)
    result, shipped = simulate(config, profile), simulate(config)
    stdout.print(
        f"\n{printable(config.model_shape.label)} under {config.sampler_precision.label}:", style="bold"
    )
    stdout.print(
        f"KL is {figure(result['summary']['kl'])} with this profile, and {figure(shipped['summary']['kl'])} with the "
        f"shipped one. {result['verdict']}"
    )
    stdout.print(make_link(config, profile))


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A scheduler's SIGTERM is treated as Ctrl-C is."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        stderr.print("Stopped. Run the same command again to resume.")
        raise typer.Exit(INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _reporting(as_lines: bool) -> Iterator[Report]:
    """JSON for a program, a bar for a terminal, and plain lines for a log."""
    if as_lines:
        yield lambda done, total, label: print_progress({"done": done, "total": total, "label": label})
    elif not stderr.is_terminal:
        yield lambda done, total, label: stderr.print(f"[{done}/{total}] {label}")
    else:
        with progress_bar("Starting", None) as update:

            def show(done: int, total: int, label: str) -> None:
                if label.startswith("Expect"):  # The estimate of memory and time stays on the screen.
                    stderr.print(label)
                update(completed=done, total=total, description=label)

            yield show
