"""Whether a ratio's range holds on published pairs of runs: `python -m benchmarks.comparisons`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from halfbyte.simulator import Config
from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.data import TUNED_TIME
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.comparison import compare_speeds, describe_gain
from halfbyte.simulator.throughput.timing import Timing, time_run
from halfbyte.simulator.validation.steps import CASE_TURNS


class Run(NamedTuple):
    config: Config
    timing: Timing
    # Throughputs, as factors on the shipped model's.
    held_out: float
    measured: float


class Pair(NamedTuple):
    study: str
    is_covered: bool
    is_right: bool | None  # None if it is too close to call.
    same_job: bool  # The model and the tokens of a step are the same, as in a search.


def published_runs() -> dict[str, list[Run]]:
    """By study. Each is predicted by the fit that left its study out."""
    held_out = {row["id"]: row["by_study"] for row in TUNED_TIME["predictions"]}
    studies = defaultdict(list)
    for case in shipped_cases():
        field = next(filter(case.has, ("step_time_s", "tokens_per_s")), None)
        if field and case.study and case.id in held_out:
            config = Config(**case.config)
            timing, sign = time_run(config, budget_turns=CASE_TURNS), -1 if field == "step_time_s" else 1
            values = held_out[case.id][field], case.value(field)
            studies[case.study].append(
                Run(config, timing, *((each / timing.summary[field]) ** sign for each in values))
            )
    return studies


def published_pairs() -> Iterator[Pair]:
    for study, runs in published_runs().items():
        for one, other in combinations(runs, 2):
            if one.config == other.config:
                continue
            shipped = compare_speeds(one[:2], other[:2], shipped_profile())
            shift = one.held_out / other.held_out
            gain = describe_gain(shift * shipped["ratio"], [shift * end for end in shipped["ratio_range"]])
            measured = shipped["ratio"] * one.measured / other.measured
            low, high = gain["ratio_range"]
            is_right = {"faster": measured > 1, "slower": measured < 1}.get(gain["call"])
            yield Pair(study, low <= measured <= high, is_right, _job(one.config) == _job(other.config))


def _job(config: Config) -> tuple[object, ...]:
    return config.model, config.custom_model, config.batch_size * config.group_size, config.horizon


def figures() -> Iterator[tuple[str, str, str]]:
    pairs = list(published_pairs())
    for kind, chosen in {"": pairs, " of one job": [pair for pair in pairs if pair.same_job]}.items():
        calls = [pair.is_right for pair in chosen if pair.is_right is not None]
        covered = fmean(pair.is_covered for pair in chosen)
        yield f"Of {len(chosen)} pairs{kind}, within the 80% range", f"{covered:.0%}", "70 to 90%"
        yield f"Of the {len(calls)} that are called, right", f"{fmean(calls):.0%}", "90% or more"
    studies = {pair.study for pair in pairs}
    by_study = fmean(fmean(pair.is_covered for pair in pairs if pair.study == study) for study in studies)
    yield f"Within the range, as a mean over {len(studies)} studies", f"{by_study:.0%}", "70 to 90%"


if __name__ == "__main__":
    for figure, measured, goal in figures():
        print(f"{figure}: {measured} (goal: {goal})")
