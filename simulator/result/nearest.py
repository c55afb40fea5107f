"""The published runs that are most like a configuration."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..catalogue.cases import Case, shipped_cases
from ..config import Config

RUNS_OF_EACH_KIND = 2
# What a different choice counts as, in doublings of a size: for a timed run, and for one that shows stability.
CHOICE_WEIGHTS = {
    "model": (2, 1),
    "gpu": (2, 0),
    "placement": (1.5, 0),
    "rollout_format": (3, 4),
    "train_format": (1, 3),
    "rollout_correction": (0.5, 1.5),
    "importance_correction": (0, 1),
    "routing_replay": (0, 1),
    "backward": (0.3, 0.3),
    "four_over_six": (0, 0.3),
}
# The same for a doubling of each of `_log_sizes`.
SIZE_WEIGHTS = np.array([(1, 0.5), (0.5, 0), (0.5, 0.3), (0.5, 0.2), (1.5, 1.5), (0, 1.5), (0, 0.7), (1, 2)])


def nearest_runs(config: Config) -> list[dict[str, Any]]:
    """The nearest timed runs, then the nearest that show stability; at most one from a study."""
    cases, sizes, choices = _index()
    distances = np.abs(sizes - _log_sizes(config)) @ SIZE_WEIGHTS
    distances += (choices != _choices(config)) @ np.array(list(CHOICE_WEIGHTS.values()))
    found: list[Case] = []
    for kind, timed in enumerate((True, False)):
        by_study: dict[str, Case] = {}
        for index in np.argsort(distances[:, kind], kind="stable").tolist():
            if cases[index].is_timed == timed:
                by_study.setdefault(cases[index].study, cases[index])
            if len(by_study) == RUNS_OF_EACH_KIND:
                break
        found += by_study.values()
    return [
        case.model_dump(exclude={"note"})
        | {
            "differences": {
                knob: value for knob, value in case.config.items() if value != getattr(config, knob)
            }
        }
        for case in found
    ]


@cache
def shipped_configs() -> list[Config]:
    """In the order of `shipped_cases`."""
    return [Config(**case.config) for case in shipped_cases()]


@cache
def _index() -> tuple[list[Case], NDArray[np.float64], NDArray[np.str_]]:
    configs = shipped_configs()
    return shipped_cases(), np.array([*map(_log_sizes, configs)]), np.array([*map(_choices, configs)])


def _log_sizes(config: Config) -> list[float]:
    sizes = (
        config.model_shape.parameters,
        config.gpus,
        config.batch_size * config.group_size,
        config.mean_response_tokens,
        1 + config.off_policy,
        config.learning_rate,
        config.minibatches,
        config.sampler_precision.bytes_per_weight,
    )
    return [math.log2(size) for size in sizes]


def _choices(config: Config) -> NDArray[np.str_]:
    return np.array([str(getattr(config, knob)) for knob in CHOICE_WEIGHTS])
