"""How far a result can be trusted: its 80% ranges, and where it lies outside the published runs."""

from collections.abc import Callable, Collection
from functools import cache

import numpy as np

from ..catalogue.cases import shipped_cases
from ..catalogue.formats import FORMATS
from ..config import Config
from ..data import TUNED_STABILITY, TUNED_TIME
from ..profile import Profile
from ..throughput.fitted_run import is_near
from ..throughput.timing import Timing
from .nearest import shipped_configs
from .prediction import Prediction
from .time_errors import (
    SOURCES,
    Exposure,
    Vector,
    draw_errors,
    draw_lengths,
    find_exposure,
    find_spreads,
    is_length_unknown,
)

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
RANGE_QUANTILES = (0.1, 0.9)
UNTIMED_SIZES = ("as the learning rate", "steps")  # These don't bear on a step's time.


def estimate_ranges(run: Prediction, profile: Profile) -> dict[str, list[float]]:
    """About 80% of the published runs fell within such a range, when the fit left their study out."""
    summary = run.summary
    times, lengths = _draw_alone(run, profile)
    slower, faster = (np.quantile(draws, RANGE_QUANTILES) for draws in (times, lengths / times))
    duration_s = _slowed(run, slower)
    gap = TUNED_STABILITY["range_factors"]["gap"] ** np.array([-1, 1])
    factors = {
        "step_time_s": slower,
        "tokens_per_s": faster,
        "tokens_per_s_per_gpu": faster,
        "duration_s": duration_s / summary["duration_s"],
        "gpu_hours": duration_s / summary["duration_s"],
        "logprob_gap": gap,
        "kl": gap**2,
    }
    return {name: (summary[name] * ends).tolist() for name, ends in factors.items()}


def draw_durations(run: Prediction, profile: Profile) -> Vector:
    """What the real `duration_s` may be: the draws behind its range."""
    return _slowed(run, _draw_alone(run, profile)[0])


def _slowed(run: Prediction, factors: Vector) -> Vector:
    """The pauses are the user's own figures."""
    steps_s = run.timing.series["step_time_s"].sum()
    return np.asarray(run.summary["duration_s"] + steps_s * (factors - 1))


def _draw_alone(run: Prediction, profile: Profile) -> tuple[Vector, Vector]:
    """A range has no other setting to differ from, and so doesn't jitter as a slider moves."""
    exposure = find_exposure(run.config, run.timing)._replace(settings=(0,) * len(SOURCES))
    return _draw_factors(run.config, profile, exposure)


def draw_throughputs(config: Config, timing: Timing, profile: Profile) -> Vector:
    """What the real `tokens_per_s` may be. Draws of two runs pair up: in their ratio, shared error cancels."""
    times, lengths = _draw_factors(config, profile, find_exposure(config, timing))
    return np.asarray(timing.summary["tokens_per_s"] * lengths / times)


def _draw_factors(config: Config, profile: Profile, exposure: Exposure) -> tuple[Vector, Vector]:
    """On the step time, and on the mean length."""
    is_covered = not (_untimed(config) or _unseen_sizes(config, UNTIMED_SIZES))
    errors = draw_errors(exposure, find_spreads(config, profile, is_covered=is_covered))
    lengths = is_length_unknown(config, profile) * draw_lengths()
    return np.exp(errors + exposure.shares[:2].sum() * lengths), np.exp(lengths)


def list_unknowns(config: Config, profile: Profile) -> list[str]:
    """What widens the ranges of times, the largest first."""
    found = []
    if is_length_unknown(config, profile):
        found.append(
            "The largest unknown is the mean length, which is left out and taken as half the horizon. "
            "That can be ten times too long for a base model: set mean_response_tokens."
        )
    if profile.fitted_run and is_near(config, profile.fitted_run):
        return found
    if config.turns > 1:
        found.append("No timed run has several turns, so their cost is unmeasured, and the range is wider.")
    if config.framework == "generic":
        found.append("Stacks differ for reasons that no knob holds. Set framework, or fit a log of your own.")
    elif config.framework not in TUNED_TIME["constants"]:
        found.append(
            f"Too few published runs time {config.framework} to measure its overhead. Fit a log of your own."
        )
    else:
        found.append("Versions and clusters differ for reasons that no knob holds. Fit a log of your own.")
    return found


def coverage_warnings(config: Config) -> list[str]:
    uncovered = [*_untimed(config), *_unseen_choices(config), *_unseen_sizes(config)]
    if not uncovered:
        return []
    return [
        f"This lies outside the published runs that the model was checked on ({'; '.join(uncovered)}), "
        "so the ranges may be too narrow."
    ]


def _untimed(config: Config) -> list[str]:
    seen = _timed_gpus_and_formats()
    labels = [] if config.gpu in seen else [config.gpu_figures.label]
    formats = dict.fromkeys((config.rollout_format, config.train_format))
    labels += [FORMATS[name].label for name in formats if name not in seen]
    return [f"none was timed with {' or '.join(labels)}"] if labels else []


@cache
def _timed_gpus_and_formats() -> set[str]:
    timed = [each for case, each in zip(shipped_cases(), shipped_configs(), strict=True) if case.is_timed]
    return {name for each in timed for name in (each.gpu, each.rollout_format, each.train_format)}


def _unseen_choices(config: Config) -> list[str]:
    return [
        f"none has {knob}={getattr(config, knob)}"
        for knob in ("kv_format", "optimizer")
        if getattr(config, knob) not in {getattr(each, knob) for each in shipped_configs()}
    ]


def _unseen_sizes(config: Config, ignored: Collection[str] = ()) -> list[str]:
    found = []
    for unit, size_of in (SIZES | UPPER_SIZES).items():
        if unit in ignored:
            continue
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
