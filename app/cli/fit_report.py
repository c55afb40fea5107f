"""What `halfbyte fit` prints for people."""

import re
from itertools import groupby
from typing import Any

from rich.table import Column, Table

from halfbyte.simulator.errors import spell
from halfbyte.simulator.result.words import FIELDS, field_of

from .report import print_warnings, printable, stdout

FIELD_NAMES = re.compile(rf"\b({'|'.join(FIELDS)})\b")
FACTORS = {
    "sampling": "Sampling",
    "training": "Training",
    "push": "Weight sync",
    "overhead_s": "Seconds added to a step",
    "mismatch": "Mismatch",
}


def print_fit(report: dict[str, Any]) -> None:
    print_alarm(report)
    for file in report["files"]:
        _print_file(file)
    for name, reason in report["ignored"].items():
        stdout.print(f"Not used: {name} {reason}.")
    for note in report["notes"]:
        stdout.print(note)
    print_adopted(report)

    steps = report["observed"]["steps"]
    stdout.print(f"\nThe log's {steps:,} step{'s' * (steps != 1)}, against the model:", style="bold")
    stdout.print(_figures(report))
    stdout.print("\nFactors, where above 1 is slower or worse:", style="bold")
    stdout.print(_factors(report["factors"]))
    stdout.print()
    print_warnings(finding["text"] for finding in report["findings"] if finding["topic"] != "rise")
    _print_ending(report)


def print_outcome(report: dict[str, Any]) -> None:
    before, after = (report[name]["collapse_risk"] for name in ("unfitted", "predicted"))
    stdout.print(
        f"The risk for another run of this setting goes from {before:.0%} to {after:.0%}.", style="bold"
    )
    _print_ending(report)


def _print_ending(report: dict[str, Any]) -> None:
    if outcome := report["outcome"]:
        fate = "collapsed at step {:,}" if outcome["collapsed"] else "held for {:,} steps"
        stdout.print(f"Every risk under this profile goes by a run that {fate.format(outcome['steps'])}.")
    stdout.print(
        f"Wrote {printable(report['out'])}." if report["out"] else "Add --out FILE to save the profile."
    )
    stdout.print("This link carries it. Open it, or pass it to any halfbyte command in quotes:")
    stdout.print(report["link"])


def print_alarm(report: dict[str, Any]) -> None:
    for finding in report["findings"]:
        if finding["topic"] == "rise":
            stdout.print(finding["text"], style="bold red")


def print_adopted(report: dict[str, Any]) -> None:
    for why, entries in groupby(report["adopted"], key=lambda entry: entry["why"]):
        knobs = " ".join(f"{entry['knob']}={spell(entry['value'])}" for entry in entries)
        stdout.print(printable(f"Not set, and taken as {knobs}: {why}."))


def _print_file(file: dict[str, Any]) -> None:
    kind = " of ".join(filter(None, [file["kind"] or "not used", file["run"]]))
    stdout.print(
        printable(
            f"{file['name']}: {kind}, with metrics on {file['lines_used']:,} of {file['lines']:,} lines."
        ),
        style="bold",
    )
    for entry in file["skipped"]:
        lines, more = ", ".join(map(str, entry["lines"])), entry["count"] - len(entry["lines"])
        listed = f"line{'s' * (entry['count'] > 1)} {lines}" + f" and {more:,} more" * (more > 0)
        stdout.print(f"  Skipped {listed}: {entry['reason']}.")
    if file["repeated_steps"]:
        stdout.print(
            f"  Steps logged again, as after a restart: {file['repeated_steps']:,}. The last counts."
        )
    for note in file["notes"]:
        stdout.print(f"  {printable(note)}")


def _figures(report: dict[str, Any]) -> Table:
    columns = ("observed", "steady", "predicted", "unfitted")
    headings = (
        Column(name, justify="right", no_wrap=True) for name in ("median", "steady", "fitted", "unfitted")
    )
    table = Table(Column(), *headings, Column("from", overflow="fold"), box=None)
    for field, source in report["found"].items():
        label, spell_value = field_of(field)
        label = "Scoring" if field == "reward_s" else label  # Reward itself has a row too.
        values = (report[name].get(field) for name in columns)
        table.add_row(label, *("" if value is None else spell_value(value) for value in values), source)
    return table


def _factors(factors: dict[str, dict[str, Any]]) -> Table:
    table = Table(Column(), Column(justify="right"), Column(), Column(), box=None, show_header=False)
    for name, factor in factors.items():
        margin = "" if factor["margin"] is None else f"± {factor['margin']:.2g}"
        status = "" if factor["status"] == "fitted" else f"{factor['status']}: "
        basis = FIELD_NAMES.sub(
            lambda name: FIELDS[name[0]].label.lower().replace("kl", "KL"), factor["basis"]
        )
        table.add_row(FACTORS[name], f"{factor['value']:.3g}", margin, status + basis)
    return table
