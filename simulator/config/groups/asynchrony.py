"""How far the samplers may run ahead of the trainer, and how they get its weights."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...catalogue.frameworks import FRAMEWORKS
from .declaration import RunKnob, When, doublings
from .trainer import TrainerKnobs

asynchrony = partial(RunKnob, "Asynchrony", search=True, why=True)


def least_off_policy(knobs: dict[str, Any]) -> int:
    return 0 if knobs["placement"] == "colocated" else max(1, int(knobs["sync_interval"]) - 1)


def usual_sync_mode(knobs: dict[str, Any]) -> str:
    framework = FRAMEWORKS[knobs["framework"]]
    return framework.lagging_sync_mode if knobs["off_policy"] > 1 else framework.sync_mode


def that_settle(config: Any, lags: Sequence[int]) -> list[int]:
    """A longer lag never reaches its steady state, and its ramp would flatter it."""
    return [lag for lag in lags if lag <= max(1, config.steps // 4)]


def nearby_lags(config: Any) -> Sequence[int]:
    lag = config.off_policy
    return lag + 1, lag - 1, lag + 2, lag // 2, max(4, 2 * lag), lag // 4


class AsynchronyKnobs(TrainerKnobs):
    sync_interval: int = asynchrony(
        "Weight sync",
        "Trainer steps between weight syncs: fewer pause less, but age the samplers.",
        bounds=(1, 256),
        stops=doublings(1, 32),
        unit="steps",
        search=lambda config: that_settle(config, (1, 2, 3, 4, 5, 6, 8, 12, 16)),
        why=lambda config: (2 * config.sync_interval, config.sync_interval // 2),
    ).field(1)
    off_policy: int = asynchrony(
        "Off-policy",
        "Most steps that a rollout's oldest token may lag the trainer; 0 is synchronous.",
        bounds=(0, 256),
        stops=(0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64),
        unit="steps",
        follows="0 when colocated, otherwise the larger of 1 and sync_interval - 1",
        search=lambda config: that_settle(config, (*range(17), 18, 20, 24, 28, 32, 40, 48, 56, 64)),
        why=nearby_lags,
    ).field(least_off_policy)
    staleness_rule: str = asynchrony(
        "Staleness rule",
        "Admit starts only what can be trained in time, drop discards what grew too old, "
        "and queue keeps the newest off-policy batches.",
        choices={"admit": "Admit", "drop": "Drop", "queue": "Queue"},
    ).field("admit")
    sync_mode: str = asynchrony(
        "Sync mode",
        "Whether a weight sync waits for running rollouts, swaps weights under them, or also rebuilds their KV cache.",
        choices={"drain": "Drain", "in_flight": "In flight", "in_flight_recompute": "Recompute"},
        inactive=[
            When(
                lambda config: config.off_policy == 0 and config.staleness_rule == "admit",
                "In a synchronous run, no rollout is under way during a weight sync.",
                {"off_policy": 1},
            )
        ],
        follows="the framework's; in flight under generic",
    ).field(usual_sync_mode)
