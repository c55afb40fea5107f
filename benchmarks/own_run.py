"""Fitted to one published run, how well the model predicts the others of its study: `python -m benchmarks.own_run`.

Up to three runs of a study take their turn as the one that is fitted to, through the same CSV that a user would
write. The general model was itself fitted to these runs, so the unfitted error flatters it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from halfbyte.simulator import Config, Profile
from halfbyte.simulator.catalogue.cases import Case, shipped_cases
from halfbyte.simulator.factors.reach import factors_for
from halfbyte.simulator.frameworks import observe, read_log
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.profile.factors import NO_FACTORS
from halfbyte.simulator.throughput.fitted_run import model_and_gpu
from halfbyte.simulator.throughput.timing import time_run

TURNS_PER_STUDY = 3
ROLLOUTS = 8192  # In each simulated run, or as many as its lag needs to settle.
FITS = ("as it carries", "applied whole", "unfitted")


class Pair(NamedTuple):
    study: str
    is_alike: bool  # The same model on the same GPU.
    errors: tuple[float, ...]  # Under each of `FITS`.


def config_of(case: Case) -> Config:
    config = Config(**case.config)
    return config.replace(
        steps=max(4 * config.off_policy + 2, ROLLOUTS // (config.batch_size * config.group_size))
    )


def fitted_profile(case: Case) -> Profile:
    log = "\n".join(",".join(map(str, row)) for row in (case.measured, case.measured.values()))
    return fit_run(observe([read_log(case.id, [log.encode()])]), config_of(case)).profile


def pairs() -> Iterator[Pair]:
    studies = defaultdict(list)
    for case in shipped_cases():
        if case.has("step_time_s") and not case.ratios_only:
            studies[case.study].append(case)
    for study, cases in studies.items():
        for known in cases[:: math.ceil(len(cases) / TURNS_PER_STUDY)] if len(cases) > 1 else []:
            profile = fitted_profile(known)
            for other in (case for case in cases if case is not known):
                config = config_of(other)
                fits = factors_for(config, profile), profile.factors, NO_FACTORS
                times_s = [time_run(config, factors).summary["step_time_s"] for factors in fits]
                errors = tuple(abs(time_s / other.value("step_time_s") - 1) for time_s in times_s)
                yield Pair(study, model_and_gpu(config) == model_and_gpu(config_of(known)), errors)


def _describe(chosen: list[Pair], fit: int) -> str:
    studies = {pair.study for pair in chosen}
    middle = median(median(pair.errors[fit] for pair in chosen if pair.study == study) for study in studies)
    return f"{middle:.1%} {FITS[fit]} (worst {max(pair.errors[fit] for pair in chosen):.0%})"


def figures() -> Iterator[tuple[str, str, str]]:
    every = list(pairs())
    for label, chosen in (("all", every), ("same model and GPU", [pair for pair in every if pair.is_alike])):
        yield (
            f"Fitted to one run, error on its siblings: {label}, {len(chosen)} pairs",
            ", ".join(_describe(chosen, fit) for fit in range(len(FITS))),
            "12%",
        )


if __name__ == "__main__":
    for row in figures():
        print(*row, sep=" | ")
