"""What a plan must meet: a deadline, a budget, or both, at the user's prices."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from ..config import KNOBS, MAX_GPUS, Config
from ..errors import InputError, quote, spell
from ..parsing.knobs import Knob, unique
from ..parsing.spelling import Measure, read_number, tidy

DEFAULT_CONFIDENCE = 0.8
MAX_DEADLINE_S = 3650 * 86_400
MAX_USD = 1e12
UNITS_S = {
    unit: unit_s
    for units, unit_s in (
        ("s sec second", 1),
        ("m min minute", 60),
        ("h hr hour", 3600),
        ("d day", 86_400),
        ("w wk week", 604_800),
    )
    for word in units.split()
    for unit in (word, word + "s" * (len(word) > 1))
}
DURATION_PART = re.compile(r" *([\d.,]+) *([a-z]+),?")
AIMS = {"cost": "cheapest setup", "gpus": "fewest GPUs", "time": "soonest finish"}
CONFIDENCE = Knob("Plan", "Confidence", "", bounds=(0.01, 0.99), is_share=True)
MOST_GPUS = Knob("Plan", "Most GPUs", "", bounds=(1, MAX_GPUS))
MINIMIZE = Knob("Plan", "Minimize", "", choices=AIMS)


@dataclass(frozen=True)
class Question:
    prices: Mapping[
        str, float | None
    ]  # Dollars a GPU-hour, for each type to consider. All are known or none.
    begin: datetime
    deadline_s: float | None = None
    budget_usd: float | None = None
    confidence: float = DEFAULT_CONFIDENCE  # Of meeting the deadline and the budget together.
    minimize: str = "gpus"  # A key of AIMS.
    max_gpus: int = MAX_GPUS

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"begin": self.begin.isoformat(timespec="minutes")}


def read_question(
    config: Config,
    *,
    deadline: object = None,
    budget: object = None,
    prices: Sequence[tuple[object, object]] = (),
    gpu_types: Sequence[object] = (),
    confidence: object = None,
    minimize: object = None,
    max_gpus: object = None,
    begin: object = None,
) -> Question:
    """From values as people type them. With no type of GPU named, it is `config`'s."""
    priced = unique((_read_gpu(gpu, config), _read_usd("A price", usd)) for gpu, usd in prices)
    named = dict.fromkeys(_read_gpu(gpu, config) for gpu in gpu_types)
    if priced and (unpriced := [gpu for gpu in named if gpu not in priced]):
        raise InputError(
            f"{unpriced[0]} has no price, so it can't be held against those that do. Give it one.",
            knob="prices",
        )
    start = _next_hour() if begin is None else _read_moment("begin", begin, None, time.min)
    aim = _read(MINIMIZE, "minimize", minimize, "string")
    if not priced and (budget is not None or aim == "cost"):
        raise InputError(
            "Costs need your price for a GPU-hour, since halfbyte ships none. "
            f"Give one, as in --price {config.gpu}=3.50.",
            knob="prices",
        )
    usual_aim = "time" if budget is not None and deadline is None else "cost" if priced else "gpus"
    return Question(
        prices=priced or named or {config.gpu: None},
        begin=start,
        deadline_s=None if deadline is None else _read_deadline(deadline, start),
        budget_usd=None if budget is None else _read_usd("The budget", budget, is_large=True),
        confidence=_read(CONFIDENCE, "confidence", confidence, "number") or DEFAULT_CONFIDENCE,
        minimize=aim or usual_aim,
        max_gpus=_read(MOST_GPUS, "max_gpus", max_gpus, "integer") or MAX_GPUS,
    )


def _read(knob: Knob, name: str, value: object, kind: str) -> Any:
    return None if value is None else knob.read(name, value, kind)


def _read_gpu(typed: object, config: Config) -> str:
    return str(_read(KNOBS["gpu"], "gpu", typed, "string") or config.gpu)


def _read_usd(what: str, value: Any, *, is_large: bool = False) -> float:
    """In a large sum, a comma groups the digits."""
    readings = [value] if type(value) in (int, float) else []
    if isinstance(value, str):
        text = re.sub(r"\$|usd|/(h|hr|hour)$", "", tidy(value).lower()).strip()
        scale = {"k": 1e3, "m": 1e6}.get(text[-1:], 1)
        numeral = text.removesuffix(text[-1:] * (scale > 1))
        readings = [scale * each for each in read_number(numeral, Measure(is_count=is_large and scale == 1))]
    knob = "budget" if is_large else "prices"
    if len(readings) > 1:
        options = " or ".join(map(spell, readings))
        raise InputError(f"{what} is {quote(value)}, which could mean {options}. Write it out.", knob=knob)
    if not readings or not 0 < readings[0] <= MAX_USD:
        example = "20000 or 20k" if is_large else "3.50"
        raise InputError(f"{what} can't be {quote(value)}. Give dollars above 0, as in {example}.", knob=knob)
    return float(readings[0])


def _read_deadline(value: Any, begin: datetime) -> float:
    """A duration, a moment, or the end of a day. A JSON number is in seconds."""
    span_s = value if type(value) in (int, float) else _read_duration(value)
    if span_s is None:
        span_s = (_read_moment("deadline", value, begin.tzinfo, time(23, 59)) - begin).total_seconds()
    if not 0 < span_s <= MAX_DEADLINE_S:
        raise InputError(
            f"deadline can't be {quote(value)}. Give one within ten years after the run begins, "
            f"which is {begin:%Y-%m-%d %H:%M}.",
            knob="deadline",
        )
    return float(span_s)


def _read_duration(value: object) -> float | None:
    text = tidy(value).lower() if isinstance(value, str) and len(value) < 100 else ""
    parts = [
        (read_number(number, Measure(is_count=UNITS_S.get(unit) == 1)), unit)
        for number, unit in DURATION_PART.findall(text)
    ]
    if not parts or DURATION_PART.sub("", text) or any(len(n) != 1 or u not in UNITS_S for n, u in parts):
        return None
    return sum(readings[0] * UNITS_S[unit] for readings, unit in parts)


def _read_moment(name: str, value: object, zone: tzinfo | None, time_of_day: time) -> datetime:
    """With no zone of its own, it is in `zone`, or else in this machine's."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text := tidy(str(value)))
        with suppress(ValueError):
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        if 2000 <= moment.year < 3000:
            return moment if moment.tzinfo else moment.replace(tzinfo=zone) if zone else moment.astimezone()
    duration = "a duration such as 5d or 36h, or " * (name == "deadline")
    raise InputError(
        f"{name} can't be {quote(value)}. Give {duration}a date such as 2027-03-15 or 2027-03-15T18:00.",
        knob=name,
    )


def _next_hour() -> datetime:
    """Not this very moment, so that asking again gives the same answer."""
    return datetime.now().astimezone().replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
