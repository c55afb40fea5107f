"""What a search is after, and how that orders its trials."""

import math
from typing import NamedTuple

import numpy as np

from ..config import Config
from ..factors.refit import refitted
from ..parsing.knobs import Knob, Knobs
from ..profile import Profile
from ..result.baseline import synchronous_bf16
from ..result.prediction import Prediction
from ..result.verdict import ADDED_RISK_LIMIT
from ..stability.forecast import Forecast
from ..stability.mismatch import no_lag
from .alarm import MOST_OF_ALARM, share_of_alarm

# Speeds within this share of one another count as equal: another seed moves them about as much.
TIMING_NOISE = 0.01


class Figures(NamedTuple):
    tokens_per_s: float
    collapse_risk: float
    added_risk: float
    stability_margin: float
    final_reward: float  # Of the median run, like the next two.
    peak_reward: float
    time_to_reward_s: float | None  # None without a target, or if the run never gets there.
    share_of_alarm: float | None = None  # As `share_of_alarm` gives it.


class Miss(NamedTuple):
    fault: str  # It follows a setting's name.
    remedy: str


def share(label: str, help: str) -> Knob:
    return Knob("Search", label, help, bounds=(0, 1), is_share=True)


class Goal(Knobs):
    """A search works with `filled_in`, which leaves out nothing that its objective needs."""

    max_risk: float | None = share(
        "Risk limit",
        "The highest collapse risk that the best point may have. Left out, it is a little over synchronous BF16's.",
    ).field(None)
    max_reward_loss: float = share(
        "Reward to give up", "The share of the baseline's final reward that the best point may lose."
    ).field(0.05)
    baseline_reward: float | None = share(
        "Baseline reward", "Left out, it is the final reward of synchronous BF16."
    ).field(None)
    objective: str = Knob(
        "Search",
        "Objective",
        "The most tokens a second, or the least wall time to a target reward.",
        choices={"throughput": "Throughput", "time_to_reward": "Time to reward"},
    ).field("throughput")
    target_reward: float | None = share(
        "Target reward", "Left out, it is what synchronous BF16 reaches in half of the steps."
    ).field(None)

    def filled_in(self, config: Config, profile: Profile) -> "Goal":
        # The user's own correction sets the pace of learning that they expect.
        baseline = synchronous_bf16(config).replace(importance_correction=config.importance_correction)
        forecast = Forecast(baseline, refitted(profile), no_lag(baseline))
        usual = {
            "max_risk": min(1.0, forecast.baseline_risk + ADDED_RISK_LIMIT),
            "baseline_reward": float(forecast.reward[-1]),
        }
        if self.objective == "time_to_reward":  # Half of the steps leave slower learners room to get there.
            usual["target_reward"] = math.floor(100 * forecast.reward[: (config.steps + 1) // 2].max()) / 100
        return self.model_copy(update={name: usual[name] for name in usual if getattr(self, name) is None})

    @property
    def risk_limit(self) -> float:
        return 1.0 if self.max_risk is None else self.max_risk

    @property
    def least_reward(self) -> float:
        return (1 - self.max_reward_loss) * (self.baseline_reward or 0)

    def read(self, run: Prediction) -> Figures:
        reward, target = run.stability.reward, self.target_reward
        peak_reward, time_s = float(reward.max()), None
        if target is not None and peak_reward >= target:
            first = int(np.argmax(reward >= target))
            around = slice(max(0, first - 1), first + 1)
            time_s = float(np.interp(target, reward[around], run.timing.series["time_s"][around]))
        summarized = (run.summary[name] for name in Figures._fields[:-3])
        return Figures._make((*summarized, peak_reward, time_s, share_of_alarm(run)))

    def speed(self, figures: Figures) -> float:
        """The objective, turned so that more is better. It is 0 for a run that misses the target."""
        if self.objective == "throughput":
            return figures.tokens_per_s
        return 1 / figures.time_to_reward_s if figures.time_to_reward_s else 0.0

    def is_stable(self, figures: Figures) -> bool:
        return figures.collapse_risk <= self.risk_limit and (figures.share_of_alarm or 0) <= MOST_OF_ALARM

    def is_met(self, figures: Figures) -> bool:
        return (
            self.is_stable(figures) and figures.final_reward >= self.least_reward and self.speed(figures) > 0
        )

    def load(self, run: Prediction, figures: Figures) -> float:
        """The run's mismatch over the most that is allowed. Unlike a risk, it never levels off."""
        by_risk = run.stability.excess(1 - self.risk_limit) if self.risk_limit < 1 else 0
        return max(by_risk, (figures.share_of_alarm or 0) / MOST_OF_ALARM)

    def find_miss(self, figures: Figures) -> Miss | None:
        """The first limit that is broken."""
        if (figures.share_of_alarm or 0) > MOST_OF_ALARM:
            fault = "is not clearly safer than the logged run, which raised an alarm"
            return Miss(fault, "Lower learning_rate, or unlock a knob.")
        if figures.collapse_risk > self.risk_limit:
            fault = (
                f"has a collapse risk of {figures.collapse_risk:.1%}, over the limit of {self.risk_limit:.1%}"
            )
            return Miss(fault, "Unlock a knob, lower learning_rate or steps, or raise max_risk.")
        if not self.speed(figures):
            fault = (
                f"peaks at a reward of {figures.peak_reward:.3f}, under the target of {self.target_reward:g}"
            )
            return Miss(fault, "Lower the target, or raise steps.")
        if figures.final_reward < self.least_reward:
            fault = (
                f"ends at a reward of {figures.final_reward:.3f}, under the limit of {self.least_reward:.3f}"
            )
            return Miss(fault, "Unlock a knob, or raise max_reward_loss.")
        return None
