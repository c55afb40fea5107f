"""Why a configuration runs as it does, and what would help. docs/guide.md explains each part."""

from collections.abc import Callable
from typing import Any

from ..config import Config
from ..profile import Profile, shipped_profile
from ..result.prediction import Prediction, predict
from .bottleneck import find_bottleneck
from .changes import rank_changes
from .dropping import describe_dropping
from .fewer_samplers import halve_samplers
from .memory import describe_memory
from .time_split import split_time
from .waterfall import build_waterfall

__all__ = ["PARTS", "explain", "rank_changes"]

PARTS: dict[str, Callable[[Prediction, Profile], Any]] = {
    "bottleneck": find_bottleneck,
    "fewer_samplers": halve_samplers,
    "time": lambda run, _: split_time(run.timing),
    "waterfall": build_waterfall,
    "memory": lambda run, _: describe_memory(run),
    "dropping": describe_dropping,
}


def explain(config: Config, profile: Profile | None = None, *, research: bool = False) -> dict[str, Any]:
    """Every part, and the ranked changes, as plain JSON values."""
    profile = profile or shipped_profile()
    run = predict(config, profile)
    *_, changes = rank_changes(config, profile, research=research)
    return {name: part(run, profile) for name, part in PARTS.items()} | {"changes": changes}
