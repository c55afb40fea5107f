"""What the commands print for people."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Column, Table

from halfbyte.simulator import Config, Profile, Result
from halfbyte.simulator.errors import Value, spell
from halfbyte.simulator.profile.alarms import state_alarms
from halfbyte.simulator.result.verdict import heed_alarms
from halfbyte.simulator.result.words import FIELDS, field_of, spell_number

RARE = ("dropped_share", "timed_out_share", "evicted_share")  # Shown only above zero.

# No markup, since names and messages can hold users' text. No wrapping, so that links survive copying.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_warnings(warnings: Iterable[str], console: Console = stdout) -> None:
    for warning in warnings:
        console.print(f"Warning: {warning}", style="yellow")


def print_standing_alarm(config: Config, profile: Profile | None) -> None:
    """For a command whose risks are forecasts alone."""
    if alarms := profile and heed_alarms(config, profile)[0]:
        stderr.print(f"{state_alarms(alarms)} The risks below don't count that.", style="bold red")


def number_table(labels: str, *numbers: str) -> Table:
    """A column of labels, and columns of numbers, by their headings."""
    return Table(
        Column(labels, overflow="fold"), *(Column(name, justify="right") for name in numbers), box=None
    )


def figure_table(figures: Mapping[str, float | None], ranges: Mapping[str, Sequence[float]]) -> Table:
    """A summary's figures, or some of them, in words. One that doesn't apply is left out."""
    table = Table("", Column(justify="right", no_wrap=True), Column("80% range", no_wrap=True), box=None)
    for name in dict.fromkeys((*FIELDS, *figures)):
        if (value := figures.get(name)) is not None and (value or name not in RARE):
            field = field_of(name)
            table.add_row(
                field.label, field.spell(value), field.spell_range(ranges[name]) if name in ranges else ""
            )
    return table


def spell_knobs(knobs: Mapping[str, Value]) -> str:
    """As `--set` takes them."""
    return " ".join(f"{name}={spell(value)}" for name, value in knobs.items())


def print_result(result: Result, link: str) -> None:
    stdout.print(result["verdict"], style="bold")
    stdout.print()
    stdout.print(figure_table(result["summary"], result["ranges"]))
    stdout.print()
    stdout.print(*result["unknowns"])
    profile = result["profile"]
    stdout.print(
        f"Profile: {printable(profile['model'])}, on {printable(profile['device'])}.", *profile["notes"]
    )
    print_warnings(result["warnings"])
    stdout.print(link)


def figure(value: float | None) -> str:
    return "none" if value is None else spell_number(value)


def printable(text: str) -> str:
    """A profile can come from a stranger's link, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
