"""`halfbyte why`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from halfbyte.simulator.config.files import files_read
from halfbyte.simulator.result.trace import chrome_trace
from halfbyte.simulator.result.words import spell_risk
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.shortage import find_shortage
from halfbyte.simulator.why import explain
from halfbyte.simulator.why.changes import Ranking
from halfbyte.simulator.why.memory import Memory
from halfbyte.simulator.why.time_split import TimeSplit
from halfbyte.simulator.why.waterfall import Waterfall
from halfbyte.simulator.writing import Output, is_sealed, seal

from .inputs import gather_inputs
from .options import Json, ProfileFile, Research, Settings, Source, print_json, refusals
from .report import number_table, print_standing_alarm, spell_knobs, stderr, stdout

TraceFile = Annotated[
    Path | None,
    typer.Option("--trace", help="Also write the timeline there, as a Chrome trace for Perfetto."),
]
SEAL = ', "checksum": "{:08x}"}}'  # A trace's last key, by which one that nobody has edited is known.
KINDS = {"working": "{}", "thin": "thin batch: {}", "idle": "idle: {}"}


def why(
    source: Source = None,
    settings: Settings = None,
    profile_file: ProfileFile = None,
    trace_file: TraceFile = None,
    research: Research = False,
    as_json: Json = False,
) -> None:
    """Name the bottleneck, say where the time goes, and rank the changes that help most."""
    with refusals(as_json):
        with files_read() as inputs:
            config, profile = gather_inputs(source, settings, profile_file)
        output = trace_file and Output("--trace", trace_file, _loss, inputs)
        with stderr.status("Trying single changes."):
            if output:
                output.write(seal(json.dumps(chrome_trace(config, profile)).removesuffix("}"), SEAL))
            answer = explain(config, profile, research=research)
    if as_json:
        print_json(answer)
        return
    print_standing_alarm(config, profile)
    if shortage := find_shortage(config, plan_layout(config).trainer):
        stdout.print(shortage["reason"], style="bold red")
    stdout.print(answer["bottleneck"]["sentence"], style="bold")
    if answer["fewer_samplers"]:
        stdout.print(answer["fewer_samplers"]["sentence"])
    _print_time(answer["time"])
    _print_waterfall(answer["waterfall"])
    _print_memory(answer["memory"])
    stdout.print(f"\n{answer['dropping']['sentence']}")
    _print_changes(answer["changes"])


def _loss(content: bytes) -> str | None:
    return None if is_sealed(content, SEAL) else "is not a trace as halfbyte wrote it"


def _print_table(header: list[str], rows: list[list[Any]]) -> None:
    table = number_table(*header)
    for row in rows:
        table.add_row(*row)
    stdout.print()
    stdout.print(table)


def _print_time(time: TimeSplit) -> None:
    for side, slices in (("Samplers", time["samplers"]), ("Trainer", time["trainer"])):
        rows = [
            [KINDS[each["kind"]].format(each["label"]), f"{each['seconds']:,.2f}", f"{each['share']:.1%}"]
            for each in slices
        ]
        _print_table([side, "seconds a step", "share"], rows)


def _print_waterfall(waterfall: Waterfall) -> None:
    stdout.print(f"\n{waterfall['sentence']}")
    if rows := [
        [step["label"], f"{step['factor']:.3f}", f"{step['speedup']:.3f}"] for step in waterfall["steps"]
    ]:
        _print_table(["From the peak", "factor", "speed-up"], rows)


def _print_memory(memory: Memory) -> None:
    sampler = memory["sampler_gib"]
    stdout.print(
        f"\nOf {memory['gpu_gib']:.0f} GiB, a sampler GPU holds {sampler['weights']:.1f} of weights and at most "
        f"{sampler['kv_peak']:.1f} of KV cache, with {sampler['kv_spare']:.1f} more to spare. "
        f"A trainer GPU holds {sum(memory['trainer_gib'].values()):,.1f} at its peak."
    )


def _print_changes(ranking: Ranking) -> None:
    if ranking["shortage"]:
        stdout.print(f"\n{ranking['shortage']}", style="yellow")
    for title, suggestions in (("Faster", ranking["faster"]), ("Safer", ranking["safer"])):
        rows = [
            [
                spell_knobs(each["change"]),
                f"{each['summary']['tokens_per_s']:,.0f}",
                each["difference"]["words"].replace(", too", "\ntoo"),
                f"{each['summary']['stability_margin']:.0%}",
                spell_risk(each["summary"]["collapse_risk"]),
            ]
            for each in suggestions
        ]
        if rows:
            _print_table([f"{title}, with --set", "tokens/s", "change (80% range)", "margin", "risk"], rows)
        else:
            stdout.print(f"\nNo single change makes it notably {title.lower()}.")
