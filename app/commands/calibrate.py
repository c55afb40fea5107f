"""`halfbyte calibrate`: run the measurement with a progress bar, and compare it with the shipped profile."""

import itertools
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from halfbyte.simulator import Config, InputError, Profile, make_link
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.scenarios import NVFP4_RECIPE

from ..report import print_changes, stderr
from .options import Json, print_json, refusals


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
    with refusals(as_json):
        outcome = run_calibration(model, formats, tokens, out)
    if as_json:
        print_json(outcome)
    else:
        print_changes(outcome)


def run_calibration(
    model: str | None, formats: str | None, tokens: int | None, out: Path | None
) -> dict[str, Any]:
    out = _writable(out or _free_name())
    shipped = shipped_profile()
    try:
        from halfbyte.kernels import calibration
    except ModuleNotFoundError as error:
        raise InputError(
            f"Calibration needs {error.name}, which is not installed. In a checkout, run `make calibrate`, "
            "or `pip install '.[calibrate]'`."
        ) from None

    names = None if formats is None else [name.strip() for name in formats.split(",") if name.strip()]
    given: dict[str, Any] = {"model": model, "formats": names, "tokens": tokens}
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Loading", total=None)

        def show(done: int, total: int, label: str) -> None:
            bar.update(task, completed=done, total=total, description=label)
            if not stderr.is_terminal:  # A log gets lines instead.
                stderr.print(f"[{done}/{total}] {label}")

        try:
            options = {name: value for name, value in given.items() if value is not None}
            measured = calibration.calibrate(**options, progress=show)
        except calibration.CalibrationError as error:
            raise InputError(str(error)) from None
    calibration.write_profile(measured, out)

    profile = Profile.model_validate(measured)
    return {
        "out": str(out),
        "profile": measured,
        "shipped_model": shipped.source.model,
        "changes": [
            {"term": term, "shipped": shipped.terms[term], "measured": value}
            for term, value in profile.terms.items()
            if term in shipped.terms
        ],
        "link": make_link(Config(**NVFP4_RECIPE), profile),
    }


def _free_name() -> Path:
    names = itertools.chain(["profile.json"], (f"profile-{number}.json" for number in itertools.count(2)))
    return next(path for path in map(Path, names) if not path.exists())


def _writable(out: Path) -> Path:
    """Checked first, so that minutes of measuring are not lost at the end."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as {out / 'profile.json'}.")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(
            f"Can't write {out}: its folder is missing or read-only. Create it, or choose another --out."
        )
    return out
