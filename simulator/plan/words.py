"""Plans in words, for the terminal and the report alike."""

import math
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

from ..config import Config
from ..result.simulation import Result
from ..result.words import FIELDS, Field, spell_duration, spell_number, spell_risk, time_unit
from ..search.gain import GainSplit
from .offer import Offer
from .question import Question


def spell_usd(usd: float) -> str:
    """To three digits, since the range is never narrower."""
    return f"${float(f'{usd:.3g}'):,.0f}" if usd >= 100 else f"${usd:.2f}"


def spell_date(iso: Any) -> str:
    day = date.fromisoformat(iso)
    return f"{day:%b}\N{NO-BREAK SPACE}{day.day}"


def spell_cluster(config: Config) -> str:
    return f"{config.gpus:,} x {config.gpu_figures.label}"


OBSTACLE_ASIDE = "The forecast that follows doesn't count that."


def plan_fields(duration_s: float) -> dict[str, Field]:
    """Every duration is in the unit that suits this one, so that they can be compared at a glance."""
    unit, unit_s = time_unit(duration_s)
    return {
        "duration_s": FIELDS["duration_s"]._replace(
            spell=lambda time_s: f"{spell_number(time_s / unit_s)} {unit}"
        ),
        "finish": Field("Finish date", spell_date),
        "gpu_hours": Field("GPU-hours", lambda hours: spell_number(float(f"{hours:.3g}"))),
        "cost_usd": Field("Cost", spell_usd),
        "on_time_chance": Field("Chance of making the deadline", spell_risk),
        "within_budget_chance": Field("Chance of keeping to the budget", spell_risk),
    }


def spell_needs(offer: Offer) -> str:
    """The deadline and budget that it would keep, if it misses those given. Rounded up, so that they do suffice."""

    def rounded_up(value: float) -> float:
        digit = max(0.01, 10.0 ** (math.floor(math.log10(value)) - 2))
        return math.ceil(value / digit) * digit

    needs, (_, unit_s) = [], time_unit(offer.sure_s)
    if offer.sure_s > (offer.question.deadline_s or math.inf):
        needs.append(spell_duration(unit_s * rounded_up(offer.sure_s / unit_s)))
    if offer.usd_per_s and offer.sure_s > (offer.affordable_s or math.inf):
        needs.append(spell_usd(rounded_up(offer.sure_s * offer.usd_per_s)))
    return " and ".join(needs)


def spell_limits(question: Question) -> str:
    """Such as "within 5 days, with 80% confidence". Empty if there are none."""
    limits = []
    if question.deadline_s:
        limits.append(spell_duration(question.deadline_s))
    if question.budget_usd:
        limits.append(f"${question.budget_usd:,.2f}".removesuffix(".00"))
    return f"within {' and '.join(limits)}, with {100 * question.confidence:g}% confidence" if limits else ""


def spell_dates(question: Question) -> str:
    due = question.deadline_s and question.begin + timedelta(seconds=question.deadline_s)
    return f"The run begins at {question.begin:%Y-%m-%d %H:%M %Z}".rstrip() + (
        f", and is due at {due:%Y-%m-%d %H:%M}." if due else "."
    )


def spell_forecast(figures: Mapping[str, Any]) -> str:
    def ranged(name: str) -> str:
        field = plan_fields(figures["duration_s"])[name]
        return f"{field.spell(figures[name])} ({field.spell_range(figures['ranges'][name])})"

    cost = f", and costs {ranged('cost_usd')}" if figures["cost_usd"] else ""
    return f"It takes {ranged('duration_s')}{cost}."


def spell_odds(figures: Mapping[str, Any]) -> str:
    chances = {
        "making the deadline": figures["on_time_chance"],
        "keeping to the budget": figures["within_budget_chance"],
        "collapse": figures["collapse_risk"],
    }
    first, *rest = (
        f"of {what} is {spell_risk(share)}" for what, share in chances.items() if share is not None
    )
    return f"The chance {', '.join([first, *rest[:-1]])}{''.join(f', and {last}' for last in rest[-1:])}."


def spell_gain(gain: GainSplit | None) -> str:
    if gain is None:
        return "No synchronous BF16 setup starts on these GPUs."
    total = f"Throughput against the best synchronous BF16 setup on these GPUs: {gain['total']['words']}."
    if not (gain["asynchrony"] and gain["precision"]):
        return total
    return f"{total} From asynchrony: {gain['asynchrony']['words']}. From precision: {gain['precision']['words']}."


def find_obstacle(result: Result) -> str:
    """An alarm, or why the run won't start, if either holds. It outranks any forecast, and so comes first."""
    return result["verdict"] if result["alarms"] or result["wont_start"] else ""
