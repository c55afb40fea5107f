"""Small searches for other tools: the best setup on some GPUs, and what a gain over synchronous BF16 is made of."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict

from ..config import KNOBS, Config
from ..profile import Profile, shipped_profile
from ..result.baseline import synchronous_bf16
from ..result.comparison import Comparison, compare
from ..result.prediction import Prediction
from ..stability.knowledge import SYNCHRONOUS_BF16
from .explore import Explorer
from .finalists import run_finalists
from .goal import Goal
from .space import Space
from .trials import Trials, try_predict

QUICK_TRIALS = 100
BF16 = dict.fromkeys(("rollout_format", "train_format", "kv_format"), "bf16")
# With none of these free, a run is synchronous and in BF16 whatever its layout.
NOT_LAYOUT = [name for name in SYNCHRONOUS_BF16 if KNOBS[name].search]


class GainSplit(TypedDict):
    """The ratio of `total` is the product of the other two. They are None if the setting doesn't fit in BF16."""

    baseline: dict[str, Any]  # The best synchronous BF16 setup, as its `config` and `summary`.
    total: Comparison
    asynchrony: Comparison | None  # The setting in BF16, with its own lag and layout, against the baseline.
    precision: Comparison | None  # The setting against itself in BF16.


def best_setup(
    config: Config,
    profile: Profile | None = None,
    goal: Goal | None = None,
    *,
    fix: Collection[str] = (),
    only: Mapping[str, Sequence[object]] | None = None,
    trials: int = QUICK_TRIALS,
    research: bool = False,
) -> Prediction | None:
    """Like `search`, with fewer trials, no frontier and no fresh seeds. None if nothing meets the goal."""
    profile = profile or shipped_profile()
    config = config.with_local_gpu(profile)
    goal = (goal or Goal()).filled_in(config, profile)
    screened, verified = (Trials(goal, profile, None, in_full=each) for each in (False, True))
    deque(Explorer(Space(config, fix, only, research=research), screened, trials).explore(), maxlen=0)
    deque(run_finalists(screened, verified, wanted=1), maxlen=0)
    best = next((trial for trial in verified if trial.meets_goal), None)
    return best and try_predict(best.point.config, profile)


def best_synchronous_bf16(config: Config, profile: Profile | None = None) -> Prediction | None:
    """On the same GPUs, with any placement and layout. None if BF16 doesn't fit them."""
    unlimited = Goal(max_risk=1, max_reward_loss=1)
    return best_setup(synchronous_bf16(config), profile, unlimited, fix=NOT_LAYOUT)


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
