"""What a report says, whatever its format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, NamedTuple

from ...config import KNOBS, Config
from ...config.links import DEFAULT_ORIGIN, make_link
from ...config.relevance import inactive_knobs
from ...errors import InputError, quote, spell
from ...profile import Profile, shipped_profile
from ...result.comparison import Comparison, compare, describe_gain
from ...result.prediction import predict
from ...result.simulation import Result, simulate
from ...result.words import FIELDS, Field, spell_points
from ...search import Goal, split_gain
from ...search.gain import GainSplit
from ...search.parallel import in_parallel
from ..answer import Answer
from ..offer import Figures, Offer, describe_offer
from ..question import AIMS, Question
from ..words import (
    OBSTACLE_ASIDE,
    find_obstacle,
    plan_fields,
    spell_cluster,
    spell_forecast,
    spell_gain,
    spell_limits,
    spell_odds,
)
from .evidence import Launch, PublishedRun, describe_launch, describe_published, list_assumptions

MOST_SETTINGS = 6
MAX_QUESTION_CHARACTERS, MAX_TITLE_CHARACTERS = 500, 70
ORIGIN = re.compile(r"https?://[\w.:/\[\]~%-]{1,200}", re.ASCII)
MOST_NAMED_KNOBS = 3
TRAITS = ("model", "custom_model", "gpu", "custom_gpu", "gpus", "rollout_format", "train_format")
WORK = ("model", "steps", "batch_size", "group_size", "horizon", "mean_response_tokens", "turns")


class Setting(NamedTuple):
    letter: str
    name: str
    offer: Offer
    figures: Figures
    result: Result
    difference: Comparison | None  # From the first setting.
    link: str

    @property
    def config(self) -> Config:
        return self.offer.run.config

    @property
    def label(self) -> str:
        return f"{self.name} ({self.letter})"


class Line(NamedTuple):
    """A row of a table, whose cells each have a value and, under it, a range or nothing."""

    label: str
    cells: list[tuple[str, str]]


class Report(NamedTuple):
    question: str
    workload: str
    recommendation: str
    reasons: list[str]
    settings: list[Setting]
    pick: Setting
    figures: list[Line]
    knobs: list[Line]  # Those in which the settings differ.
    gain: GainSplit | None  # The pick's.
    baseline: str  # What that is a gain over.
    assumptions: list[str]
    warnings: list[str]
    published: list[PublishedRun]
    launch: Launch

    @property
    def that_start(self) -> list[Setting]:
        return [each for each in self.settings if not each.result["wont_start"]]

    @property
    def deadline_shown_s(self) -> float | None:
        """None if it is so far off that it would crush a chart of the durations."""
        most_s = max(each.figures["ranges"]["duration_s"][1] for each in self.that_start)
        deadline_s = self.pick.offer.question.deadline_s
        return deadline_s if deadline_s and deadline_s < 4 * most_s else None

    def as_json(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "recommendation": self.recommendation,
            "reasons": self.reasons,
            "pick": ascii_uppercase.index(self.pick.letter),
            "settings": [
                {"name": each.name, "link": each.link, **each.figures, "difference": each.difference}
                for each in self.settings
            ],
            "gain": self.gain,
        }


@dataclass(frozen=True)
class Options:
    origin: str = DEFAULT_ORIGIN  # Of its links.
    question: str | None = None  # In the user's own words.
    framework: str | None = None  # For the launch command.
    model_path: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.origin, str) or not ORIGIN.fullmatch(self.origin):
            raise InputError(
                f"origin can't be {quote(self.origin)}. Give an address such as {DEFAULT_ORIGIN}.",
                knob="origin",
            )
        if not isinstance(self.question, str | None) or len(self.question or "") > MAX_QUESTION_CHARACTERS:
            raise InputError(
                f"question can't be {quote(self.question)}. Give up to {MAX_QUESTION_CHARACTERS} characters.",
                knob="question",
            )


def report_on_settings(
    configs: Sequence[Config], question: Question, profile: Profile | None, goal: Goal, options: Options
) -> Report:
    """Each against the first. Those that keep to the limits and the question compete on speed."""
    if not 0 < len(configs) <= MOST_SETTINGS:
        raise InputError(f"A report takes 1 to {MOST_SETTINGS} settings, not {len(configs)}. Remove some.")
    settings = _run(configs, _name(configs), question, profile, goal, options)
    pick, recommendation, reasons = _recommend(settings)
    if differing := [name for name in WORK if len({getattr(each, name) for each in configs}) > 1]:
        reasons.append(
            f"The settings do different work ({', '.join(differing)}), so the one that trains more tokens a second "
            "need not finish first or learn as much."
        )
    first, *rest = (each.name for each in settings)
    usual = f"{' or '.join(rest)} against {first}?" if rest else f"What can we expect of {first}?"
    if rest and len(usual) > MAX_TITLE_CHARACTERS:
        usual = f"Which of these {len(settings)} settings should we use?"
    gain = split_gain(pick.offer.run, profile)
    return _assemble(settings, pick, gain, options, usual, recommendation, reasons)


def report_on_plan(
    start: Config, answer: Answer, question: Question, profile: Profile | None, options: Options
) -> Report:
    """The plan first, and then the best of each other type, and the options nearest to it in size."""
    offered, aim = (
        answer["options"],
        {"cost": "cost_usd", "gpus": "nodes", "time": "duration_s"}[question.minimize],
    )
    best_last = sorted(offered, key=lambda plan: (not plan["feasible"], dict(plan)[aim]), reverse=True)
    of_each_type = {plan["config"]["gpu"]: plan for plan in best_last}.values()
    place = answer["pick"]
    order = sorted(
        range(len(offered)), key=lambda at: (at != place, offered[at] not in of_each_type, abs(at - place))
    )
    plans = [offered[at] for at in (place, *sorted(order[1 : MOST_SETTINGS - 1]))]
    configs, names = [start.replace(**plan["knobs"]) for plan in plans], [plan["label"] for plan in plans]
    settings = _run(configs, names, question, profile, Goal(**answer["goal"]), options)
    usual = (
        f"Which setup gives the {AIMS[question.minimize].replace('setup', 'run')} {spell_limits(question)}"
    )
    changes = ", ".join(f"{name}={spell(value)}" for name, value in plans[0]["changes"].items())
    obstacle = find_obstacle(settings[0].result)
    verdict = answer["verdict"].removeprefix(obstacle).lstrip()
    reasons = [verdict, f"It changes {changes}." if changes else "It changes no other knob."]
    recommendation = f"Use {names[0]}." if answer["best"] else "No plan meets these terms."
    if obstacle:
        recommendation = f"{obstacle} Don't launch this as it is."
    return _assemble(
        settings, settings[0], answer["gain"], options, f"{usual.strip()}?", recommendation, reasons
    )


def _run(
    configs: Sequence[Config],
    names: list[str],
    question: Question,
    profile: Profile | None,
    goal: Goal,
    options: Options,
) -> list[Setting]:
    used = profile or shipped_profile()
    # One limit for all, or a reckless learning rate would raise its own.
    max_risk = min(goal.filled_in(config, used).risk_limit for config in configs)
    goal = goal.model_copy(update={"max_risk": max_risk})

    def run(place: int) -> Setting:
        config = configs[place]
        try:
            offer = Offer(predict(config, used), question, goal.filled_in(config, used), used)
        except InputError as error:
            where = f"Setting {ascii_uppercase[place]}: " * (len(configs) > 1)
            raise InputError(f"{where}{error}", knob=error.knob, fix=error.fix) from None
        link = make_link(config, profile, options.origin.rstrip("/"))
        result = simulate(config, used)
        return Setting(ascii_uppercase[place], names[place], offer, describe_offer(offer), result, None, link)

    first, *rest = in_parallel(run, range(len(configs)))
    return [
        first,
        *(each._replace(difference=compare(each.offer.run, first.offer.run, used)) for each in rest),
    ]


def _name(configs: Sequence[Config]) -> list[str]:
    """By what tells them apart: the model, the cluster and the formats, and any other knob, which may be what wins."""

    def formats(config: Config) -> str:
        sampler, trainer = config.sampler_precision.label, config.trainer_precision.label
        return sampler if sampler == trainer else f"{sampler} sampling, {trainer} training"

    if len(configs) == 1:
        return [f"{formats(configs[0])} on {spell_cluster(configs[0])}"]
    traits = (lambda config: config.model_shape.label, spell_cluster, formats)
    columns = [column for trait in traits if len(set(column := list(map(trait, configs)))) > 1]
    knobs = [
        name
        for name in KNOBS
        if name not in TRAITS and any(name in each.model_fields_set for each in configs)
    ]

    def name(place: int, config: Config) -> str:
        others = configs[:1] if place or columns else configs
        pairs = [
            f"{knob}={'auto' if value is None else 'own' if KNOBS[knob].build else spell(value)}"
            for knob in knobs
            if any((value := getattr(config, knob)) != getattr(other, knob) for other in others)
        ]
        more = f" and {len(pairs) - MOST_NAMED_KNOBS} more" * (len(pairs) > MOST_NAMED_KNOBS)
        parts = ", ".join(column[place] for column in columns), ", ".join(pairs[:MOST_NAMED_KNOBS]) + more
        return " with ".join(filter(None, parts)) or "this setting"

    return [name(*each) for each in enumerate(configs)]


def _recommend(settings: list[Setting]) -> tuple[Setting, str, list[str]]:
    """A later setting has to be clearly faster to displace an earlier one. Prices turn speed into cost."""
    faults = [f"{each.label} {fault}" for each in settings if (fault := _fault(each))]
    fit = [each for each in settings if not _fault(each)]
    if not fit:
        pick = min(
            settings,
            key=lambda each: (bool(each.result["wont_start"]), bool(each.result["alarms"]), each.offer.rank),
        )
        if len(settings) > 1:
            verdict = f"None keeps to the limits. The closest is {pick.label}."
        else:
            verdict, faults = "Don't launch this as it is.", [] if find_obstacle(pick.result) else faults
        return pick, f"{find_obstacle(pick.result)} {verdict}".lstrip(), [*faults, _outlook(pick)]

    question = fit[0].offer.question
    by_cost = question.minimize == "cost" and len({each.offer.usd_per_s for each in fit}) > 1
    rates = {each.letter: (each.offer.usd_per_s or 1) if by_cost else 1 for each in fit}
    measure = "Throughput per dollar" if by_cost else "Throughput"
    incumbent, *rivals = fit
    pick, verdict, reasons = incumbent, f"Use {incumbent.label}.", []
    if rivals:
        rival = max(rivals, key=lambda each: each.offer.run.summary["tokens_per_s"] / rates[each.letter])
        found = compare(rival.offer.run, incumbent.offer.run, incumbent.offer.profile)
        scale = rates[incumbent.letter] / rates[rival.letter]
        gain = describe_gain(scale * found["ratio"], [scale * end for end in found["ratio_range"]])
        risk = spell_points(found["risk_change"], found["risk_change_range"])
        reasons = [
            f"{rival.label} against {incumbent.label}. {measure}: {gain['words']}. Collapse risk: {risk}."
        ]
        if gain["call"] == "faster":
            pick, verdict = rival, f"Use {rival.label}."
        elif gain["call"] != "slower":
            verdict = f"Stay with {incumbent.label}: no other is clearly ahead."
    elif len(settings) == 1:
        verdict = "This setting keeps to the limits."
    return pick, verdict, [*reasons, *faults, _outlook(pick)]


def _fault(setting: Setting) -> str | None:
    offer = setting.offer
    gain = f" Its throughput against A is {setting.difference['words']}." if setting.difference else ""
    if shortage := setting.result["wont_start"]:
        return f"doesn't fit. {shortage['reason']}"
    if setting.result["alarms"]:
        return f"has the logged run's recipe. {setting.result['verdict']}"
    if miss := offer.goal.find_miss(offer.outcome):
        return f"{miss.fault}.{gain}"
    return f"doesn't finish {spell_limits(offer.question)}.{gain}" if offer.overrun > 1 else None


def _outlook(pick: Setting) -> str:
    forecast = spell_forecast(pick.figures).removeprefix("It ")
    aside = f"{OBSTACLE_ASIDE} " if find_obstacle(pick.result) else ""
    return f"{aside}{pick.label} {forecast} {spell_odds(pick.figures)}"


def _assemble(
    settings: list[Setting],
    pick: Setting,
    gain: GainSplit | None,
    options: Options,
    usual_question: str,
    recommendation: str,
    reasons: list[str],
) -> Report:
    config, offer = pick.config, pick.offer
    warned = {
        each: [s.letter for s in settings if each in s.result["warnings"]] for each in _warnings(settings)
    }
    return Report(
        question="".join(filter(str.isprintable, " ".join((options.question or "").split())))
        or usual_question,
        workload=(
            f"{config.model_shape.label} on {spell_cluster(config)}: {config.steps:,} steps of {config.batch_size:,} "
            f"prompts with {config.group_size} completions each, of up to {config.horizon:,} tokens."
        ),
        recommendation=recommendation,
        reasons=reasons,
        settings=settings,
        pick=pick,
        figures=list(_figure_lines(settings, pick)),
        knobs=list(_knob_lines(settings)),
        gain=gain,
        baseline=_describe_baseline(gain["baseline"]) if gain else spell_gain(None),
        assumptions=list_assumptions(offer, pick.result),
        warnings=[
            text if len(letters) == len(settings) else f"{', '.join(letters)}: {text}"
            for text, letters in warned.items()
        ],
        published=describe_published(pick.result),
        launch=describe_launch(config, offer.profile, options.framework, options.model_path),
    )


def _warnings(settings: list[Setting]) -> list[str]:
    return [warning for each in settings for warning in each.result["warnings"]]


def _figure_lines(settings: list[Setting], pick: Setting) -> Iterator[Line]:
    def line(name: str, field: Field) -> Iterator[Line]:
        cells = []
        for each in settings:
            value = {**each.result["summary"], **each.figures}[name]
            ends = (each.result["ranges"] | each.figures["ranges"]).get(name)
            if value is None or each.result["wont_start"]:
                cells.append(("won't start" if each.result["wont_start"] else "", ""))
            else:
                words, range_ = field.spell(value), field.spell_range(ends) if ends else ""
                cells.append((words, "" if range_ == words else range_))
        if any(value not in ("", "won't start") for value, _ in cells):
            yield Line(field.label, cells)

    if len(settings) > 1:
        yield Line("Throughput against A", [_gain_cell(each) for each in settings])
    shown = {
        "tokens_per_s": Field("Tokens a second"),
        "step_time_s": FIELDS["step_time_s"],
        **plan_fields(pick.offer.duration_s),
        **{name: FIELDS[name] for name in ("collapse_risk", "final_reward")},
    }
    for name, field in shown.items():
        yield from line(name, field)


def _gain_cell(setting: Setting) -> tuple[str, str]:
    if not setting.difference or setting.result["wont_start"]:
        return "", ""
    change, _, rest = setting.difference["words"].partition(" (")
    return change, rest.replace(")", "")


def _knob_lines(settings: list[Setting]) -> Iterator[Line]:
    inactive = [inactive_knobs(each.config) for each in settings]
    for name, knob in KNOBS.items():
        values = [each.result["config"][name] for each in settings]
        if any(value != values[0] for value in values) and not all(name in each for each in inactive):
            texts = ("none" if each is None else "own" if knob.build else spell(each) for each in values)
            yield Line(
                name, [("" if name in off else text, "") for text, off in zip(texts, inactive, strict=True)]
            )


def _describe_baseline(baseline: Mapping[str, Any]) -> str:
    knobs, speed = baseline["config"], FIELDS["tokens_per_s"].spell(baseline["summary"]["tokens_per_s"])
    placed = (
        "colocated" if knobs["placement"] == "colocated" else f"split with {knobs['sampler_gpus']} sampling"
    )
    return f"The best synchronous BF16 setup on those GPUs is {placed}, and trains {speed}."
