"""What a fit shows, in words: about the run, or about a configuration that doesn't describe it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from ..config import Config
from ..errors import Changes, spell
from ..factors.solving import AT_MOST, FITTED, LEFT_ALONE, Estimate, Evidence
from ..logs.dialect import PLAIN
from ..logs.logged_run import Run
from .rise import Rise
from .targets import mean, seems_synchronous, settled

# Factor -> its subject, the ratio past which it is far from 1, and the knobs that most often explain that.
FAR = {
    "sampling": (
        "sampling takes",
        1.5,
        "model, gpu, sampler_gpus, sampler_tp, batch_size, group_size and horizon",
    ),
    "training": ("training takes", 1.5, "model, gpu, gpus, sampler_gpus, batch_size and group_size"),
    "push": ("weight syncs take", 2.0, "model, rollout_format, quantize_on and placement"),
    "mismatch": ("KL is", 2.5, "rollout_format, train_format, routing_replay, off_policy and learning_rate"),
}
LARGE_OVERHEAD_SHARE = 0.15
LARGE_MISS = 0.05


class Finding(TypedDict):
    topic: str  # rise, shift, knobs, miss, timers or factor.
    text: str
    fix: Changes  # Knob values that would agree with the log.


def finding(topic: str, text: str, **fix: Any) -> Finding:
    changes = " and ".join(f"{name}={spell(value)}" for name, value in fix.items())
    return {"topic": topic, "text": f"{text} Set {changes}, and fit again." if fix else text, "fix": fix}


def about_rise(run: Run, rise: Rise | None) -> Iterator[Finding]:
    if rise is None:
        return
    grown = f"{rise.field} has grown {_times(rise.growth)} since step {run.steps[rise.start]}"
    if rise.doubling_steps:
        yield finding(
            "rise",
            f"The mismatch has begun the exponential rise that comes before a collapse: {grown}, doubling "
            f"about every {rise.doubling_steps:,.0f} steps. Reward follows late, so keep a checkpoint from before "
            "then. The mismatch level was fitted to the earlier steps.",
        )
    else:
        yield finding(
            "shift",
            f"{grown}, in a jump or at an even pace. Check whether a setting changed there. "
            "The mismatch level was fitted to the earlier steps.",
        )


def about_knobs(run: Run, config: Config, simulated: Mapping[str, Any]) -> Iterator[Finding]:
    yield from _about_schedule(run, config, simulated)
    length, longest = run.medians.get("mean_response_tokens"), run.medians.get("max_response_tokens")
    if longest and config.horizon < longest <= 2**20:
        text = f"The log's responses reach {longest:,.0f} tokens, but horizon is {config.horizon:,}."
        yield finding("knobs", text, horizon=math.ceil(longest))
    elif length and length > config.horizon:
        text = f"The log's responses average {length:,.0f} tokens, but horizon is {config.horizon:,}."
        yield finding("knobs", f"{text} Set horizon to the run's limit, and fit again.")
    elif longest and _is_cap(run, longest) and longest < 0.9 * config.horizon:
        text = f"The log's responses stop at {longest:,.0f} tokens, but horizon is {config.horizon:,}."
        yield finding("knobs", text, horizon=math.ceil(longest))
    prompt = run.medians.get("prompt_tokens")
    sequence = config.prompt_tokens + config.mean_response_tokens
    if prompt is not None and prompt <= 2**20 and abs(prompt - config.prompt_tokens) > 0.1 * sequence:
        text = (
            f"The log's prompts average {prompt:,.0f} tokens, but prompt_tokens is {config.prompt_tokens:,}."
        )
        yield finding("knobs", text, prompt_tokens=round(prompt))


def _is_cap(run: Run, longest: float) -> bool:
    return len(run.steps) >= 4 and bool((run.series["max_response_tokens"] == longest).mean() > 0.5)


def _about_schedule(run: Run, config: Config, simulated: Mapping[str, Any]) -> Iterator[Finding]:
    series = run.series.get("mean_staleness")
    logged = None if series is None else mean(series[settled(run, config)])
    staleness = None if logged is None else logged.value
    expected = simulated[run.dialect.staleness_field]
    if config.off_policy > 0 and seems_synchronous(run) and (run.framework != PLAIN or staleness == 0):
        text = f"The log is of a synchronous run, but off_policy is {config.off_policy}."
        if staleness is None:
            text += run.dialect.without_staleness
        yield finding("knobs", text, off_policy=0)
    elif config.off_policy == 0 and run.is_asynchronous:
        least = min(max(1, math.ceil(staleness or 0)), 256)
        yield finding("knobs", "The log is of an asynchronous run, but off_policy is 0.", off_policy=least)
    elif staleness is not None and config.off_policy + 0.05 < staleness <= 256:
        text = (
            f"The log's staleness is {staleness:.3g} steps, more than off_policy={config.off_policy} allows."
        )
        yield finding("knobs", text, off_policy=math.ceil(staleness))
    elif staleness is not None and abs(staleness - expected) > max(0.5, 0.3 * expected):
        yield finding(
            "knobs",
            f"The log's staleness is {staleness:.3g} steps, and the simulated one {expected:.3g}. "
            "Check off_policy, staleness_rule, sync_interval and sync_mode.",
        )


def about_factors(
    values: Mapping[str, float], evidence: Mapping[str, Evidence], step_time_s: float
) -> Iterator[Finding]:
    for name, (subject, far, knobs) in FAR.items():
        value, status = values[name], evidence[name].status
        if status == LEFT_ALONE or 1 / far <= value <= far:
            continue
        size = _times(value) if value > 1 else f"{'at most ' * (status == AT_MOST)}{value:.0%} of"
        doubt = (
            "Either that is real, or" if far**-3 < value < far**3 else "That is so far out that most likely"
        )
        yield finding(
            "factor",
            f"Your {subject} {size} the usual. {doubt} the configuration doesn't describe the run: check {knobs}.",
        )
    if evidence["overhead_s"].status == FITTED and values["overhead_s"] > LARGE_OVERHEAD_SHARE * step_time_s:
        yield finding(
            "factor",
            f"{values['overhead_s']:,.3g} s of each step, or {values['overhead_s'] / step_time_s:.0%}, is neither "
            "sampling, training nor a weight sync. Look at rewards, data handling and checkpoints, or check off_policy "
            "and placement, since a wrong schedule shows up here too.",
        )


def about_timers(targets: Mapping[str, Estimate]) -> Iterator[Finding]:
    if "step_time_s" in targets and not targets.keys() & {"generation_s", "train_s"}:
        yield finding(
            "timers",
            "The log times whole steps only, so sampling and training share one factor. On published runs, that "
            "carries over poorly to another placement or cluster size. Add the generation and training timers.",
        )


def about_misses(targets: Mapping[str, Estimate], fitted: Mapping[str, float]) -> Iterator[Finding]:
    for field in ("step_time_s", "generation_s", "train_s", "sync_s"):
        if field not in targets:
            continue
        logged, error = targets[field]
        # max keeps the first over a NaN.
        if abs(fitted[field] - logged) > max(LARGE_MISS * logged, 3 * error):
            yield finding(
                "miss",
                f"No factors reproduce the log's {field}: it averages {logged:,.4g} s, and the fitted model gives "
                f"{fitted[field]:,.4g} s. The run's schedule is probably not the configuration's: check placement, "
                "off_policy, sync_interval and sync_mode.",
            )


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 10 else f"{ratio:.2g} times"
