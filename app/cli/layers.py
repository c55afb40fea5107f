"""`halfbyte layers`: which layers to keep in BF16, by a calibration's ranking."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from halfbyte.simulator import Config, load_profile, make_link
from halfbyte.simulator.result.calibrated import USUAL_BUDGET, measured_setting, recommend_layers

from .inputs import gather_inputs
from .options import Json, Settings, print_json, refusals
from .report import figure, number_table, printable, stdout

TOOLS = {"modelopt": "ModelOpt's exclude_modules", "llm_compressor": "llm-compressor's ignore"}


def layers(
    profile_file: Annotated[Path, typer.Argument(metavar="PROFILE", help="From `halfbyte calibrate`.")],
    keep: Annotated[
        float, typer.Option(help="The share of the layers that may stay in BF16.")
    ] = USUAL_BUDGET,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Recommend the layers to keep in BF16, and list the modules for a quantizer to ignore."""
    with refusals(as_json):
        start = make_link(measured_setting(load_profile(profile_file)))
        config, profile = gather_inputs(start, settings, profile_file)
        assert profile is not None
        advice = recommend_layers(profile, config, keep)
        advice["link"] = make_link(with_best_layers(config, advice), profile)
    if as_json:
        print_json(advice)
    else:
        print_advice(advice, config.with_local_gpu(profile))
        stdout.print("", advice["link"], sep="\n")


def with_best_layers(config: Config, advice: dict[str, Any]) -> Config:
    return config.replace(bf16_layers=advice["best"]["bf16_layers"], bf16_last_fraction=0)


def print_advice(advice: dict[str, Any], config: Config) -> None:
    model, gpu = printable(config.model_shape.label), printable(config.gpu_figures.label)
    stdout.print(
        f"Layers of {model} to keep in BF16 under {advice['format']}, with the speed on {gpu}:", style="bold"
    )
    table = number_table("bf16_layers", "KL removed", "by the last layers", "tokens/s", "change")
    for option in advice["options"]:
        table.add_row(
            (option["bf16_layers"] or "none") + " (recommended)" * (option is advice["best"]),
            f"{option['kl_removed']:.0%}",
            f"{option['kl_removed_by_last']:.0%}",
            figure(option["tokens_per_s"]),
            f"{option['tokens_per_s'] / advice['options'][0]['tokens_per_s'] - 1:+.1%}",
        )
    stdout.print(table)
    stdout.print("These were chosen and scored on the same tokens, so expect a little less.")
    for tool, names in advice["ignore"].items():
        stdout.print(f"\n{TOOLS[tool]}:\n{json.dumps(names)}")
