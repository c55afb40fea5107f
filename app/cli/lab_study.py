"""`make study`: run every setting of the lab's study with every seed, and write simulator/data/lab.json."""

import os
import platform
import re
import shutil
from pathlib import Path
from typing import Any

import torch

from halfbyte.simulator import Config
from halfbyte.simulator.data import DATA
from halfbyte.simulator.data.rows import as_rows_of_json
from halfbyte.simulator.lab.design import SEEDS, SETTINGS
from halfbyte.simulator.lab.results import describe_setting
from halfbyte.simulator.lab.setup import lab_config
from halfbyte.simulator.writing import write_atomically

from .lab_runs import run_many
from .progress import progress_bar

UNFINISHED = Path("build/study")


def run_study(folder: Path) -> dict[str, Any]:
    configs = [
        lab_config(Config(seed=seed).replace(**each.knobs)) for seed in range(SEEDS) for each in SETTINGS
    ]
    with progress_bar(f"{len(configs)} runs", len(configs)) as update:
        runs = run_many(configs, folder, lambda: update(advance=1))
    return {
        "command": "make study",
        "hardware": f"{os.cpu_count()} cores of {_processor()}, torch {torch.__version__}",
        "settings": [
            describe_setting(each, runs[index :: len(SETTINGS)]) for index, each in enumerate(SETTINGS)
        ],
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = (
        re.search(r"model name\s*: (.+)", cpuinfo.read_text(encoding="utf-8")) if cpuinfo.exists() else None
    )
    return named[1] if named else platform.machine()


if __name__ == "__main__":
    try:
        write_atomically(DATA / "lab.json", as_rows_of_json(run_study(UNFINISHED), "settings"))
    except KeyboardInterrupt:
        raise SystemExit("Stopped. The same command goes on from here.") from None
    shutil.rmtree(UNFINISHED)  # Or a later study would reuse runs of older code.
