"""How far a result can be trusted: its 80% ranges, and where it lies outside the published runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ..catalogue.cases import shipped_cases
from ..catalogue.formats import FORMATS
from ..config import Config
from ..data import TUNED_STABILITY, TUNED_TIME
from ..profile import Profile
from ..throughput.fitted_run import is_near
from .nearest import shipped_configs

REACH = 2.0  # A size within this factor of a published one counts as covered.
SIZES: dict[str, Callable[[Config], float]] = {
    "billion parameters": lambda config: config.model_shape.parameters / 1e9,
    "GPUs": lambda config: config.gpus,
    "rollouts a step": lambda config: config.batch_size * config.group_size,
    "updates a step": lambda config: config.minibatches,
    "tokens of horizon": lambda config: config.horizon,
    "turns": lambda config: config.turns,
    "as the learning rate": lambda config: config.learning_rate,
}
# Less of these than any run had is no extrapolation.
UPPER_SIZES: dict[str, Callable[[Config], float]] = {
    "tokens of prompt": lambda config: config.prompt_tokens,
    "steps of lag": lambda config: config.off_policy,
    "steps": lambda config: config.steps,
}


def estimate_ranges(config: Config, summary: dict[str, Any], profile: Profile) -> dict[str, list[float]]:
    """In cross-validation, 80% of the published runs fell within these factors of their prediction."""
    factors, run = TUNED_TIME["range_factors"] | TUNED_STABILITY["range_factors"], profile.fitted_run
    # A log pins down the stack, which leaves the error of going from one of its runs to another.
    knows_stack = run and {"sampling", "training"}.isdisjoint(run.undetermined) and is_near(config, run)
    time = min(factors["time"], factors["time_on_one_stack"]) if knows_stack else factors["time"]
    by_field = dict.fromkeys(("step_time_s", "tokens_per_s", "tokens_per_s_per_gpu"), time)
    by_field |= {"logprob_gap": factors["gap"], "kl": factors["gap"] ** 2}
    return {name: [summary[name] / factor, summary[name] * factor] for name, factor in by_field.items()}


def coverage_warnings(config: Config) -> list[str]:
    uncovered = [*_untimed(config), *_unseen_choices(config), *_unseen_sizes(config)]
    if not uncovered:
        return []
    return [
        f"This lies outside the published runs that the model was checked on ({'; '.join(uncovered)}), "
        "so the ranges may be too narrow."
    ]


def _untimed(config: Config) -> list[str]:
    timed = [each for case, each in zip(shipped_cases(), shipped_configs(), strict=True) if case.is_timed]
    labels = [] if config.gpu in {each.gpu for each in timed} else [config.gpu_figures.label]
    seen = {name for each in timed for name in (each.rollout_format, each.train_format)}
    formats = dict.fromkeys((config.rollout_format, config.train_format))
    labels += [FORMATS[name].label for name in formats if name not in seen]
    return [f"none was timed with {' or '.join(labels)}"] if labels else []


def _unseen_choices(config: Config) -> list[str]:
    return [
        f"none has {knob}={getattr(config, knob)}"
        for knob in ("kv_format", "optimizer")
        if getattr(config, knob) not in {getattr(each, knob) for each in shipped_configs()}
    ]


def _unseen_sizes(config: Config) -> list[str]:
    found = []
    for unit, size_of in (SIZES | UPPER_SIZES).items():
        least, most = _extent(unit)
        if size_of(config) > REACH * most:
            found.append(f"they have at most {most:,.5g} {unit}".replace("1 turns", "1 turn"))
        elif unit in SIZES and size_of(config) < least / REACH:
            found.append(f"they have at least {least:,.3g} {unit}")
    return found


@cache
def _extent(unit: str) -> tuple[float, float]:
    sizes = list(map((SIZES | UPPER_SIZES)[unit], shipped_configs()))
    return min(sizes), max(sizes)
