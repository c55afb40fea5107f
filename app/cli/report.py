"""What the commands print for people."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Column, Table

from halfbyte.simulator import Result

# No markup, since names and messages can hold users' text. No wrapping, so that links survive copying.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_warnings(warnings: Iterable[str], console: Console = stdout) -> None:
    for warning in warnings:
        console.print(f"Warning: {warning}", style="yellow")


def number_table(labels: str, *numbers: str) -> Table:
    """A column of labels, and columns of numbers, by their headings."""
    return Table(
        Column(labels, overflow="fold"), *(Column(name, justify="right") for name in numbers), box=None
    )


def print_result(result: Result, link: str) -> None:
    stdout.print(result["verdict"], style="bold")
    table = Table(Column(), Column(justify="right"), Column(), box=None, show_header=False)
    for name, value in result["summary"].items():
        ends = result["ranges"].get(name)
        table.add_row(name, figure(value), f"80%: {figure(ends[0])} to {figure(ends[1])}" if ends else "")
    stdout.print()
    stdout.print(table)
    stdout.print()
    stdout.print(*result["unknowns"])
    profile = result["profile"]
    stdout.print(
        f"Profile: {printable(profile['model'])}, on {printable(profile['device'])}.", *profile["notes"]
    )
    print_warnings(result["warnings"])
    stdout.print(link)


def figure(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def printable(text: str) -> str:
    """A profile can come from a stranger's link, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
