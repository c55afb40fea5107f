"""Run the engine on a configuration, and reduce its records to steady-state figures."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..catalogue.frameworks import FRAMEWORKS
from ..config import STABILITY_KNOBS, Config
from ..errors import refuse
from ..profile.factors import NO_FACTORS, Factors
from .constants import SAMPLER
from .costs import estimate_costs
from .engine import MAX_SLOTS, most_decoding, run_engine
from .engine import state as engine
from .engine.inputs import Costs, Workload
from .layout import Layout, plan_layout
from .timeline import MAX_STEPS_DRAWN, TRACED_LANES, Recording, draw_timeline, record
from .usage import Usage, blend_usage, increase, read_usage
from .window import BUDGET_TURNS, Window, extend, lag_steps, plan_window, stage_weights
from .workload import draw_workload

RULES = {"admit": engine.ADMIT, "drop": engine.DROP, "queue": engine.QUEUE}
SYNC_MODES = {"drain": engine.DRAIN, "in_flight": engine.IN_FLIGHT, "in_flight_recompute": engine.RECOMPUTE}
WAITS = {"deadline": engine.DEADLINE, "batch": engine.OWN_BATCH, "none": engine.NOBODY}
SAMPLER_COSTS = ("decode_s", "decode_s_per_pair", "prefill_s_per_token", "prefill_s_per_pair")

EVENTS_PER_TURN = 3
MAX_EVENTS = 80_000_000  # For the smallest window, under the rules that drop.
SPARE_EVENTS = 1e6


class Timing(NamedTuple):
    summary: dict[str, float]
    series: dict[str, NDArray[np.float64]]
    steady: slice  # The steps after the ramp.
    usage: Usage
    recording: Recording
    window: Window

    @property
    def timeline(self) -> dict[str, Any]:
        """Laid out on each use, since most callers have none."""
        return draw_timeline(self.recording)


class TooLargeError(Exception):
    """Dropped or preempted rollouts make `waste` times the work that was planned for."""

    def __init__(self, waste: float) -> None:
        self.waste = waste


def time_run(config: Config, factors: Factors = NO_FACTORS, budget_turns: float = BUDGET_TURNS) -> Timing:
    """Timing doesn't depend on drift, so it is reused when only a stability knob has moved."""
    return _time_run(Config(**config.model_dump(exclude=STABILITY_KNOBS)), factors, budget_turns)


@lru_cache(maxsize=48)
def _time_run(config: Config, factors: Factors, budget_turns: float) -> Timing:
    layout = plan_layout(config)
    return time_with_costs(config, layout, estimate_costs(config, layout, factors), budget_turns=budget_turns)


def time_with_costs(
    config: Config,
    layout: Layout,
    costs: Costs,
    trace_stride: int | None = None,
    budget_turns: float = BUDGET_TURNS,
) -> Timing:
    """The timeline shows one rollout in `trace_stride`. Left out, it shows a few dozen at a time."""
    smallest = plan_window(config, layout, waste=1e12)
    # A first guess: samplers that run more batches at once than the rule can use lose the rest.
    waste = max(1.0, 2 * lag_steps(config, layout) / (config.off_policy + 1) - 2)
    while True:
        window = plan_window(config, layout, budget_turns, waste)
        is_last = window.work_turns(config) <= 2 * smallest.work_turns(config)
        events = 2 * EVENTS_PER_TURN * max(budget_turns, waste * window.work_turns(config))
        if is_last:
            events = math.inf if config.staleness_rule == "admit" else MAX_EVENTS
        try:
            return _time_window(config, layout, costs, window, events, trace_stride)
        except TooLargeError as error:
            waste = max(2 * waste, error.waste)
        if is_last:
            raise refuse(
                "staleness_rule",
                f"Under {config.staleness_rule}, the samplers would start so much more than is trained "
                "that the run is past the size limit.",
                staleness_rule="admit",
                off_policy=max(config.off_policy, config.sync_interval - 1),
            )


def _time_window(
    config: Config, layout: Layout, costs: Costs, window: Window, events: float, trace_stride: int | None
) -> Timing:
    rules, costs, workload = _scale_to_window(config, layout, costs, window)
    lag = lag_steps(config, layout)
    steady = all_steady = steady_steps(config)
    if window.steps < config.steps:
        steady = _after_ramp(config, window.steps, lag)
    step_events = events / window.steps / window.stages
    watch = engine.Watch(
        trace_from_step=steady.start,
        # Rollouts are traced as they leave a batch, which can be long after the last step drawn.
        trace_to_step=steady.start + 2 * (MAX_STEPS_DRAWN + config.off_policy),
        trace_stride=trace_stride or _trace_stride(config, rules),
        tally_from_step=steady.start,
        tally_to_step=steady.stop,
        bin_tokens=_bin_tokens(config, workload),
        spare_events=SPARE_EVENTS + min(2 * lag + 1, window.steps / 4) * step_events,
        events_per_step=step_events,
    )
    medians, weights = stage_weights(workload.median_tokens, window.stages)
    stages = []
    for median in medians:
        if window.stages > 1:
            workload = workload._replace(median_tokens=np.full(window.steps + 1, median))
        state = _play(config, rules, watch, costs, workload)
        steps, usage = engine.columns(state.steps), read_usage(state, steady)
        recording = record(state, steady, config.batch_size / window.batch_size)
        summary = _summarize(rules, costs, steps, steady, usage)
        stages.append(Timing(summary, _series(rules, steps), steady, usage, recording, window))

    first, shares = stages[0], weights[:, all_steady].mean(axis=1)
    series = first.series
    if window.steps < config.steps:
        series = {
            name: (weights * [extend(stage.series[name], steady, config.steps) for stage in stages]).sum(
                axis=0
            )
            for name in series
        }
        series["max_staleness"] = series["max_staleness"].round().astype(int)
    series = {"time_s": np.cumsum(series["step_time_s"] + _pauses_s(config))} | series
    summary = {name: float(shares @ [stage.summary[name] for stage in stages]) for name in first.summary}
    usage = blend_usage([stage.usage for stage in stages], shares) if window.stages > 1 else first.usage
    return Timing(_add_totals(config, summary, series), series, all_steady, usage, first.recording, window)


def _scale_to_window(
    config: Config, layout: Layout, costs: Costs, window: Window
) -> tuple[engine.Rules, Costs, Workload]:
    """Each replica has the load that it has in the whole run, and the trainer takes as long for a batch."""
    scale = config.batch_size / window.batch_size
    # Where even one replica's part of the batch is too much, it does less of it, and as much more slowly.
    slowdown = max(1.0, scale / layout.replicas)
    rules = engine_rules(config, layout)
    rules = rules._replace(
        steps=window.steps,
        batch_groups=window.batch_size,
        replicas=window.replicas,
        sandboxes=max(1, round(rules.sandboxes * slowdown / scale)),
        timeout_s=slowdown * rules.timeout_s,
    )
    costs = costs._replace(
        **{name: slowdown * getattr(costs, name) for name in SAMPLER_COSTS},
        train_s_per_token=scale * costs.train_s_per_token,
        train_s_per_pair=scale * costs.train_s_per_pair,
    )
    workload = draw_workload(config)
    return rules, costs, workload._replace(waits_s=slowdown * workload.waits_s)


def _play(
    config: Config, rules: engine.Rules, watch: engine.Watch, costs: Costs, workload: Workload
) -> engine.State:
    if config.staleness_rule != "admit" and most_decoding(rules) > 16 * MAX_SLOTS:
        raise TooLargeError(1)
    state = run_engine(rules, watch, costs, workload)
    run = engine.columns(state.runs)[0]
    if run["status"] == engine.STALLED:
        raise RuntimeError(f"The engine stalled, which is a bug in halfbyte. The knobs: {config.explicit}")
    if run["status"] != engine.FINISHED:
        turns = (run["step"] + 1) * rules.batch_groups * rules.group_size * config.oversampling * rules.turns
        raise TooLargeError(float(run["events"] / EVENTS_PER_TURN / turns))
    return state


def engine_rules(config: Config, layout: Layout) -> engine.Rules:
    return engine.Rules(
        steps=config.steps,
        batch_groups=config.batch_size,
        group_size=config.group_size,
        oversampling_permille=round(1000 * config.oversampling),
        horizon_tokens=config.horizon,
        prompt_tokens=config.prompt_tokens,
        own_prompt_tokens=math.ceil(config.prompt_tokens / _prompt_sharers(config, layout)),
        turns=config.turns,
        tool_tokens=config.tool_tokens,
        sandboxes=(config.turns > 1 and config.sandboxes) or engine.UNLIMITED,
        timeout_s=float((config.turns > 1 and config.rollout_timeout_s) or math.inf),
        reward_s=float(config.reward_s),
        replicas=layout.replicas,
        max_concurrent=config.max_concurrent,
        kv_capacity_tokens=layout.kv_capacity_tokens,
        headroom_tokens=min(int(SAMPLER.headroom_tokens), config.horizon),
        colocated=config.placement == "colocated",
        off_policy=config.off_policy,
        staleness_rule=RULES[config.staleness_rule],
        sync_interval=config.sync_interval,
        sync_mode=SYNC_MODES[config.sync_mode],
        waits_for=WAITS[FRAMEWORKS[config.framework].waits_for],
    )


def _prompt_sharers(config: Config, layout: Layout) -> float:
    """A router keeps a group together, as far as that leaves no replica without work."""
    if not config.prefix_caching:
        return 1
    rollouts = config.batch_size * config.group_size * config.oversampling
    return max(1, min(config.group_size, config.max_concurrent, rollouts / layout.replicas))


def steady_steps(config: Config) -> slice:
    return _after_ramp(config, config.steps, config.off_policy)


def _after_ramp(config: Config, steps: int, lag: float) -> slice:
    """Leave out the ramp, and keep whole cycles: of the syncs, and of batches that start together and end together."""
    ramp, interval = min(steps // 2, max(steps // 10, int(2 * (lag + 1)))), config.sync_interval
    end = steps // interval * interval
    together = config.off_policy + 1 if config.staleness_rule == "admit" else 1
    for cycle in together // interval * interval, interval:
        if 0 < cycle <= end - ramp:
            return slice(ramp + (end - ramp) % cycle, end)
    return slice(ramp, steps)


def _trace_stride(config: Config, rules: engine.Rules) -> int:
    """Odd, so that the traced rollouts are not all the same member of their groups."""
    cached = min(rules.replicas * rules.kv_capacity_tokens / config.mean_context_tokens, rules.sandboxes)
    return int(min(most_decoding(rules), cached) / TRACED_LANES) | 1


def _bin_tokens(config: Config, workload: Workload) -> int:
    """The bins reach the horizon, or a length that about one rollout in a thousand passes."""
    long_tokens = workload.median_tokens.max() * workload.relative_lengths[:1024].max()
    return max(1, math.ceil(min(long_tokens, config.horizon) / engine.LENGTH_BINS))


def _summarize(
    rules: engine.Rules, costs: Costs, steps: NDArray[np.void], steady: slice, usage: Usage
) -> dict[str, float]:
    def mean(column: str) -> float:
        return float(steps[column][steady].mean())

    def mean_increase(column: str) -> float:
        return increase(steps[column], steady) / len(steps[steady])

    step_time_s, tokens = mean_increase("end_s"), mean("tokens")
    train_s = float((steps["train_end_s"] - steps["train_start_s"])[steady].mean())
    dropped_tokens = mean_increase("total_dropped_tokens")
    dropped_share = dropped_tokens / (dropped_tokens + mean_increase("total_filtered_tokens") + tokens)
    rollouts = rules.batch_groups * rules.group_size
    return {
        "step_time_s": step_time_s,
        "response_tokens": tokens / rollouts,
        "generation_s": mean_increase("total_active_s") * (1 - dropped_share),
        "train_s": train_s,
        "sync_s": costs.pack_s + costs.transfer_s + costs.unpack_s,
        "sampler_utilization": min(1.0, float(usage.sampler_s[1].sum()) / step_time_s),
        "trainer_utilization": min(1.0, train_s / step_time_s),
        "dropped_share": dropped_share,
        "truncated_share": mean("truncated") / rollouts,
        "timed_out_share": mean("timed_out") / rollouts,
        "evicted_share": mean("evictions") / (mean("waits") or 1),
        "mean_staleness": mean("staleness_sum") / tokens,
        "mean_rollout_age": mean("age_sum") / rollouts,
    }


def _pauses_s(config: Config) -> NDArray[np.float64]:
    """After each step, for a checkpoint or an evaluation. The whole run stands still for them."""
    pauses_s = np.zeros(config.steps)
    for every, pause_s in (config.checkpoint_every, config.checkpoint_s), (config.eval_every, config.eval_s):
        if every:
            pauses_s[every - 1 :: every] += pause_s
    return pauses_s


def _add_totals(
    config: Config, means: dict[str, float], series: dict[str, NDArray[np.float64]]
) -> dict[str, float]:
    tokens = config.batch_size * config.group_size * means.pop("response_tokens")
    step_time_s, duration_s = means["step_time_s"], float(series["time_s"][-1])
    return {
        "step_time_s": step_time_s,
        "tokens_per_s": tokens / step_time_s,
        "tokens_per_s_per_gpu": tokens / step_time_s / config.gpus,
        **means,
        "max_staleness": int(series["max_staleness"].max()),
        "duration_s": duration_s,
        "gpu_hours": duration_s * config.gpus / 3600,
    }


def _series(rules: engine.Rules, steps: NDArray[np.void]) -> dict[str, NDArray[np.float64]]:
    return {
        "step_time_s": np.diff(steps["end_s"], prepend=0),
        "mean_response_tokens": steps["tokens"] / (rules.batch_groups * rules.group_size),
        "mean_staleness": steps["staleness_sum"] / steps["tokens"],
        "max_staleness": steps["max_staleness"].copy(),
        "mean_rollout_age": steps["age_sum"] / (rules.batch_groups * rules.group_size),
    }
