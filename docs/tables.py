"""Writes the pages that only restate the code: `make docs`."""

from collections.abc import Iterable
from dataclasses import fields
from itertools import groupby
from pathlib import Path
from typing import Any

from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.errors import spell
from halfbyte.simulator.stability.constants import DRIFT, MISMATCH, REWARD
from halfbyte.simulator.throughput.constants import SAMPLER, TIME

DOCS = Path(__file__).parent


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def knob_row(knob: dict[str, Any]) -> list[str]:
    if "choices" in knob:
        values = ", ".join(f"`{choice}`" for choice in [*knob["choices"], *knob.get("own_choices", ())])
    elif "minimum" in knob:
        values = f"{spell(knob['minimum'])} to {spell(knob['maximum'])} {knob['unit']}".strip()
    elif "fields" in knob:
        values = f"[A table](#{knob['name']})"
    else:
        values = {"boolean": "`true`, `false`", "string": "Text", "array": "A list"}[knob["type"]]
    absent = "Needed" if knob.get("required") else "None"
    default = knob["follows"] or (absent if knob["default"] is None else f"`{spell(knob['default'])}`")
    return [f"`{knob['name']}`", default, values, knob["help"]]


def knobs_page() -> str:
    knobs = describe_schema()["knobs"]
    sections = {group: list(members) for group, members in groupby(knobs, key=lambda knob: knob["group"])}
    sections |= {f"`{knob['name']}`": knob["fields"] for knob in knobs if "fields" in knob}
    parts = [
        "# Knobs",
        "`make docs` writes this page from the code. [Input](input.md) has the spellings that work,\n"
        "and the files from which the three tables at the end can be read.",
    ]
    for title, members in sections.items():
        parts += [f"## {title}", table(["Knob", "Default", "Values", "Meaning"], map(knob_row, members))]
    return "\n\n".join(parts) + "\n"


def constants_page() -> str:
    parts = [
        "# Constants",
        "`make docs` writes this page from the code. The equations are in [time](time.md) and\n"
        "[stability](stability.md). A number in the model has one of five bases:",
        "- **measured**: every quantization term, from the profile. [Calibration](calibration.md) lists them.\n"
        "- **published**: stated by, or derived from, a source in the [catalogue](catalogue.md#sources).\n"
        "- **fitted**: found from published runs, as [accuracy](accuracy.md) describes.\n"
        "- **lab**: found from the [lab's study](lab.md), starting from our reading of the published runs.\n"
        "- **assumed**: our choice, with no measurement behind it.",
    ]
    for title, group in {
        "Time": TIME,
        "Samplers": SAMPLER,
        "Mismatch": MISMATCH,
        "Drift": DRIFT,
        "Reward": REWARD,
    }.items():
        rows = (
            [
                f"`{item.name}`",
                f"{getattr(group, item.name):.4g}",
                item.metadata["basis"],
                item.metadata["meaning"],
            ]
            for item in fields(group)
        )
        parts += [f"## {title}", table(["Constant", "Value", "Basis", "Meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def render() -> dict[str, str]:
    return {"knobs.md": knobs_page(), "constants.md": constants_page()}


if __name__ == "__main__":
    for name, text in render().items():
        (DOCS / name).write_text(text, encoding="utf-8")
