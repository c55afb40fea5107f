"""The single changes that help most. Each figure comes from a full run of the changed configuration."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypedDict

from ..catalogue.formats import FORMATS, native_formats
from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError, Value, spell
from ..frameworks import any_framework_runs, first_objection, framework_fixes
from ..profile import Profile
from ..result.comparison import Comparison, compare
from ..result.prediction import Prediction, predict
from ..result.verdict import ADDED_RISK_LIMIT
from ..search.alarm import MOST_OF_ALARM, share_of_alarm
from ..search.goal import TIMING_NOISE
from ..throughput.layout import Layout, plan_layout
from ..throughput.shortage import find_shortage
from ..throughput.trainer.choice import LAYOUT_KNOBS
from ..throughput.window import BUDGET_TURNS

FIGURES = ("tokens_per_s", "stability_margin", "collapse_risk", "final_reward", "dropped_share")
MOST_LISTED = 5
# Smaller effects are within what another seed would change.
LEAST_THROUGHPUT_RATIO = 1.02
LEAST_RELIEF = 0.03  # A share of `_strain`, since a short run's margins are all near 1.
# A run that holds is not offered margin at a higher price than this.
LEAST_SAFER_THROUGHPUT_RATIO = 0.5
# In rollout turns. Past this for all candidates together, they are screened on the shortest window first.
MOST_TURNS = 8_000_000


class Suggestion(TypedDict):
    change: Changes
    label: str
    followers: Changes  # Knobs that were left out, and move with the change.
    summary: dict[str, float]  # `FIGURES`, as the result will give them.
    throughput_ratio: float
    margin_gain: float
    difference: Comparison
    at_risk: bool  # Past a search's default limit on risk, or too near a logged run's alarm.


class Ranking(TypedDict):
    faster: list[Suggestion]  # By throughput, with those at risk last.
    safer: list[Suggestion]  # By margin.
    at_risk: bool  # Of the run as it is.
    shortage: str | None  # With its way out, if the run's own trainer doesn't fit or its framework objects.
    candidates: int
    tried: int  # All of them, some perhaps only on a window.


class Progress(TypedDict):
    done: int
    total: int  # Of this round.


def rank_changes(config: Config, profile: Profile, *, research: bool = False) -> Iterator[Progress | Ranking]:
    """Yields its progress before each run, so that a caller can stop, and the ranking last.

    `research` adds the formats and corrections that no framework runs.
    """
    run = predict(config, profile)
    finalists = candidates = candidate_changes(run.config, run.layout, research=research)
    if len(candidates) * run.timing.window.work_turns(config) > MOST_TURNS:
        short_run = predict(config, profile, budget_turns=0)
        finalists = _finalists(short_run, (yield from _try_each(short_run, candidates, profile, 0)))
    suggestions = yield from _try_each(run, finalists, profile, BUDGET_TURNS)
    yield {
        "faster": _faster(run, suggestions),
        "safer": _safer(run, suggestions),
        "at_risk": _is_at_risk(run),
        "shortage": _shortage(run),
        "candidates": len(candidates),
        "tried": len(candidates),
    }


def _shortage(run: Prediction) -> str | None:
    if shortage := find_shortage(run.config, run.layout.trainer):
        return f"{shortage['reason']} Only changes that make it fit are listed."
    objection = _objection(run.config)
    return objection and f"This won't start as it is. {objection} Only changes that mend it are listed."


def _objection(config: Config) -> str | None:
    try:
        return first_objection(config)
    except InputError as error:
        return str(error)


def _is_at_risk(run: Prediction) -> bool:
    return bool(run.summary["added_risk"] > ADDED_RISK_LIMIT or (share_of_alarm(run) or 0) > MOST_OF_ALARM)


def _finalists(run: Prediction, screened: list[Suggestion]) -> list[Changes]:
    listed = [*_faster(run, screened), *_safer(run, screened)]
    return list({each["label"]: each["change"] for each in listed}.values())


def _try_each(
    run: Prediction, changes: list[Changes], profile: Profile, budget_turns: float
) -> Generator[Progress, None, list[Suggestion]]:
    found = []
    for done, change in enumerate(changes):
        yield Progress(done=done, total=len(changes))
        with suppress(InputError):  # The size limit or an unmeasured format, which show only as it runs.
            changed = predict(run.config.replace(**change), profile, budget_turns=budget_turns)
            found.append(_suggest(run, change, changed, compare(changed, run, profile)))
    return found


def _suggest(run: Prediction, change: Changes, changed: Prediction, difference: Comparison) -> Suggestion:
    before, after = (each.config.model_dump() | each.layout.knobs for each in (run, changed))
    return {
        "change": change,
        "label": _describe(change, before),
        "followers": {
            name: value for name, value in after.items() if value != before[name] and name not in change
        },
        "summary": {name: changed.summary[name] for name in FIGURES},
        "throughput_ratio": difference["ratio"],
        "margin_gain": changed.summary["stability_margin"] - run.summary["stability_margin"],
        "difference": difference,
        "at_risk": _is_at_risk(changed),
    }


def _describe(change: Changes, before: dict[str, Any]) -> str:
    def one(name: str, value: Value) -> str:
        knob = KNOBS[name]
        if isinstance(value, bool):
            return f"{knob.label} {'on' if value else 'off'}"
        old, new = (
            knob.choices[str(each)] if knob.choices else spell(each) for each in (before[name], value)
        )
        return f"{knob.label}: {old} → {new}"

    labels = {name: one(name, value) for name, value in change.items()}
    if change.get("rollout_format", "") == change.get("train_format"):
        labels["rollout_format"] = f"{FORMATS[str(change['train_format'])].label} on both sides"
        del labels["train_format"]
    return ", ".join(labels.values())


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
        and _strain(one["summary"]) <= (1 - LEAST_RELIEF) * _strain(other["summary"])
    )


def _strain(summary: dict[str, float]) -> float:
    """The mismatch over the critical one."""
    return 1 - summary["stability_margin"]


def _safer(run: Prediction, suggestions: list[Suggestion]) -> list[Suggestion]:
    """Margins that differ by less than is worth listing count as equal, and the faster change wins."""
    least_ratio = 0 if _is_at_risk(run) else LEAST_SAFER_THROUGHPUT_RATIO
    least_gain = LEAST_RELIEF * _strain(run.summary)
    helpful = [
        each
        for each in suggestions
        if each["margin_gain"] > least_gain and each["throughput_ratio"] >= least_ratio
    ]
    return _best_per_knob(helpful, lambda each: (each["margin_gain"] // least_gain, each["throughput_ratio"]))


def _best_per_knob(
    suggestions: list[Suggestion], merit: Callable[[Suggestion], tuple[float, float]]
) -> list[Suggestion]:
    best: dict[str, Suggestion] = {}
    for each in sorted(suggestions, key=merit, reverse=True):
        best.setdefault(next(iter(each["change"])), each)
    return list(best.values())[:MOST_LISTED]


def candidate_changes(config: Config, layout: Layout, *, research: bool = False) -> list[Changes]:
    """Each sets one knob, or one format on both sides, with what the framework needs for it."""
    present = config.replace(**layout.knobs)
    inactive = inactive_knobs(config)
    # Someone who is past what any framework runs is doing research already.
    research = research or not any_framework_runs(config)
    mending, objection = _launchable(config, {}), _objection(config)
    found: list[Changes] = [mending] if mending and objection else []
    for wanted in _all_changes(present):
        if any(getattr(present, name) == value or name in inactive for name, value in wanted.items()):
            continue
        change = _launchable(config, wanted)
        # Where the run needs mending, that would take the credit for whatever came with it.
        if not change or change in found or (objection and change != wanted):
            continue
        if research or any_framework_runs(config.replace(**change)):
            found.append(change)
    return found + _chosen_layout(config, layout)


def _launchable(config: Config, change: Changes) -> Changes | None:
    """With its framework's fixes. None if those undo it or change the job, or the trainer doesn't fit."""
    with suppress(InputError):
        changed = config.replace(**change)
        check_conflicts(changed)
        fixes = {name: value for name, value in framework_fixes(changed).items() if value is not None}
        changed = changed.replace(**fixes)
        is_kept = not fixes.keys() & change.keys() and all(KNOBS[name].search for name in fixes)
        if is_kept and not (fixes and framework_fixes(changed)) and plan_layout(changed).trainer.fits:
            return change | fixes
    return None


def _chosen_layout(config: Config, layout: Layout) -> list[Changes]:
    """The trainer's layout as it would be chosen, in place of the one that the user set."""
    chosen = plan_layout(config.replace(**dict.fromkeys(LAYOUT_KNOBS))).trainer.knobs
    wanted = {name: value for name, value in chosen.items() if getattr(config, name) not in (None, value)}
    change = wanted and chosen != layout.trainer.knobs and _launchable(config, wanted)
    return [change] if change else []


def _all_changes(config: Config) -> Iterator[Changes]:
    for name in KNOBS:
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
