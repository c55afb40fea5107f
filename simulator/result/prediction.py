"""The model's whole chain for one configuration, without the words and baselines that a result adds."""

import math
from typing import Any, NamedTuple

from ..catalogue.gpus import GIB
from ..config import Config
from ..config.conflicts import check_conflicts
from ..factors.refit import refitted
from ..profile import Profile, shipped_profile
from ..stability.constants import CONSTANTS, Constants
from ..stability.drift import Stability, simulate_drift
from ..stability.dynamics import many_runs, typical_run
from ..stability.mismatch import Mismatch, estimate_mismatch
from ..stability.weighting import WeightedKl, weigh_mismatch
from ..throughput.layout import Layout, plan_layout
from ..throughput.timing import Timing, time_run
from ..throughput.window import BUDGET_TURNS


class Prediction(NamedTuple):
    config: Config
    layout: Layout
    timing: Timing
    mismatch: Mismatch
    stability: Stability
    weighted_kl: dict[str, float]  # By cause, in the steady state.
    summary: dict[str, Any]
    weighted_kl_by_step: WeightedKl


def predict(
    config: Config,
    profile: Profile | None = None,
    timing: Timing | None = None,
    constants: Constants = CONSTANTS,
    budget_turns: float = BUDGET_TURNS,
) -> Prediction:
    """`timing` stands in for the engine's run, for a caller that has one already or other time constants."""
    config = config.with_local_gpu(profile)
    profile = refitted(profile or shipped_profile())
    check_conflicts(config)
    layout = plan_layout(config)
    timing = timing or time_run(config, profile.factors, budget_turns)
    mismatch = estimate_mismatch(config, profile, timing, constants.mismatch)
    weighted_kl_by_step = weigh_mismatch(config, mismatch, constants.drift)
    typical = typical_run(
        config, mismatch, weighted_kl_by_step, timing.series["mean_response_tokens"], constants
    )
    stability = simulate_drift(many_runs(typical, config, mismatch, constants.drift))

    weighted_kl = {
        cause: float(values[timing.steady].mean()) for cause, values in weighted_kl_by_step.items()
    }
    kl = float(mismatch.kl[timing.steady].mean())
    summary = {
        **timing.summary,
        "trainer_memory_gib": layout.trainer.peak_bytes / GIB,
        "logprob_gap": math.sqrt(kl / constants.mismatch.kl_per_squared_gap),
        "kl": kl,
        "mismatch": sum(weighted_kl.values()),
        "critical_mismatch": sum(weighted_kl.values()) * stability.critical_ratio,
        "stability_margin": 1 - 1 / stability.critical_ratio,
        "collapse_risk": stability.collapse_risk,
        "collapse_step": stability.collapse_step,
        "final_reward": float(stability.series["reward"][-1]),
    }
    return Prediction(config, layout, timing, mismatch, stability, weighted_kl, summary, weighted_kl_by_step)
