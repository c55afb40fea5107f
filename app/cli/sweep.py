"""`halfbyte sweep`."""

import csv
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column, Table

from halfbyte.simulator import InputError
from halfbyte.simulator.config.files import files_read
from halfbyte.simulator.errors import quote, spell
from halfbyte.simulator.plan.sweep import Row, Sweep, csv_loss, write_csv
from halfbyte.simulator.result.words import FIELDS, Field, spell_duration, spell_risk
from halfbyte.simulator.writing import Output

from .inputs import gather_inputs, read_settings
from .options import Json, ProfileFile, Settings, Source, print_json, refusals
from .progress import progress_bar
from .report import print_standing_alarm, printable, stderr, stdout

Over = Annotated[
    list[str] | None,
    typer.Option(
        "--over", metavar="KNOB=A,B", help="A knob's values; `precision` sets both formats. Takes several."
    ),
]
Out = Annotated[Path | None, typer.Option("--out", help="Write a CSV with every figure and its range.")]
SHOWN = {
    "step_time_s": Field("step", spell_duration),
    "tokens_per_s": Field("tokens/s"),
    "duration_s": Field("whole run", spell_duration),
    "collapse_risk": Field("risk", spell_risk),
    "final_reward": FIELDS["final_reward"]._replace(label="reward"),
}
EXAMPLE = "Write it as in --over off_policy=0,1,2."


def sweep(
    source: Source = None,
    settings: Settings = None,
    over: Over = None,
    out: Out = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Simulate every combination of some knobs' values."""
    with refusals(as_json):
        if not over:
            raise InputError(f"A sweep needs a knob and its values. {EXAMPLE}")
        with files_read() as inputs:
            config, profile = gather_inputs(source, settings, profile_file)
            points = Sweep(config, [_read_list(text) for text in over], profile)
        print_standing_alarm(config, profile)
        output = out and Output("--out", out, csv_loss, inputs)
        rows = []
        with progress_bar("Sweeping", len(points)) as update:
            for row in points:
                rows.append(row)
                update(advance=1)
        if output:
            output.write(write_csv(rows))
            stderr.print(f"Wrote {len(rows):,} rows to {out}.")
    if as_json:
        print_json({"rows": rows})
    elif not output:
        _print_rows(rows, list(points.axes))


def _read_list(text: str) -> tuple[str, list[object]]:
    """As a line of CSV, so that quotes keep a value with commas whole."""
    name, _, listed = (part.strip() for part in text.partition("="))
    cells = next(csv.reader([" ".join(listed.splitlines())], skipinitialspace=True), [])
    if not (values := [cell.strip() for cell in cells if cell.strip()]):
        raise InputError(f"{quote(text)} lists no values. {EXAMPLE}")
    return name, [_with_files_read(name, value) for value in values]


def _with_files_read(name: str, value: str) -> object:
    """A model may be a path or a Hub name, and lengths a file. One that can't be read is refused in its row."""
    try:
        knobs = read_settings([f"{name}={value}"])
    except InputError:
        return value
    read = knobs.get(f"custom_{name}", knobs.get(name, value))
    return read.model_dump(exclude_unset=True) if hasattr(read, "model_dump") else read


def _print_rows(rows: list[Row], knobs: list[str]) -> None:
    figures = (Column(field.label, justify="right", no_wrap=True) for field in SHOWN.values())
    table = Table(*(Column(printable(name), overflow="fold") for name in knobs), *figures, box=None)
    reasons: dict[str, int] = {}
    for row in rows:
        values = [printable(spell(row[name]))[:40] for name in knobs]
        if row["refusal"]:
            table.add_row(*values, f"refused ({reasons.setdefault(row['refusal'], len(reasons) + 1)})")
        else:
            table.add_row(*values, *(field.spell(row[name]) for name, field in SHOWN.items()))
    stdout.print(table)
    for reason, number in reasons.items():
        stdout.print(f"({number}) {printable(reason)}")
