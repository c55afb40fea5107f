"""What a search is after, and how that orders its trials."""

import math
from typing import NamedTuple

from ..knobs import Knob, Knobs

# In shares of the speed. They settle near ties: for the user's own settings, and for the lower risk.
PRICE_OF_A_CHANGE = 0.001
PRICE_OF_THE_WHOLE_LIMIT = 0.002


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


class Goal(Knobs):
    max_risk: float = Knob(
        "Search",
        "Risk limit",
        "The highest collapse risk that the best point may have.",
        bounds=(0, 1),
        is_share=True,
    ).field(0.1)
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

    def speed(self, figures: Figures) -> float:
        """The objective, turned so that more is better. It is 0 for a run that misses the target."""
        if self.objective == "throughput":
            return figures.tokens_per_s
        return 1 / figures.time_to_reward_s if figures.time_to_reward_s else 0.0

    def rank(self, figures: Figures, changes: int) -> Rank:
        risk, margin, speed = figures.collapse_risk, figures.stability_margin, self.speed(figures)
        if risk > self.max_risk:
            return Rank(False, False, -risk, margin)
        if not speed:
            return Rank(False, True, figures.peak_reward, margin)
        price = PRICE_OF_A_CHANGE * changes + PRICE_OF_THE_WHOLE_LIMIT * risk / (self.max_risk or 1)
        return Rank(True, True, math.log(speed) - price, margin)
