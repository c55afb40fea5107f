"""One setup held against the question: what it takes, what it costs, and its chance of being in time."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from ..profile import Profile
from ..result.prediction import Prediction
from ..result.ranges import RANGE_QUANTILES, draw_durations
from ..result.time_errors import Vector
from ..search import Goal
from ..search.goal import Figures as Outcome
from .question import Question

# Where time alone counts, twice the GPUs must save about 1% of it, or noise would choose the largest cluster.
PRICE_OF_SIZE = 0.015
AWKWARD = 1.25


@dataclass(frozen=True)
class Offer:
    run: Prediction
    question: Question
    goal: Goal
    profile: Profile

    @property
    def gpus(self) -> int:
        return self.run.config.gpus

    @property
    def duration_s(self) -> float:
        return float(self.run.summary["duration_s"])

    @cached_property
    def durations_s(self) -> Vector:
        return draw_durations(self.run, self.profile)

    @property
    def usd_per_s(self) -> float | None:
        price = self.question.prices.get(self.run.config.gpu)
        return price and price * self.gpus / 3600

    @property
    def cost_usd(self) -> float | None:
        return self.usd_per_s and self.usd_per_s * self.duration_s

    @property
    def affordable_s(self) -> float | None:
        return self.question.budget_usd and self.usd_per_s and self.question.budget_usd / self.usd_per_s

    def chance_within(self, limit_s: float | None) -> float | None:
        return None if limit_s is None else float((self.durations_s <= limit_s).mean())

    @cached_property
    def overrun(self) -> float:
        """The time needed at the asked confidence, over what deadline and budget allow. Up to 1 is within them."""
        allowed_s = min(self.question.deadline_s or math.inf, self.affordable_s or math.inf)
        return self.sure_s / allowed_s

    @cached_property
    def sure_s(self) -> float:
        return float(np.quantile(self.durations_s, self.question.confidence, method="inverted_cdf"))

    @cached_property
    def outcome(self) -> Outcome:
        return self.goal.read(self.run)

    @property
    def is_safe(self) -> bool:
        """Within the limits on risk and reward."""
        return self.run.layout.trainer.fits and self.goal.is_met(self.outcome)

    @property
    def is_feasible(self) -> bool:
        return self.is_safe and self.overrun <= 1

    def is_awkward(self, beside: "Offer") -> bool:
        """Much slower than its size explains, as when a framework can't lay out the other's setup on it."""
        return self.duration_s > AWKWARD * beside.duration_s * max(1, beside.gpus / self.gpus)

    def could_beat(self, lead: "Offer", faster: float, beside: "Offer | None" = None) -> bool:
        """If it were so many times faster. With `beside`, a size between the two, which had the best of each."""
        overrun = min(self.overrun, (beside or self).overrun)
        if not lead.is_feasible:
            return not lead.is_safe or overrun <= faster * lead.overrun
        gain = 1 if self.question.minimize == "gpus" else faster
        return overrun <= faster and min(self.burden, (beside or self).burden) < gain * lead.burden

    @property
    def burden(self) -> float:
        """What the question minimizes."""
        by_aim = {
            "cost": self.cost_usd,
            "gpus": self.gpus,
            "time": self.duration_s * self.gpus**PRICE_OF_SIZE,
        }
        return by_aim[self.question.minimize] or 0

    @cached_property
    def rank(self) -> tuple[float, ...]:
        """Lower is better. An offer that misses is ranked by how far."""
        if not self.is_safe:
            return (
                2,
                round(max(self.goal.load(self.run, self.outcome), 1), 1),
                max(self.overrun, 1),
                self.burden,
            )
        if self.overrun > 1:
            return 1, self.overrun * self.gpus**PRICE_OF_SIZE
        return 0, self.burden, self.cost_usd or self.duration_s


class Figures(TypedDict):
    """None stands for what the question gives no price, deadline or budget for."""

    duration_s: float
    finish: str  # A date, where the run begins.
    gpu_hours: float
    cost_usd: float | None
    on_time_chance: float | None
    within_budget_chance: float | None
    collapse_risk: float
    final_reward: float
    ranges: dict[str, list[Any]]
    feasible: bool


def describe_offer(offer: Offer) -> Figures:
    summary, question = offer.run.summary, offer.question
    ends_s = np.quantile(offer.durations_s, RANGE_QUANTILES).tolist()

    def finish(duration_s: float) -> str:
        room_s = (date.max - question.begin.date()).days * 86_400 - 86_400
        return (question.begin + timedelta(seconds=min(duration_s, room_s))).date().isoformat()

    ranges: dict[str, list[Any]] = {
        "duration_s": ends_s,
        "finish": list(map(finish, ends_s)),
        "gpu_hours": [end_s * offer.gpus / 3600 for end_s in ends_s],
    }
    if usd_per_s := offer.usd_per_s:
        ranges["cost_usd"] = [end_s * usd_per_s for end_s in ends_s]
    return {
        "duration_s": offer.duration_s,
        "finish": finish(offer.duration_s),
        "gpu_hours": summary["gpu_hours"],
        "cost_usd": offer.cost_usd,
        "on_time_chance": offer.chance_within(question.deadline_s),
        "within_budget_chance": offer.chance_within(offer.affordable_s),
        "collapse_risk": summary["collapse_risk"],
        "final_reward": summary["final_reward"],
        "ranges": ranges,
        "feasible": offer.is_feasible,
    }
