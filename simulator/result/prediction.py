"""The model's whole chain for one configuration, without the words and baselines that a result adds."""

from typing import Any, NamedTuple

from ..catalogue.gpus import GIB
from ..config import Config
from ..config.conflicts import check_conflicts
from ..factors.reach import factors_for
from ..factors.refit import refitted
from ..profile import Profile, shipped_profile
from ..stability.constants import CONSTANTS, Constants
from ..stability.forecast import Forecast
from ..stability.mismatch import Mismatch, lag_of
from ..throughput.layout import Layout, plan_layout
from ..throughput.timing import Timing, time_run
from ..throughput.window import BUDGET_TURNS


class Prediction(NamedTuple):
    config: Config
    layout: Layout
    timing: Timing
    stability: Forecast
    summary: dict[str, Any]

    @property
    def mismatch(self) -> Mismatch:
        return self.stability.mismatch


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
    timing = timing or time_run(config, factors_for(config, profile), budget_turns)
    stability = Forecast(config, profile, lag_of(config, timing), constants)
    summary = {**timing.summary, "trainer_memory_gib": layout.trainer.peak_bytes / GIB, **stability.summary}
    return Prediction(config, layout, timing, stability, summary)
