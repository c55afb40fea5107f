"""The simulator against published runs: `python -m benchmarks.published`.

The cases in cases/ each name their source. Those that need a format or a correction that the
simulator lacks are counted and left out.
"""

import json
import math
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from halfbyte.simulator import Config, InputError, simulate

TIMES = ("step_time_s", "generation_s", "train_s")
# Enough for steady-state times at the lags in the cases.
TIMED_STEPS = 60

Summary = Mapping[str, Any]


class Case(NamedTuple):
    id: str
    study: str
    config: Config
    measured: dict[str, Any]
    ratios_only: bool  # The source says too little for absolute times.


def load_cases(name: str) -> tuple[list[Case], int]:
    """Return the cases that can be simulated, and how many there are in all."""
    rows = json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text(encoding="utf-8"))
    cases = []
    for row in rows:
        knobs = {
            knob: value
            for knob, value in row["config"].items()
            if (knob, value) != ("rollout_correction", "none")
        }
        if name == "throughput":  # FP16 takes the same time as BF16.
            knobs = {knob: "bf16" if value == "fp16" else value for knob, value in knobs.items()}
            knobs["steps"] = TIMED_STEPS if knobs["off_policy"] > 1 else 12
        try:
            cases.append(
                Case(row["id"], row["study"], Config(**knobs), row["measured"], row.get("ratios_only", False))
            )
        except InputError:
            continue
    return cases, len(rows)


def time_errors(cases: list[Case], summarize: Callable[[Config], Summary]) -> tuple[list[float], list[float]]:
    """Logarithms of predicted over measured: for times, and for ratios to the first case of a study."""
    absolute, relative = [], []
    first: dict[tuple[str, str], float] = {}
    for case in cases:
        summary = summarize(case.config)
        fields = [field for field in TIMES if field in case.measured] or ["tokens_per_s"]
        for field in fields:
            error = math.log(summary[field] / case.measured[field])
            if not case.ratios_only:
                absolute.append(error)
            elif (case.study, field) in first:
                relative.append(error - first[case.study, field])
            first.setdefault((case.study, field), error)
    return absolute, relative


def gap_errors(cases: list[Case], summarize: Callable[[Config], Summary]) -> list[float]:
    """The same for the gap, or for the square root of KL where only that is given."""
    errors = []
    for case in cases:
        if "logprob_gap" in case.measured:
            errors.append(math.log(summarize(case.config)["logprob_gap"] / case.measured["logprob_gap"]))
        elif "kl" in case.measured:
            errors.append(math.log(summarize(case.config)["kl"] / case.measured["kl"]) / 2)
    return errors


def report(name: str, errors: list[float]) -> None:
    factors = [math.exp(abs(error)) for error in errors]
    print(
        f"{name}: {len(factors)} figures, median factor {statistics.median(factors):.2f}, worst {max(factors):.2f}"
    )


def main() -> None:
    def summarize(config: Config) -> Summary:
        return simulate(config)["summary"]

    timed, timed_count = load_cases("throughput")
    stable, stable_count = load_cases("stability")
    print(
        f"Simulated {len(timed)} of {timed_count} throughput cases and {len(stable)} of {stable_count} stability cases."
    )
    absolute, relative = time_errors(timed, summarize)
    report("Times", absolute)
    report("Ratios within a study", relative)
    report("Gap", gap_errors(stable, summarize))

    outcomes = [
        (case, summarize(case.config)["collapse_step"]) for case in stable if "collapsed" in case.measured
    ]
    for collapsed in (True, False):
        runs = [(case, step) for case, step in outcomes if case.measured["collapsed"] == collapsed]
        missed = [case.id for case, step in runs if (step is not None) != collapsed]
        kind = "collapsed" if collapsed else "held"
        print(
            f"Runs that {kind}: {len(runs) - len(missed)} of {len(runs)} predicted. Missed: {', '.join(missed)}"
        )
    both = [
        (step, case.measured["collapse_step"])
        for case, step in outcomes
        if step and case.measured["collapsed"]
    ]
    report("Collapse step", [math.log(predicted / measured) for predicted, measured in both])


if __name__ == "__main__":
    main()
