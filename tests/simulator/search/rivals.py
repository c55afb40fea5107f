"""What a search must match or beat, for tests and benchmarks. Each runs every point in full."""

import itertools
import random

from halfbyte.simulator.config.scenarios import SCENARIOS
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal, search
from halfbyte.simulator.search.parallel import in_parallel
from halfbyte.simulator.search.space import Space
from halfbyte.simulator.search.trials import try_predict
from halfbyte.simulator.throughput.trainer.choice import LAYOUT_KNOBS


def best_stable(start, configs):
    """The most tokens a second among those that meet the default goal."""
    profile = shipped_profile()
    goal = Goal().filled_in(start, profile)
    runs = filter(None, in_parallel(lambda config: try_predict(config, profile), configs))
    return max((each.tokens_per_s for each in map(goal.read, runs) if goal.is_met(each)), default=0.0)


def best_by_enumeration(start, lists):
    combinations = (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))
    return best_stable(start, (start.replace(**knobs) for knobs in combinations))


def search_within(start, lists, **options):
    return search(start, fix=set(SEARCHED_KNOBS) - {*lists, *LAYOUT_KNOBS}, only=lists, **options)


def best_scenario(start):
    """Each scenario's own choices, on the start's workload and GPUs."""
    choices = [
        {name: value for name, value in each.config.items() if name in SEARCHED_KNOBS} for each in SCENARIOS
    ]
    return best_stable(start, [start.replace(**knobs) for knobs in choices])


def drawn_configs(space, count):
    """So many that run, drawn evenly from the values that a search has."""
    chance, free = random.Random(0), space.choices.free
    draws = ({name: chance.choice(values) for name, values in free.items()} for _ in range(200 * count))
    configs = [point.config for point in itertools.islice(filter(None, map(space.settle, draws)), count)]
    assert len(configs) == count
    return configs


def best_at_random(start, trials):
    return best_stable(start, drawn_configs(Space(start), trials))


def best_speed(answer):
    return answer["best"]["summary"]["tokens_per_s"]
