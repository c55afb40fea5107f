"""`halfbyte fit`."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from halfbyte.simulator import Config, InputError, Profile, make_link
from halfbyte.simulator.config.files import files_read, profile_from_bytes
from halfbyte.simulator.frameworks import observe, read_log_file
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.logfit.outcome import fit_outcome, is_same_run, stated_outcome
from halfbyte.simulator.logs.detection import files_of
from halfbyte.simulator.logs.logged_run import Run
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.outcomes import KnownRun
from halfbyte.simulator.writing import Output, is_sealed, seal

from .fit_report import print_fit, print_outcome
from .inputs import gather_inputs
from .options import Described, Json, ProfileFile, Settings, print_json, refusals
from .progress import progress_bar
from .report import stderr

QUIET_BYTES = 2**25  # Read in about a second.
SEAL = ',\n  "checksum": "{:08x}"\n}}\n'  # A fit's last key, by which an edit is known.


def fit(
    logs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LOG...]",
            help="One run's logs, metric exports or event folders.",
        ),
    ] = None,
    source: Described = None,
    settings: Settings = None,
    profile_file: ProfileFile = None,
    run_name: Annotated[
        str | None, typer.Option("--run", metavar="NAME", help="Which run, in an export that holds several.")
    ] = None,
    held: Annotated[
        int | None,
        typer.Option(metavar="STEPS", help="The run stayed healthy for so many steps. Needs no log."),
    ] = None,
    collapsed: Annotated[
        int | None, typer.Option(metavar="STEP", help="The run collapsed at this step. Needs no log.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Save the fitted profile. The link carries it too.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit the model to the log of a real run, or to its outcome alone."""
    with refusals(as_json):
        paths = [str(file) for log in logs or [] for file in files_of(Path(log))]
        stated = stated_outcome(held, collapsed)
        if not (paths or stated):
            raise InputError("There is nothing to fit to. Give a log, --held STEPS or --collapsed STEP.")
        with files_read() as inputs:
            # What an earlier log filled in, this one fills in anew.
            config, profile = gather_inputs(source, settings, profile_file, keep_adopted=not paths)
        if profile_file:
            inputs.remove(profile_file)  # The fit extends it.
        loss = partial(_loss, profile or shipped_profile(), None if paths else config)
        output = out and Output("--out", out, loss, [*paths, *inputs])
        if stated and not paths:
            profile, report = fit_outcome(config, profile, stated)
        else:
            run = _read(paths, run_name)
            with stderr.status("Fitting. The first run compiles the engine, which takes about 20 seconds."):
                config, profile, report, _ = fit_run(
                    run, config, profile, same_run=source is None, stated=stated
                )
        report |= {"link": make_link(config, profile), "out": out and str(out)}
        if output:
            text = json.dumps(profile.model_dump(exclude_none=True), indent=2)
            output.write(seal(text.removesuffix("\n}"), SEAL))
    if as_json:
        print_json(report)
    else:
        (print_fit if paths else print_outcome)(report)


def _loss(base: Profile, unlogged: Config | None, content: bytes) -> str | None:
    """What would be lost if a fit on top of `base` replaced this content. `unlogged` is a run that has no log."""
    try:
        earlier = profile_from_bytes(content, "The file")
    except InputError:
        return "is not an earlier fit"
    if b'"checksum"' in content and not is_sealed(content, SEAL) and earlier != base:
        return "was edited after the fit"

    def is_told_anew(run: KnownRun) -> bool:
        """A fit to a log takes the place of an earlier one, with what that log showed."""
        return is_same_run(unlogged, run) if unlogged else run.knobs == getattr(earlier.run, "knobs", None)

    if not base.keeps_calibration_of(earlier):
        lost = "a calibration"
    elif unlogged and earlier.fit not in (None, base.fit):
        lost = "a fit to a log"
    elif any(run not in base.known_runs and not is_told_anew(run) for run in earlier.known_runs):
        lost = "a run's outcome"
    else:
        return None
    return f"holds {lost} that this fit would not keep (to add the fit to it, give it as --profile too)"


def _read(paths: list[str], run_name: str | None) -> Run:
    total_bytes = sum(Path(path).stat().st_size for path in paths if os.path.isfile(path))  # noqa: PTH113
    done_bytes = 0

    def advance(count: int) -> None:
        """A bar on a terminal, and elsewhere a line for each tenth."""
        nonlocal done_bytes
        before, done_bytes = done_bytes, done_bytes + count
        update(completed=done_bytes)
        is_long = total_bytes > QUIET_BYTES and not stderr.is_terminal
        if is_long and 10 * done_bytes // total_bytes > 10 * before // total_bytes:
            stderr.print(f"Read {done_bytes / total_bytes:.0%} of {total_bytes / 1e6:,.0f} MB.")

    with progress_bar("Reading", total_bytes or None) as update:
        return observe([read_log_file(path, run_name, advance) for path in dict.fromkeys(paths)])
