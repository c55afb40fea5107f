"""The single changes that help most. Each figure comes from a full run of the changed configuration."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypedDict

from ..catalogue.formats import native_formats
from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError, Value
from ..profile import Profile
from ..result.prediction import Prediction, predict
from ..result.verdict import ADDED_RISK_LIMIT
from ..search.goal import TIMING_NOISE
from ..throughput.layout import Layout, plan_layout
from ..throughput.shortage import find_shortage

FIGURES = ("tokens_per_s", "stability_margin", "collapse_risk", "final_reward", "dropped_share")
MOST_LISTED = 5
# Smaller effects are within what another seed would change.
LEAST_THROUGHPUT_RATIO = 1.02
LEAST_MARGIN_GAIN = 0.01
# A run that holds is not offered margin at a higher price than this.
LEAST_SAFER_THROUGHPUT_RATIO = 0.5
# Work is counted in rollout turns, of which a core simulates 3 to 10 million a second.
SCREENING_WORK = 6_000_000
MOST_WORK = 60_000_000
DRIFT_WORK_PER_STEP = 200
# Tried before the other knobs, in case the budget cuts the list short.
WEIGHTIEST = (
    *("off_policy", "sampler_gpus", "sampler_tp", "sync_interval"),
    *("max_concurrent", "kv_memory_fraction", "bf16_last_fraction", "kv_format"),
)


class Suggestion(TypedDict):
    change: Changes
    label: str
    followers: Changes  # Knobs that were left out, and move with the change.
    summary: dict[str, float]  # `FIGURES`, as the result will give them.
    throughput_ratio: float
    margin_gain: float
    at_risk: bool  # Whether `added_risk` is above `ADDED_RISK_LIMIT`.


class Ranking(TypedDict):
    faster: list[Suggestion]  # By throughput, with those at risk last.
    safer: list[Suggestion]  # By margin.
    at_risk: bool  # Of the run as it is.
    shortage: str | None  # With its way out, if the run's own trainer doesn't fit.
    candidates: int
    tried: int  # Fewer than `candidates` only for a very large run.


class Progress(TypedDict):
    done: int
    total: int  # Of this round.


def rank_changes(config: Config, profile: Profile) -> Iterator[Progress | Ranking]:
    """Yields its progress before each run, so that a caller can stop, and the ranking last.

    A large run screens the candidates on fewer steps, and runs only the best of them in full.
    """
    run = predict(config, profile)
    candidates = candidate_changes(run.config, run.layout)
    short = config.replace(steps=_screening_steps(config, len(candidates) or 1))
    if short.steps < config.steps / 2:
        tried = _affordable(short, candidates)
        short_run = predict(short, profile)
        screened = yield from _try_each(short_run, tried, profile)
        finalists = _affordable(config, _finalists(short_run, screened))
    else:
        tried = finalists = _affordable(config, candidates)
    suggestions = yield from _try_each(run, finalists, profile)
    yield {
        "faster": _faster(run, suggestions),
        "safer": _safer(run, suggestions),
        "at_risk": _is_at_risk(run),
        "shortage": _shortage(run),
        "candidates": len(candidates),
        "tried": len(tried),
    }


def _shortage(run: Prediction) -> str | None:
    shortage = find_shortage(run.config, run.layout.trainer)
    return f"{shortage['reason']} Only changes that make it fit are listed." if shortage else None


def _work_per_step(config: Config) -> float:
    return config.batch_size * config.group_size * config.oversampling * config.turns + DRIFT_WORK_PER_STEP


def _screening_steps(config: Config, runs: int) -> int:
    """Never so few that the ramp is most of the run."""
    steps = max(int(SCREENING_WORK / _work_per_step(config) / runs), 8 * (config.off_policy + 2))
    return min(config.steps, steps)


def _affordable(config: Config, changes: list[Changes]) -> list[Changes]:
    return changes[: max(2, int(MOST_WORK / _work_per_step(config) / config.steps))]


def _is_at_risk(run: Prediction) -> bool:
    return bool(run.summary["added_risk"] > ADDED_RISK_LIMIT)


def _finalists(run: Prediction, screened: list[Suggestion]) -> list[Changes]:
    """The two lists in turn, so that a cut leaves the best of each."""
    ranked = sorted(
        [*enumerate(_faster(run, screened)), *enumerate(_safer(run, screened))], key=lambda pair: pair[0]
    )
    return list({each["label"]: each["change"] for _, each in ranked}.values())


def _try_each(
    run: Prediction, changes: list[Changes], profile: Profile
) -> Generator[Progress, None, list[Suggestion]]:
    found = []
    for done, change in enumerate(changes):
        yield Progress(done=done, total=len(changes))
        with suppress(InputError):  # The size limit or an unmeasured format, which show only as it runs.
            found.append(_suggest(run, change, predict(run.config.replace(**change), profile)))
    return found


def _suggest(run: Prediction, change: Changes, changed: Prediction) -> Suggestion:
    before, after = (each.config.model_dump() | each.layout.knobs for each in (run, changed))
    return {
        "change": change,
        "label": _describe(change, before),
        "followers": {
            name: value for name, value in after.items() if value != before[name] and name not in change
        },
        "summary": {name: changed.summary[name] for name in FIGURES},
        "throughput_ratio": changed.summary["tokens_per_s"] / run.summary["tokens_per_s"],
        "margin_gain": changed.summary["stability_margin"] - run.summary["stability_margin"],
        "at_risk": _is_at_risk(changed),
    }


def _describe(change: Changes, before: dict[str, Any]) -> str:
    name, value = next(iter(change.items()))
    knob = KNOBS[name]
    if isinstance(value, bool):
        return f"{knob.label} {'on' if value else 'off'}"
    old, new = (knob.choices[str(each)] if knob.choices else f"{each:g}" for each in (before[name], value))
    return f"{new} on both sides" if len(change) > 1 else f"{knob.label}: {old} → {new}"


def _faster(run: Prediction, suggestions: list[Suggestion]) -> list[Suggestion]:
    """A run that holds is offered a risky change only if it beats every safe one."""
    helpful = [each for each in suggestions if each["throughput_ratio"] >= LEAST_THROUGHPUT_RATIO]
    if not _is_at_risk(run):
        best_safe = max((each["throughput_ratio"] for each in helpful if not each["at_risk"]), default=0)
        helpful = [each for each in helpful if not each["at_risk"] or each["throughput_ratio"] > best_safe]
    helpful = [each for each in helpful if not any(_is_as_fast_and_safer(other, each) for other in helpful)]
    return _best_per_knob(helpful, lambda each: (not each["at_risk"], each["throughput_ratio"]))


def _is_as_fast_and_safer(one: Suggestion, other: Suggestion) -> bool:
    """Among the values of one knob, of which only one is listed."""
    return (
        next(iter(one["change"])) == next(iter(other["change"]))
        and one["throughput_ratio"] >= (1 - TIMING_NOISE) * other["throughput_ratio"]
        and one["margin_gain"] >= other["margin_gain"] + LEAST_MARGIN_GAIN
    )


def _safer(run: Prediction, suggestions: list[Suggestion]) -> list[Suggestion]:
    """Margins that differ by less than is worth listing count as equal, and the faster change wins."""
    least_ratio = 0 if _is_at_risk(run) else LEAST_SAFER_THROUGHPUT_RATIO
    helpful = [
        each
        for each in suggestions
        if each["margin_gain"] >= LEAST_MARGIN_GAIN and each["throughput_ratio"] >= least_ratio
    ]
    return _best_per_knob(
        helpful, lambda each: (each["margin_gain"] // LEAST_MARGIN_GAIN, each["throughput_ratio"])
    )


def _best_per_knob(
    suggestions: list[Suggestion], merit: Callable[[Suggestion], tuple[float, float]]
) -> list[Suggestion]:
    best: dict[str, Suggestion] = {}
    for each in sorted(suggestions, key=merit, reverse=True):
        best.setdefault(next(iter(each["change"])), each)
    return list(best.values())[:MOST_LISTED]


def candidate_changes(config: Config, layout: Layout) -> list[Changes]:
    """Those that usually matter most come first. Each sets one knob, or one format on both sides."""
    present = config.replace(**layout.knobs)
    inactive = inactive_knobs(config)
    found: list[Changes] = []
    for change in _all_changes(present):
        moves_all = all(
            getattr(present, name) != value and name not in inactive for name, value in change.items()
        )
        if moves_all and change not in found and _can_run(config, change):
            found.append(change)
    return found


def _all_changes(config: Config) -> Iterator[Changes]:
    for name in dict.fromkeys((*WEIGHTIEST, *KNOBS)):
        yield from ({name: value} for value in _values(name, config))

    formats = native_formats(config.gpu_figures)
    for name in formats:
        yield {"rollout_format": name, "train_format": name}
        yield {"rollout_format": name}
    for name in (config.rollout_format, "bf16"):
        if name in formats:
            yield {"train_format": name}


def _values(name: str, config: Config) -> Iterable[Value]:
    knob, current = KNOBS[name], getattr(config, name)
    if callable(knob.why):
        return knob.why(config)
    if knob.why and knob.bounds and current is not None:
        below = [stop for stop in knob.stops if stop < current]
        above = [stop for stop in knob.stops if stop > current]
        return below[-1:] + above[:1]
    return knob.values if knob.why else ()


def _can_run(config: Config, change: Changes) -> bool:
    try:
        changed = config.replace(**change)
        check_conflicts(changed)
        return plan_layout(changed).trainer.fits
    except InputError:
        return False
