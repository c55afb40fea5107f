"""What a fit shows, in words: about the run, or about a configuration that doesn't describe it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from ..config import Config
from ..errors import Changes, spell
from ..factors.solving import AT_MOST, FITTED, LEFT_ALONE, NEGLIGIBLE_SHARE, Estimate, Evidence
from ..logs.dialect import PLAIN
from ..logs.logged_run import Run
from ..profile.alarms import Alarm, advise, state_alarms
from .adoption import (
    LEAST_RESPONSE_TOKENS,
    PASSES,
    first_step_tokens,
    is_cap,
    is_close,
    length_trend,
    longest_response,
)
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
CAPS = ("steps", "turns", "horizon")  # A run need not reach these.
LARGE_OVERHEAD_SHARE = 0.15
LARGE_MISS = 0.05


class Finding(TypedDict):
    topic: str  # rise (an alarm), shift, knobs, miss, timers or factor.
    text: str
    fix: Changes  # Knob values that would agree with the log.


def finding(topic: str, text: str, **fix: Any) -> Finding:
    changes = " and ".join(f"{name}={spell(value)}" for name, value in fix.items())
    return {"topic": topic, "text": f"{text} Set {changes}, and fit again." if fix else text, "fix": fix}


def about_signs(alarms: list[Alarm], weak_signs: list[Alarm]) -> Iterator[Finding]:
    if alarms:
        yield finding("rise", f"{state_alarms(alarms)} {advise(alarms)}")
    for sign in weak_signs:
        yield finding(
            "shift", f"In the log, {sign}. That alone is no alarm. Check whether a setting changed there."
        )


def about_knobs(run: Run, config: Config, simulated: Mapping[str, Any]) -> Iterator[Finding]:
    if run.printed_knobs and (unset := [knob for knob in ("model", "gpu") if knob not in config.explicit]):
        defaults = " and ".join(f"{knob}={getattr(config, knob)}" for knob in unset)
        yield finding(
            "knobs",
            f"The log's settings don't give {' or '.join(unset)}, so {defaults} is assumed. Set yours.",
        )
    if differing := {
        knob: value
        for knob, value in run.printed_knobs.items()
        if knob not in CAPS and not isinstance(value, dict) and value != getattr(config, knob)
    }:
        used = " and ".join(f"{knob}={spell(getattr(config, knob))}" for knob in differing)
        yield finding("knobs", f"The log prints other settings than {used}.", **differing)
    yield from _about_schedule(run, config, simulated)
    yield from _about_lengths(run, config)
    for knob, is_on in run.passes.items():
        if is_on and not getattr(config, knob):
            yield finding("knobs", f"The log shows {PASSES[knob]}, but {knob} is off.", **{knob: True})


def _about_lengths(run: Run, config: Config) -> Iterator[Finding]:
    longest, length, given = (
        longest_response(run),
        first_step_tokens(run, config),
        config.mean_response_tokens,
    )
    if longest and "max_response_tokens" not in run.series:
        if length and length > config.horizon:
            text = f"The log's responses average {length:,.0f} tokens, but horizon is {config.horizon:,}."
            yield finding("knobs", f"{text} Set horizon to the run's limit, and fit again.")
    elif longest and config.horizon < longest <= 2**20:
        text = f"The log's responses reach {longest:,.0f} tokens, but horizon is {config.horizon:,}."
        yield finding("knobs", text, horizon=math.ceil(longest))
    elif longest and is_cap(run, longest) and longest < 0.9 * config.horizon:
        text = f"The log's responses stop at {longest:,.0f} tokens, but horizon is {config.horizon:,}."
        yield finding("knobs", text, horizon=math.ceil(longest))
    if length and LEAST_RESPONSE_TOKENS <= length <= config.horizon and not is_close(length, given):
        text = f"The log's responses average {length:,.0f} tokens, but mean_response_tokens is {given:,.0f}."
        yield finding("knobs", text, mean_response_tokens=round(length))
    if config.length_growth == 1 and (line := length_trend(run, config)):
        yield finding(
            "knobs",
            f"The log's responses change by {line[1]:+,.3g} tokens a step, but length_growth is 1, so the "
            "duration takes them to stay as they were. Set length_growth to what you expect of the whole run.",
        )
    prompt = run.medians.get("prompt_tokens")
    sequence = config.prompt_tokens + config.mean_response_tokens
    if prompt is not None and prompt <= 2**20 and abs(prompt - config.prompt_tokens) > 0.1 * sequence:
        text = (
            f"The log's prompts average {prompt:,.0f} tokens, but prompt_tokens is {config.prompt_tokens:,}."
        )
        yield finding("knobs", text, prompt_tokens=round(prompt))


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
            "sampling, training nor a weight sync. Look at rewards and data handling, or check off_policy "
            "and placement, since a wrong schedule shows up here too.",
        )


def about_timers(run: Run, targets: Mapping[str, Estimate]) -> Iterator[Finding]:
    least_s = NEGLIGIBLE_SHARE * run.medians.get("step_time_s", 0)
    if large := [
        f"{timer} ({time_s:,.3g} s)" for timer, time_s in run.unknown_timers.items() if time_s > least_s
    ]:
        fate = (
            "so it is missing from this log's step time, which is a sum"
            if run.is_summed
            else "or else as overhead"
        )
        yield finding(
            "timers",
            f"halfbyte doesn't know {', '.join(large)}. Such time counts only within a timer that it knows, {fate}.",
        )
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
