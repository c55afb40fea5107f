"""`halfbyte lab`."""

import json
import math
from typing import Annotated, Any

import typer

from halfbyte.simulator import Config
from halfbyte.simulator.lab.results import lab_result
from halfbyte.simulator.lab.setup import lab_config

from .inputs import gather_inputs
from .options import Json, ProgressLines, Settings, Source, needing_torch, print_json, refusals
from .progress import print_progress, progress_bar
from .report import figure, number_table, print_warnings, stdout

ROWS = 10
COLUMNS = ("reward", "logprob_gap", "kl", "entropy", "gradient_norm", "effective_sample_share")


def _module(flag: str, help: str) -> Any:
    return typer.Option(flag, help=f"Full-Stack FP4: {help}")


def lab(
    source: Source = None,
    settings: Settings = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="Run on the CPU, though there is a GPU.")] = False,
    as_json: Json = False,
    progress: ProgressLines = False,
    lora_svd: Annotated[
        bool, _module("--lora-svd", "Keep each quantized layer's low-rank part in BF16.")
    ] = False,
    fp4_adam: Annotated[bool, _module("--fp4-adam", "Store Adam's second moment in NVFP4.")] = False,
    fp4_muon: Annotated[bool, _module("--fp4-muon", "Run Muon's Newton-Schulz in NVFP4.")] = False,
    fp4_attention: Annotated[
        bool, _module("--fp4-attention", "Round attention's Q, K, V and dS to NVFP4.")
    ] = False,
) -> None:
    """Train a tiny model by real RL, with these knobs."""
    flags = {"lora_svd": lora_svd, "fp4_adam": fp4_adam, "fp4_muon": fp4_muon, "fp4_attention": fp4_attention}
    modules = [name for name, is_set in flags.items() if is_set]
    with refusals(as_json):
        config = lab_config(gather_inputs(source, settings, None)[0])
        records = _train(config, modules, cpu, progress)
    result = lab_result(config, records) | {"full_stack": modules}
    result["warnings"] += _overflow_warnings(records)
    if as_json:
        print_json(_with_nulls(result))
    else:
        _print_run(result)


def _train(config: Config, modules: list[str], cpu: bool, as_lines: bool) -> list[dict[str, float]]:
    with needing_torch("The lab", "lab"):
        from .lab_runs import best_device, run_steps
    steps, records = run_steps(config, "cpu" if cpu else best_device(), modules), []
    with progress_bar("Training", config.steps, shown=not as_lines) as update:
        for record in steps:
            records.append(record)
            update(advance=1)
            if as_lines:
                print_progress(_with_nulls({"step": len(records), "steps": config.steps} | record))
    return records


def _overflow_warnings(records: list[dict[str, float]]) -> list[str]:
    for step, record in enumerate(records, 1):
        if not all(map(math.isfinite, record.values())):
            return [f"The model overflowed at step {step}, so from there only reward means anything."]
    return []


def _with_nulls(data: Any) -> Any:
    """JSON has no NaN or infinity."""
    return json.loads(json.dumps(data), parse_constant=lambda _: None)


def _print_run(result: dict[str, Any]) -> None:
    series, summary = result["series"], result["summary"]
    table = number_table("steps", *(name.replace("_", " ") for name in COLUMNS))
    steps = len(series["step"])
    stride = -(-steps // ROWS)
    for start in range(0, steps, stride):
        parts = [series[name][start : start + stride] for name in COLUMNS]
        table.add_row(
            f"{start + 1}-{start + len(parts[0])}", *(figure(sum(part) / len(part)) for part in parts)
        )
    stdout.print(table)
    fate = f"Collapsed at step {summary['collapse_step']}" if summary["collapse_step"] else "Held"
    stdout.print(f"\n{fate}, with a final reward of {summary['final_reward']:.2f}.", style="bold")
    print_warnings(result["warnings"])
