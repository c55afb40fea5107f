"""Two settings under the same draws of what is uncertain, so that the error that they share cancels."""

from typing import Literal, TypedDict

import numpy as np

from ..config import Config
from ..profile import Profile
from ..throughput.timing import Timing
from .prediction import Prediction
from .ranges import RANGE_QUANTILES, draw_throughputs
from .words import spell_change, spell_points

Call = Literal["faster", "slower", "too close to call", "the same speed"]


class Gain(TypedDict):
    ratio: float  # Of `tokens_per_s`, over the baseline's.
    ratio_range: list[float]  # It holds 80%, as all ranges do.
    call: Call
    words: str  # Such as "+19% (-2% to +44%), too close to call".


class Comparison(Gain):
    risk_change: float  # `collapse_risk`, less the baseline's.
    risk_change_range: list[float]
    reward_change: float  # The same for `final_reward`.
    sentence: str


def compare(run: Prediction, baseline: Prediction, profile: Profile) -> Comparison:
    """Both are predicted with `profile`."""
    gain = compare_speeds((run.config, run.timing), (baseline.config, baseline.timing), profile)
    risk = run.stability.risk - baseline.stability.risk
    least, most = np.quantile(run.stability.chances - baseline.stability.chances, RANGE_QUANTILES).tolist()
    least, most = min(least, risk), max(most, risk)
    return {
        **gain,
        "risk_change": risk,
        "risk_change_range": [least, most],
        "reward_change": run.summary["final_reward"] - baseline.summary["final_reward"],
        "sentence": f"Throughput: {gain['words']}. Collapse risk: {spell_points(risk, [least, most])}.",
    }


def compare_speeds(run: tuple[Config, Timing], baseline: tuple[Config, Timing], profile: Profile) -> Gain:
    ratio = run[1].summary["tokens_per_s"] / baseline[1].summary["tokens_per_s"]
    if run[1].summary == baseline[1].summary:  # No knob that differs bears on the time.
        return describe_gain(1.0, [1.0, 1.0])
    ratios = draw_throughputs(*run, profile) / draw_throughputs(*baseline, profile)
    if run[0].seed != baseline[0].seed:  # Under one seed, both have the same luck with lengths.
        luck = np.hypot(_relative_error(run[1]), _relative_error(baseline[1]))
        ratios *= np.random.default_rng(0).lognormal(0, luck, len(ratios))
    return describe_gain(ratio, np.quantile(ratios, RANGE_QUANTILES).tolist())


def _relative_error(timing: Timing) -> float:
    """The standard error of the mean step time, as a share of it."""
    steps_s = timing.series["step_time_s"][timing.steady]
    return float(steps_s.std() / steps_s.mean() / np.sqrt(len(steps_s)))


def describe_gain(ratio: float, ends: list[float]) -> Gain:
    low, high = ends
    if low == high == 1:
        return {"ratio": ratio, "ratio_range": ends, "call": "the same speed", "words": "the same"}
    call: Call = "faster" if low > 1 else "slower" if high < 1 else "too close to call"
    words = f"{spell_change(ratio)} ({spell_change(low)} to {spell_change(high)})"
    return {
        "ratio": ratio,
        "ratio_range": ends,
        "call": call,
        "words": f"{words}, {call}" if low <= 1 <= high else words,
    }
