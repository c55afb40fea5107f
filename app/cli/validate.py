"""`halfbyte validate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from halfbyte.simulator import load_profile
from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.result.words import field_of
from halfbyte.simulator.validation import report as validation
from halfbyte.simulator.validation.parts import shipped_part_cases
from halfbyte.simulator.validation.report import load_cases

from .options import Json, ProfileFile, print_json, refusals
from .progress import progress_bar
from .report import figure, number_table, print_warnings, printable, stdout

SCHEMES = {"by_study": "study left out", "by_setup": "model and GPU left out"}
NO_FIGURES = (
    "No error figure applies. They need step_time_s, logprob_gap, kl, a collapse, or two cases of one study."
)


def validate(
    cases_file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CASES]", help="A JSON list of measured runs. By default, the published ones."
        ),
    ] = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Compare predictions with measured runs."""
    with refusals(as_json):
        cases = load_cases(cases_file) if cases_file else None
        profile = load_profile(profile_file) if profile_file else None
        with progress_bar("Simulating", len(cases or shipped_cases() + shipped_part_cases())) as update:
            report = validation.validate(cases, profile, lambda: update(advance=1))
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _print_report(report: dict[str, Any]) -> None:
    numbers = (Column(name, justify="right") for name in ("measured", "predicted", "error"))
    cases = Table(Column("case", overflow="fold"), "field", *numbers, box=None)
    for case in report["cases"]:
        if case["part"] and "parts_held_out" in report:
            continue  # The shipped ones are hundreds, so they are shown by study.
        names = [name for name, value in case["measured"].items() if value is not None]
        for index, name in enumerate(names):
            cases.add_row(
                "" if index else printable(case["id"]), printable(field_of(name).label), *_compare(case, name)
            )
    stdout.print(cases)
    if any(case["ratios_only"] for case in report["cases"]):
        stdout.print(
            "An error in brackets is of a ratios-only case: only its ratio to its study's first counts."
        )
    for case in report["cases"]:
        if case["refusal"]:
            stdout.print(printable(f"{case['id']} counts as a miss: {case['refusal']}"), style="yellow")
    print_warnings(report["warnings"])

    _print_parts(report["parts"], report.get("parts_held_out"))
    if coverage := report.get("range_coverage"):
        stdout.print(
            f"The 80% range holds {coverage['with_framework']:.0%} of held-out step times, "
            f"{coverage['knobs_only']:.0%} with their framework left out too, "
            f"and {coverage['pairs']:.0%} of ratios within a study."
        )
    held_out = report.get("cross_validated", {})
    headers = ("count", "tuned" if held_out else "value", *map(SCHEMES.get, held_out))
    figures = number_table("", *map(str, headers))
    for name, entry in report["figures"].items():
        if entry["count"]:
            values = (_spell(each) for each in (entry, *(scheme[name] for scheme in held_out.values())))
            figures.add_row(entry["label"], str(entry["count"]), *values)
    if figures.row_count or not report["parts"]:
        stdout.print()
        stdout.print(figures if figures.row_count else NO_FIGURES)
    _print_reliability(report)
    _print_ledger(report.get("ledger", []))


def _print_reliability(report: dict[str, Any]) -> None:
    held_out = report.get("reliability_held_out")
    table = number_table(
        f"Risk given{', study left out' if held_out else ''}", "runs", "mean risk", "collapsed"
    )
    for row in held_out or report["reliability"]:
        low, high = row["risks"]
        table.add_row(
            f"{low:.0%} to {high:.0%}", str(row["count"]), f"{row['predicted']:.0%}", f"{row['observed']:.0%}"
        )
    if table.row_count:
        stdout.print()
        stdout.print(table)


def _print_ledger(ledger: list[dict[str, Any]]) -> None:
    numbers = (Column(name, justify="right") for name in ("published", "ours"))
    table = Table("The sources' claims", "ratio", *numbers, Column("", no_wrap=True), box=None)
    for entry in ledger:
        published = "over 1" if entry["published"] is None else figure(entry["published"])
        table.add_row(entry["claim"], entry["measure"], published, figure(entry["ours"]), entry["status"])
    if ledger:
        stdout.print()
        stdout.print(table)


def _print_parts(parts: dict[str, Any], held_out: dict[str, Any] | None) -> None:
    headers = ("tuned", SCHEMES["by_study"]) if held_out else ("value",)
    for part, fields in parts.items():
        for field, score in fields.items():
            columns = [score, held_out[part][field]] if held_out else [score]
            table = number_table(score["label"], "count", *headers)
            for study, entry in score["studies"].items():
                values = (_spell(column["studies"][study]) for column in columns)
                table.add_row(printable(study or "no study"), str(entry["count"]), *values)
            table.add_row("Median over studies", str(score["count"]), *map(_spell, columns), style="bold")
            stdout.print()
            stdout.print(table)


def _compare(case: dict[str, Any], name: str) -> tuple[str, str, str]:
    measured, summary = case["measured"][name], case["predicted"]
    if name == "collapsed":
        said = "yes" if measured else "no"
        if summary is None:
            return said, "none", "miss"
        risk = summary["collapse_risk"]
        return said, f"{risk:.0%}", "" if (risk >= 0.5) == bool(measured) else "miss"
    predicted = (summary or {}).get("final_reward" if name == "score" else name)
    spell = field_of(name).spell
    if predicted is None or name == "score" or not measured:
        return (
            spell(measured),
            "none" if predicted is None else spell(predicted),
            "miss" * (predicted is None),
        )
    error = f"{predicted / measured - 1:+.0%}"
    return spell(measured), spell(predicted), f"({error})" if case["ratios_only"] else error


def _spell(entry: dict[str, Any]) -> str:
    if entry["value"] is None:
        return "a miss"
    return format(entry["value"], {"error": ".1%", "score": ".3f"}.get(entry["kind"], ".2f"))
