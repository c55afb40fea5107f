"""The best synchronous BF16 setup on some GPUs, and what a gain over it is made of."""

from collections import deque
from typing import Any, TypedDict

from ..config import KNOBS, Config
from ..profile import Profile, shipped_profile
from ..result.baseline import synchronous_bf16
from ..result.comparison import Comparison, compare
from ..result.prediction import Prediction
from ..stability.knowledge import SYNCHRONOUS_BF16
from .explore import Explorer
from .goal import Goal
from .space import Space
from .trials import Trials, try_predict

TRIALS = 60
BF16 = dict.fromkeys(("rollout_format", "train_format", "kv_format"), "bf16")
# With none of these free, a run is synchronous and in BF16 whatever its layout.
NOT_LAYOUT = [name for name in SYNCHRONOUS_BF16 if KNOBS[name].search]


class GainSplit(TypedDict):
    """The ratio of `total` is the product of the other two. They are None if the setting doesn't fit in BF16."""

    baseline: dict[str, Any]  # The best synchronous BF16 setup, as its `config` and `summary`.
    total: Comparison
    asynchrony: Comparison | None  # The setting in BF16, with its own lag and layout, against the baseline.
    precision: Comparison | None  # The setting against itself in BF16.


def best_synchronous_bf16(config: Config, profile: Profile) -> Prediction | None:
    """The fastest on the same GPUs, with any placement and layout. None if BF16 doesn't fit them."""
    trials = Trials(Goal(), profile, in_full=False)
    deque(Explorer(Space(synchronous_bf16(config), NOT_LAYOUT), trials, TRIALS).explore(), maxlen=0)
    fastest = max(trials, key=lambda trial: trial.figures.tokens_per_s, default=None)
    return fastest and try_predict(fastest.point.config, profile)


def split_gain(run: Prediction, profile: Profile | None = None) -> GainSplit | None:
    """Over the best synchronous BF16 setup on the run's GPUs. None if there is none."""
    profile = profile or shipped_profile()
    if not (baseline := best_synchronous_bf16(run.config, profile)):
        return None
    in_bf16 = try_predict(run.config.replace(**BF16), profile)
    in_bf16 = in_bf16 or try_predict(run.config.replace(**BF16, sampler_tp=None), profile)
    return {
        "baseline": {
            "config": baseline.config.model_dump() | baseline.layout.knobs,
            "summary": baseline.summary,
        },
        "total": compare(run, baseline, profile),
        "asynchrony": in_bf16 and compare(in_bf16, baseline, profile),
        "precision": in_bf16 and compare(run, in_bf16, profile),
    }
