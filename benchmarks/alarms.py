"""How early the alarm flags the lab's collapses, and how often it is false: `python -m benchmarks.alarms`.

Each run is replayed step by step, as `halfbyte watch` would see it. The thresholds were chosen on the tuning
seeds alone. `--record` trains the runs again, in about ten minutes.
"""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from halfbyte.simulator import Config
from halfbyte.simulator.data.rows import as_rows_of_json
from halfbyte.simulator.frameworks import observe, read_log
from halfbyte.simulator.lab.design import SETTINGS
from halfbyte.simulator.lab.results import summarize
from halfbyte.simulator.lab.setup import lab_config
from halfbyte.simulator.logfit.signals import find_signs

RUNS = Path(__file__).with_name("alarm_runs.json")
NAMES = (
    *("lag 0, rate 3e-4", "lag 0, rate 5e-4", "lag 4, rate 1e-4", "lag 32, truncated", "bf16, sgd"),
    *("lag 4, rate 3e-4", "lag 4, rate 5e-4", "lag 16, rate 1e-4", "lag 16, rate 3e-4"),
)
SEEDS, TUNING_SEEDS = 6, 2
HEALTHY_SHARE = 0.9  # Of its peak reward, with which a healthy run ends.
KNOBS = {setting.name: setting.knobs for setting in SETTINGS}


class Replay(NamedTuple):
    setting: str
    seed: int
    collapse_step: int | None
    is_healthy: bool
    alarm_step: int | None  # The first.


def record() -> None:
    from halfbyte.app.cli.lab_runs import run_steps

    runs = []
    for seed in range(SEEDS):
        for name in NAMES:
            records = []
            for step in run_steps(lab_config(Config(seed=seed).replace(**KNOBS[name])), "cpu"):
                records.append(step)
                if summarize(records)["collapse_step"]:
                    break
            runs.append(as_run(name, seed, records))
    RUNS.write_text(
        as_rows_of_json({"command": "python -m benchmarks.alarms --record", "runs": runs}, "runs"),
        encoding="utf-8",
    )


def as_run(setting: str, seed: int, records: list[dict[str, float]]) -> dict[str, object]:
    return {
        "setting": setting,
        "seed": seed,
        "series": {name: [each[name] for each in records] for name in records[0]},
    }


def replay(setting: str, seed: int, series: dict[str, list[float]]) -> Replay:
    rows = list(zip(*series.values(), strict=True))
    run = observe(
        [read_log(setting, ["\n".join(",".join(map(str, row)) for row in [series, *rows]).encode()])]
    )
    summary = summarize([dict(zip(series, row, strict=True)) for row in rows])
    collapse_step, lag = summary["collapse_step"], KNOBS[setting]["off_policy"]
    alarm_steps = (
        step for step in range(1, collapse_step or len(rows) + 1) if find_signs(run.until(step), lag)[0]
    )
    is_healthy = not collapse_step and summary["final_reward"] >= HEALTHY_SHARE * summary["peak_reward"]
    return Replay(setting, seed, collapse_step, is_healthy, next(alarm_steps, None))


def replays() -> list[Replay]:
    return [replay(**run) for run in json.loads(RUNS.read_text(encoding="utf-8"))["runs"]]


def figures() -> Iterator[tuple[str, str, str]]:
    every = replays()
    for label, is_tuning in (("tuning seeds", True), ("other seeds", False)):
        runs = [run for run in every if (run.seed < TUNING_SEEDS) == is_tuning]
        collapsed = [run for run in runs if run.collapse_step]
        leads = [run.collapse_step - run.alarm_step for run in runs if run.collapse_step and run.alarm_step]
        yield (
            f"Lab collapses flagged before reward halves, {label}",
            f"{len(leads)} of {len(collapsed)}, a median of {statistics.median(leads):g} steps early "
            f"({min(leads)} to {max(leads)})",
            "all",
        )
        for kind, is_healthy, goal in (
            ("are healthy", True, "none"),
            ("lose reward but don't collapse", False, "any"),
        ):
            held = [run for run in runs if not run.collapse_step and run.is_healthy == is_healthy]
            count = sum(run.alarm_step is not None for run in held)
            yield f"Lab runs with an alarm at any step that {kind}, {label}", f"{count} of {len(held)}", goal


if __name__ == "__main__":
    if "--record" in sys.argv:
        record()
    for row in figures():
        print(*row, sep=" | ")
