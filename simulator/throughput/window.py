"""The part of a long or large run that the engine plays out, and the way from it back to the whole."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from .layout import Layout

# Work is in rollout turns, of which the engine plays out several million a second.
BUDGET_TURNS = 2_000_000
SURE_TURNS = 1_000_000  # Under any budget, these are spent before a batch loses stragglers that matter.
TURNS_PER_REPLICA = 2  # What it costs in each step to stop and start one.
MOST_OPEN_ROLLOUTS = 2**18

# The pipeline fills in two lags and rings for two more. So many groups then average out their lengths.
SETTLING_LAGS = 4
AVERAGED_GROUPS = 768
MIN_AVERAGED_STEPS = 4
MIN_GROUPS, MIN_ROLLOUTS = 32, 512  # In a share of the batch, so that it still has stragglers.
ENOUGH_TURNS = 12_000  # In such a share, however few rollouts they make.
MIN_FREE_ROLLOUTS = 32  # Where rollouts start freely, no step waits for a straggler.
LEAST_LAG_TO_SHARE = 2  # Below it, a step waits for the longest rollout of the whole batch.
STAGES = 4


class Window(NamedTuple):
    """Fewer steps, and then a like share of the batch and of the replicas."""

    steps: int
    batch_size: int
    replicas: int
    stages: int = 1  # Where lengths grow, the window is timed at so many fixed lengths.

    def work_turns(self, config: Config) -> float:
        rollouts = self.batch_size * config.group_size * config.oversampling
        return self.stages * self.steps * (rollouts * config.turns + TURNS_PER_REPLICA * self.replicas)


def plan_window(
    config: Config, layout: Layout, budget_turns: float = BUDGET_TURNS, waste: float = 1
) -> Window:
    """Enough to reach the steady state and measure it, or as much more as the budget pays for.

    `waste` is the factor by which dropped and preempted rollouts add to the work.
    """
    lag, most_turns = lag_steps(config, layout), max(budget_turns, SURE_TURNS)

    def excess(window: Window, limit_turns: float) -> float:
        return waste * window.work_turns(config) / max(1, limit_turns)

    def with_steps(window: Window, steps: float) -> Window:
        if steps < config.steps:
            return window._replace(steps=math.ceil(steps), stages=1 if config.length_growth == 1 else STAGES)
        return window._replace(steps=config.steps, stages=1)

    def shortened(window: Window) -> Window:
        step = with_steps(window, 1)
        averaged = min(AVERAGED_GROUPS / window.batch_size, 1 / excess(step, most_turns))
        # Synchronous steps need no settling, so they go without it where it is dear.
        settling = SETTLING_LAGS * (lag + 1) if lag else min(SETTLING_LAGS, int(averaged))
        needed = settling + max(MIN_AVERAGED_STEPS, averaged)
        short = with_steps(window, max(needed, 1 / excess(step, budget_turns)))
        return min(with_steps(window, config.steps), short, key=lambda each: each.work_turns(config))

    window = shortened(Window(config.steps, config.batch_size, layout.replicas))
    groups = window.batch_size / excess(window, most_turns)
    if lag >= LEAST_LAG_TO_SHARE:
        fewest = max(MIN_GROUPS, MIN_ROLLOUTS / config.group_size)
        groups = min(groups, max(fewest, window.batch_size / excess(window, budget_turns / 2)))
    wanted_rollouts = MIN_ROLLOUTS if config.staleness_rule == "admit" else MIN_FREE_ROLLOUTS
    least_rollouts = min(wanted_rollouts, ENOUGH_TURNS / config.turns)
    groups = max(groups, least_rollouts / (config.group_size * config.oversampling))
    groups = min(groups, config.batch_size * MOST_OPEN_ROLLOUTS / _open_rollouts(config, layout))
    return window if 2 * groups > config.batch_size else shortened(_share(window, max(1, groups)))


def lag_steps(config: Config, layout: Layout) -> float:
    lag = float(max(config.off_policy, config.sync_interval - 1))
    if config.staleness_rule == "admit":
        return lag
    # Rollouts start freely, and age by as many batches as run at once.
    return lag + _open_rollouts(config, layout) / _step_rollouts(config) / 2


def _step_rollouts(config: Config) -> float:
    return config.batch_size * config.group_size * config.oversampling


def _open_rollouts(config: Config, layout: Layout) -> float:
    if config.staleness_rule == "admit":
        return (config.off_policy + 1) * _step_rollouts(config)
    cached = layout.kv_capacity_tokens / config.mean_context_tokens
    if config.turns == 1:
        return layout.replicas * min(config.max_concurrent, cached)
    return min(layout.replicas * config.max_concurrent, config.sandboxes or math.inf)


def _share(window: Window, groups: float) -> Window:
    """About so many groups, on the number of replicas whose share of the batch is nearest to whole groups."""
    groups_each = window.batch_size / window.replicas
    if groups_each > 2 * groups:
        return window._replace(batch_size=round(groups), replicas=1)
    fewest = math.ceil(groups / groups_each)
    counts = range(fewest, min(fewest + fewest // 2, window.replicas) + 1)
    kept = min(counts, key=lambda count: abs(math.remainder(count * groups_each, 1)) / count)
    return window._replace(batch_size=round(kept * groups_each), replicas=kept)


def stage_weights(median_tokens: NDArray[np.float64], stages: int) -> tuple[NDArray[np.float64], ...]:
    """Each stage's median length, and its weight in each step. The stages end where the length stops changing."""
    versions = np.arange(len(median_tokens) - 1)
    knots = np.linspace(0, max(1, int(np.argmax(median_tokens == median_tokens[-1]))), stages).round()
    weights = np.array([np.interp(versions, knots, row) for row in np.eye(stages)])
    return median_tokens[knots.astype(int)], weights


def extend(values: NDArray[np.float64], steady: slice, steps: int) -> NDArray[np.float64]:
    """The ramp as it was, then the steady steps over and over."""
    return np.concatenate([values[: steady.start], np.resize(values[steady], steps - steady.start)])


def describe_window(config: Config, layout: Layout, window: Window) -> list[str]:
    parts = []
    if window.steps < config.steps:
        lengths = f" at each of {window.stages} lengths" if window.stages > 1 else ""
        parts.append(f"{window.steps:,} of its {config.steps:,} steps{lengths}")
    if window.batch_size < config.batch_size:
        parts.append(
            f"{window.batch_size:,} of its {config.batch_size:,} prompts on {window.replicas:,} of its "
            f"{layout.replicas:,} replicas, which can miss the rarest stragglers"
        )
    told = f"This run is large, so a steady window is timed and extended to all of it: {'; '.join(parts)}."
    return [told] if parts else []
