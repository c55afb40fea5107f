"""Run the engine on a configuration, and reduce its records to steady-state figures."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import STABILITY_KNOBS, Config
from ..config.conflicts import MAX_ROLLOUT_TURNS
from ..errors import refuse
from ..profile.factors import NO_FACTORS, Factors
from .constants import SAMPLER
from .costs import estimate_costs
from .engine import MAX_SLOTS, most_decoding, run_engine
from .engine import state as engine
from .engine.inputs import Costs, Workload
from .layout import Layout, plan_layout
from .timeline import MAX_STEPS_DRAWN, TRACED_LANES, Recording, draw_timeline, record
from .usage import Usage, increase, read_usage
from .workload import draw_workload

RULES = {"admit": engine.ADMIT, "drop": engine.DROP, "queue": engine.QUEUE}
SYNC_MODES = {"drain": engine.DRAIN, "in_flight": engine.IN_FLIGHT, "in_flight_recompute": engine.RECOMPUTE}

# A turn takes two or three events. The rest is for rollouts that are dropped or preempted.
MAX_EVENTS = 4 * MAX_ROLLOUT_TURNS
SPARE_EVENTS = 3e6


class Timing(NamedTuple):
    summary: dict[str, float]
    series: dict[str, NDArray[np.float64]]
    steady: slice  # The steps after the ramp.
    usage: Usage
    recording: Recording

    @property
    def timeline(self) -> dict[str, Any]:
        """Laid out on each use, since most callers have none."""
        return draw_timeline(self.recording)


def time_run(config: Config, factors: Factors = NO_FACTORS) -> Timing:
    """Timing doesn't depend on drift, so it is reused when only a stability knob has moved."""
    return _time_run(Config(**config.model_dump(exclude=STABILITY_KNOBS)), factors)


@lru_cache(maxsize=16)
def _time_run(config: Config, factors: Factors) -> Timing:
    layout = plan_layout(config)
    return time_with_costs(config, layout, estimate_costs(config, layout, factors))


def time_with_costs(config: Config, layout: Layout, costs: Costs, trace_stride: int | None = None) -> Timing:
    """The timeline shows one rollout in `trace_stride`. Left out, it shows a few dozen at a time."""
    rules, steady = engine_rules(config, layout), steady_steps(config)
    if most_decoding(rules) > MAX_SLOTS // 2:
        raise refuse(
            "max_concurrent",
            f"{layout.replicas:,} replicas could decode {most_decoding(rules):,} rollouts at once, "
            f"past the size limit of {MAX_SLOTS // 2:,}.",
            max_concurrent=MAX_SLOTS // 2 // layout.replicas,
        )
    workload = draw_workload(config)
    watch = engine.Watch(
        trace_from_step=steady.start,
        # Rollouts are traced as they leave a batch, which can be long after the last step drawn.
        trace_to_step=steady.start + 2 * (MAX_STEPS_DRAWN + config.off_policy),
        trace_stride=trace_stride or _trace_stride(config, rules),
        tally_from_step=steady.start,
        tally_to_step=steady.stop,
        bin_tokens=_bin_tokens(config, workload),
        spare_events=SPARE_EVENTS,
        events_per_step=MAX_EVENTS / config.steps,
    )
    state = run_engine(rules, watch, costs, workload)
    _check_finished(config, state)
    steps = engine.columns(state.steps)
    usage = read_usage(state, steady)
    summary = _summarize(config, costs, steps, steady, usage)
    return Timing(summary, _series(config, steps), steady, usage, record(state, steady))


def engine_rules(config: Config, layout: Layout) -> engine.Rules:
    return engine.Rules(
        steps=config.steps,
        batch_groups=config.batch_size,
        group_size=config.group_size,
        oversampling_permille=round(1000 * config.oversampling),
        horizon_tokens=config.horizon,
        prompt_tokens=config.prompt_tokens,
        turns=config.turns if config.turn_wait_s else 1,
        replicas=layout.replicas,
        max_concurrent=config.max_concurrent,
        kv_capacity_tokens=layout.kv_capacity_tokens,
        headroom_tokens=min(int(SAMPLER.headroom_tokens), config.horizon),
        colocated=config.placement == "colocated",
        off_policy=config.off_policy,
        staleness_rule=RULES[config.staleness_rule],
        sync_interval=config.sync_interval,
        sync_mode=SYNC_MODES[config.sync_mode],
    )


def steady_steps(config: Config) -> slice:
    """Leave out the ramp, and keep whole sync intervals so that each sync is counted once."""
    ramp = min(config.steps // 2, max(config.steps // 10, 2 * (config.off_policy + 1)))
    interval = config.sync_interval
    first, end = math.ceil(ramp / interval) * interval, config.steps // interval * interval
    return slice(first, end) if first < end else slice(ramp, config.steps)


def _trace_stride(config: Config, rules: engine.Rules) -> int:
    """Odd, so that the traced rollouts are not all the same member of their groups."""
    cached = (
        rules.replicas * rules.kv_capacity_tokens / (config.prompt_tokens + config.mean_response_tokens / 2)
    )
    return int(min(most_decoding(rules), cached) / TRACED_LANES) | 1


def _bin_tokens(config: Config, workload: Workload) -> int:
    """The bins reach the horizon, or a length that about one rollout in a thousand passes."""
    long_tokens = workload.median_tokens.max() * workload.relative_lengths[:1024].max()
    return max(1, math.ceil(min(long_tokens, config.horizon) / engine.LENGTH_BINS))


def _check_finished(config: Config, state: engine.State) -> None:
    run = engine.columns(state.runs)[0]
    if run["status"] == engine.FINISHED:
        return
    if run["status"] == engine.STALLED:
        raise RuntimeError(f"The engine stalled, which is a bug in halfbyte. The knobs: {config.explicit}")
    if run["status"] == engine.OUT_OF_SLOTS:
        cause = f"More than {MAX_SLOTS:,} rollouts would start while one is still open, which is past the size limit."
    else:
        cause = f"This run would take more than {MAX_EVENTS:,} events, which is past the size limit."
    if config.staleness_rule != "admit":
        raise refuse(
            "staleness_rule",
            f"{cause} The samplers start far more than is trained.",
            staleness_rule="admit",
            off_policy=max(config.off_policy, config.sync_interval - 1),
        )
    if run["status"] == engine.OUT_OF_EVENTS and config.steps > 1:
        raise refuse("steps", cause, steps=max(1, config.steps // 4))
    raise refuse("batch_size", cause, batch_size=max(1, config.batch_size // 4))


def _summarize(
    config: Config, costs: Costs, steps: NDArray[np.void], steady: slice, usage: Usage
) -> dict[str, float]:
    def mean(column: str) -> float:
        return float(steps[column][steady].mean())

    def mean_increase(column: str) -> float:
        return increase(steps[column], steady) / len(steps[steady])

    step_time_s, tokens = mean_increase("end_s"), mean("tokens")
    train_s = float((steps["train_end_s"] - steps["train_start_s"])[steady].mean())
    dropped_tokens = mean_increase("total_dropped_tokens")
    dropped_share = dropped_tokens / (dropped_tokens + mean_increase("total_filtered_tokens") + tokens)
    rollouts = config.batch_size * config.group_size
    return {
        "step_time_s": step_time_s,
        "tokens_per_s": tokens / step_time_s,
        "tokens_per_s_per_gpu": tokens / step_time_s / config.gpus,
        "generation_s": mean_increase("total_active_s") * (1 - dropped_share),
        "train_s": train_s,
        "sync_s": costs.pack_s + costs.transfer_s + costs.unpack_s,
        "sampler_utilization": min(1.0, float(usage.sampler_s[1].sum()) / step_time_s),
        "trainer_utilization": min(1.0, train_s / step_time_s),
        "dropped_share": dropped_share,
        "truncated_share": mean("truncated") / rollouts,
        "gpu_hours": float(steps["end_s"][-1]) * config.gpus / 3600,
        "mean_staleness": mean("staleness_sum") / tokens,
        "max_staleness": int(steps["max_staleness"].max()),
        "mean_rollout_age": mean("age_sum") / rollouts,
    }


def _series(config: Config, steps: NDArray[np.void]) -> dict[str, NDArray[np.float64]]:
    return {
        "time_s": steps["end_s"].copy(),
        "step_time_s": np.diff(steps["end_s"], prepend=0),
        "mean_response_tokens": steps["tokens"] / (config.batch_size * config.group_size),
        "mean_staleness": steps["staleness_sum"] / steps["tokens"],
        "max_staleness": steps["max_staleness"].copy(),
        "mean_rollout_age": steps["age_sum"] / (config.batch_size * config.group_size),
    }
