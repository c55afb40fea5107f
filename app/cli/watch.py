"""`halfbyte watch`."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from halfbyte.simulator import InputError, make_link
from halfbyte.simulator.frameworks import follow_path, follow_stream, observe
from halfbyte.simulator.logfit import watch_run
from halfbyte.simulator.logs.following import Snapshot
from halfbyte.simulator.result.words import field_of, spell_duration

from .fit_report import print_adopted, print_alarm
from .inputs import gather_inputs
from .options import Described, ProfileFile, Settings, print_json, refusals
from .report import print_warnings, printable, stderr, stdout

ALARM_EXIT = 3
CLOCK = "%a %d %b %H:%M"
IDLE_PER_BUSY = 10  # So that a watch takes at most a tenth of a core, however long the log.


def watch(
    log: Annotated[
        str,
        typer.Argument(metavar="LOG", help="A job's log or folder of event files, or - for standard input."),
    ] = "-",
    source: Described = None,
    settings: Settings = None,
    profile_file: ProfileFile = None,
    once: Annotated[bool, typer.Option("--once", help="Report once, and exit: with 3 on an alarm.")] = False,
    interval_s: Annotated[
        float, typer.Option("--interval", min=0.01, max=86_400, help="Seconds between looks at the log.")
    ] = 2.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print each report as one line of JSON.")] = False,
) -> None:
    """Follow a running job: its pace, its finish and any sign of a collapse."""
    with refusals(as_json):
        config, profile = gather_inputs(source, settings, profile_file, keep_adopted=False)
        busy_s, shown, problem = 0.0, None, None

        def pause_s() -> float | None:
            return None if once else max(interval_s, IDLE_PER_BUSY * busy_s)

        with suppress(KeyboardInterrupt):
            for snapshot in _follow(log, once, pause_s):
                started = time.process_time()
                try:
                    fit = watch_run(observe(snapshot()), config, profile, same_run=source is None)
                except InputError as error:
                    if not once and str(error) != str(problem):
                        stderr.print(f"Waiting. {printable(str(error))}", style="yellow")
                    problem = error
                else:
                    report, problem = fit.report | {"link": make_link(fit.config, fit.profile)}, None
                    if shown is None or any(
                        report[part] != shown[part] for part in ("observed", "latest", "step")
                    ):
                        _show(report, shown, as_json, is_undescribed="model" not in fit.config.explicit)
                        shown = report
                busy_s = time.process_time() - started
            if problem and shown is None:
                raise problem
    if shown and shown["alarms"]:
        raise typer.Exit(ALARM_EXIT)


def _follow(log: str, once: bool, pause_s: Callable[[], float | None]) -> Iterator[Snapshot]:
    if log == "-":
        if sys.stdin.isatty():
            raise InputError("There is no log to watch. Name one, or pipe the job's output to this command.")
        # Unbuffered, since a thread that holds the buffer's lock would stop Python from exiting.
        return follow_stream("Standard input", getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), pause_s)
    if not os.path.exists(log):  # noqa: PTH110
        if once:
            raise InputError(f"There is no {log}. Check the path.")
        stderr.print(f"Waiting for {printable(log)} to appear.", style="yellow")
    elif Path(log).is_fifo():
        return follow_stream(log, Path(log).open("rb", buffering=0), pause_s)
    return follow_path(Path(log), pause_s)


def _show(
    report: dict[str, Any], shown: dict[str, Any] | None, as_json: bool, *, is_undescribed: bool
) -> None:
    finish, now = report["finish"], datetime.now().astimezone()
    # Past a century, a date says no more, and can overflow.
    at, *between = (
        now + timedelta(seconds=min(each_s, 3e9)) for each_s in (finish["remaining_s"], *finish["range_s"])
    )
    if as_json:
        times = {
            "at": at.isoformat(timespec="seconds"),
            "range": [each.isoformat(timespec="seconds") for each in between],
        }
        print_json(report | {"finish": finish | times})
        sys.stdout.flush()
        return
    signals = [[alarm["signal"] for alarm in each["alarms"]] if each else [] for each in (report, shown)]
    if signals[0] != signals[1]:
        print_alarm(report)
        stdout.print(report["link"] if signals[0] else "The alarm has cleared.")
    if shown is None:
        print_adopted(report)
        if is_undescribed:
            model, gpu = report["config"]["model"], report["config"]["gpu"]
            stdout.print(f"The forecast is for {model} on {gpu}. Describe your run with --config.")
        print_warnings(
            finding["text"] for finding in report["findings"] if finding["topic"] not in ("rise", "factor")
        )
    stdout.print("ALARM. " * bool(signals[0]) + _pace(report), style="bold red" if signals[0] else "bold")
    if finish["steps_left"]:
        assumed = (
            f" That takes the run to have {finish['steps']:,} steps: set steps." * finish["steps_assumed"]
        )
        stdout.print(
            f"  Finishes {at:{CLOCK}}, between {between[0]:{CLOCK}} and {between[1]:{CLOCK}}.{assumed}"
        )
    if health := [
        f"{field_of(field).label} {field_of(field).spell(value)}"
        for field, value in report["latest"].items()
        if field != "step_time_s"
    ]:
        stdout.print("  " + ". ".join(health) + ".")


def _pace(report: dict[str, Any]) -> str:
    text = f"Step {report['step']:,} of {report['finish']['steps']:,}"
    if step_s := report["latest"].get("step_time_s"):
        forecast_s = report["predicted"]["step_time_s"]
        text += f": {spell_duration(step_s)} a step, against a forecast of {spell_duration(forecast_s)}"
    if bottleneck := report["bottleneck"]:
        text += f". The bottleneck is {bottleneck['part']}, at {bottleneck['share']:.0%} of a step"
    return text + "."
