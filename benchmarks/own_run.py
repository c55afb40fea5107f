"""Fitted to one published run, how well the model predicts its siblings: `python -m benchmarks.own_run`.

Siblings share a study, a model and a GPU. Each takes its turn as the one that is fitted to, through the
same CSV that a user would write. The general model was itself fitted to these runs, so the unfitted error
flatters it.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from halfbyte.simulator import Config, Profile
from halfbyte.simulator.catalogue.cases import Case, shipped_cases
from halfbyte.simulator.factors.solving import trial_steps
from halfbyte.simulator.frameworks import observe, read_log
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.result.prediction import predict

HEADLINES = (
    "step_time_s",
    "tokens_per_s",
    "generation_s",
)  # A pair is judged on the first that both measure.


class Pair(NamedTuple):
    fitted_to: Case
    predicted: Case
    unfitted_error: float
    fitted_error: float


def config_of(case: Case) -> Config:
    config = Config(**case.config)
    return config.replace(steps=trial_steps(config))


def fitted_profile(case: Case) -> Profile:
    log = "\n".join(",".join(map(str, row)) for row in (case.measured, case.measured.values()))
    return fit_run(observe([read_log(case.id, [log.encode()])]), config_of(case)).profile


def pairs() -> Iterator[Pair]:
    families = defaultdict(list)
    for case in shipped_cases():
        if any(map(case.has, HEADLINES)):
            families[case.study, case.config.get("model"), case.config.get("gpu")].append(case)
    for family in (family for family in families.values() if len(family) > 1):
        profiles = {case.id: fitted_profile(case) for case in family}
        unfitted = {case.id: predict(config_of(case)).summary for case in family}
        for known, other in permutations(family, 2):
            field = next(field for field in HEADLINES if known.has(field) and other.has(field))
            summaries = unfitted[other.id], predict(config_of(other), profiles[known.id]).summary
            yield Pair(known, other, *(abs(summary[field] / other.value(field) - 1) for summary in summaries))


def figures() -> Iterator[tuple[str, str, str]]:
    every = list(pairs())
    stated = [pair for pair in every if not pair.predicted.ratios_only]
    for label, chosen in (("all studies", every), ("studies that state every knob that matters", stated)):
        for name, middle in (("median", statistics.median), ("mean", statistics.mean)):
            unfitted, fitted = (middle(errors) for errors in list(zip(*chosen, strict=True))[2:])
            yield (
                f"Fitted to one run, {name} error on its siblings: {label}, {len(chosen)} pairs",
                f"{fitted:.1%}, against {unfitted:.1%} unfitted",
                "10%, and below unfitted",
            )


if __name__ == "__main__":
    for row in figures():
        print(*row, sep=" | ")
