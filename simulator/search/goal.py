"""What a search is after, and how that orders its trials."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from ..parsing.knobs import Knob, Knobs

# Speeds within this share of one another count as equal: another seed moves them about as much.
TIMING_NOISE = 0.01
# In shares of the speed. They lead a search through near ties: to the user's own settings, and to safety.
PRICE_OF_A_CHANGE = 0.001
PRICE_OF_THE_WHOLE_LIMIT = 0.002
MARGIN_FOR_A_CHANGE = 0.01  # Among equal speeds, what a changed knob must add to the margin.


class Figures(NamedTuple):
    tokens_per_s: float
    collapse_risk: float
    stability_margin: float
    peak_reward: float  # Of the median run, like the next.
    time_to_reward_s: float | None  # None without a target, or if the run never gets there.


class Rank(NamedTuple):
    """Higher is better, and any point that meets the goal is above all that don't."""

    meets_goal: bool
    within_limit: bool
    merit: float
    stability_margin: float
    changes: int


class Contender(Protocol):
    @property
    def figures(self) -> Figures: ...
    @property
    def rank(self) -> Rank: ...


Chosen = TypeVar("Chosen", bound=Contender)


class Goal(Knobs):
    max_risk: float | None = Knob(
        "Search",
        "Risk limit",
        "The highest collapse risk that the best point may have. Left out, it is a little over synchronous BF16's.",
        bounds=(0, 1),
        is_share=True,
    ).field(None)
    objective: str = Knob(
        "Search",
        "Objective",
        "The most tokens a second, or the least wall time to a target reward.",
        choices={"throughput": "Throughput", "time_to_reward": "Time to reward"},
    ).field("throughput")
    target_reward: float | None = Knob(
        "Search",
        "Target reward",
        "Left out, it is what synchronous BF16 reaches in half of the steps.",
        bounds=(0, 1),
        is_share=True,
    ).field(None)

    @property
    def limit(self) -> float:
        """A search fills in `max_risk` before it starts."""
        return 1.0 if self.max_risk is None else self.max_risk

    def speed(self, figures: Figures) -> float:
        """The objective, turned so that more is better. It is 0 for a run that misses the target."""
        if self.objective == "throughput":
            return figures.tokens_per_s
        return 1 / figures.time_to_reward_s if figures.time_to_reward_s else 0.0

    def rank(self, figures: Figures, changes: int) -> Rank:
        risk, margin, speed = figures.collapse_risk, figures.stability_margin, self.speed(figures)
        if risk > self.limit:
            return Rank(False, False, -risk, margin, changes)
        if not speed:
            return Rank(False, True, figures.peak_reward, margin, changes)
        price = PRICE_OF_A_CHANGE * changes + PRICE_OF_THE_WHOLE_LIMIT * risk / (self.limit or 1)
        return Rank(True, True, math.log(speed) - price + TIMING_NOISE * margin, margin, changes)

    def choose(self, contenders: Sequence[Chosen]) -> Chosen:
        """Of those that meet the goal and are as fast as the best, the one with the largest margin."""
        best = max(contenders, key=lambda each: each.rank)
        least_speed = (1 - TIMING_NOISE) * self.speed(best.figures)
        tied = [
            each for each in contenders if each.rank.meets_goal and self.speed(each.figures) >= least_speed
        ]
        return max(
            tied,
            key=lambda each: (
                each.rank.stability_margin - MARGIN_FOR_A_CHANGE * each.rank.changes,
                each.rank,
            ),
            default=best,
        )
