"""What a search must match or beat, for tests and benchmarks. Each runs every point in full."""

import itertools
import random
from contextlib import suppress
from statistics import fmean

from halfbyte.simulator import InputError
from halfbyte.simulator.config.scenarios import SCENARIOS
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.search import SEARCHED_KNOBS, search
from halfbyte.simulator.search.parallel import in_parallel
from halfbyte.simulator.search.space import Space

MAX_RISK = 0.1


def summary_of(config):
    with suppress(InputError):
        return predict(config).summary


def best_stable(configs):
    """The most tokens a second among those that keep the limit, with their own seed and on average with others."""
    runs = [
        (summary, config)
        for config, summary in zip(configs, in_parallel(summary_of, configs), strict=True)
        if summary
    ]
    for summary, config in sorted(runs, key=lambda run: -run[0]["tokens_per_s"]):
        others = (summary_of(config.replace(seed=config.seed + offset)) for offset in range(1, 5))
        if (
            summary["collapse_risk"] <= MAX_RISK
            and fmean(other["collapse_risk"] for other in others) <= MAX_RISK
        ):
            return summary["tokens_per_s"]
    return 0.0


def best_by_enumeration(start, lists):
    combinations = itertools.product(*lists.values())
    return best_stable([start.replace(**dict(zip(lists, values, strict=True))) for values in combinations])


def search_within(start, lists, **options):
    return search(start, fix=set(SEARCHED_KNOBS) - set(lists), only=lists, **options)


def best_scenario(start):
    """Each scenario's own choices, on the start's workload and GPUs."""
    choices = [
        {name: value for name, value in each.config.items() if name in SEARCHED_KNOBS} for each in SCENARIOS
    ]
    return best_stable([start.replace(**knobs) for knobs in choices])


def best_at_random(start, trials):
    """So many distinct points that run, drawn evenly from the values that a search has."""
    space, chance, points = Space(start), random.Random(0), {}
    while len(points) < trials:
        if point := space.settle(space.draw(chance)):
            points[point] = point.config
    return best_stable(list(points.values()))


def best_speed(answer):
    return answer["best"]["summary"]["tokens_per_s"]
