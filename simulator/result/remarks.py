"""What a result says in words: its warnings, and where its numbers come from."""

from collections.abc import Iterator
from typing import Any

from ..catalogue.formats import FORMATS
from ..config import Config
from ..config.custom.gpu import preset_named
from ..factors.reach import factors_for
from ..profile import Profile, Terms, shipped_profile
from ..stability.rounding import SHARED_TERM
from ..throughput.fitted_run import is_near
from ..throughput.layout import Layout
from ..throughput.replica import describe_replica
from ..throughput.shortage import list_trainer_warnings
from .ranges import coverage_warnings

NOTABLE_DROPPED_SHARE = 0.2
NOTABLE_EVICTED_SHARE = 0.2
NOTABLE_TIMED_OUT_SHARE = 0.01
FEW_RESPONSES = 200


def list_warnings(
    config: Config, layout: Layout, summary: dict[str, Any], borrowed_terms: list[str]
) -> list[str]:
    return [
        *describe_replica(config, layout.tp),
        *list_trainer_warnings(config, layout.trainer),
        *_about_hardware(config, layout),
        *_about_the_run(config, summary),
        *_about_agents(config, summary),
        *_about_model(config),
        *_about_gpu(config),
        *_about_lengths(config),
        *coverage_warnings(config),
        *_about_the_profile(borrowed_terms),
    ]


def _about_hardware(config: Config, layout: Layout) -> list[str]:
    gpu = config.gpu_figures
    found = [
        f"{gpu.label} has no {format_.compute} compute, so {format_.label} is emulated: it saves memory "
        "and traffic, but multiplies at the BF16 rate."
        for format_ in dict.fromkeys((config.sampler_precision, config.trainer_precision))
        if format_.native_tflops(gpu) is None
    ]
    if gpu.announced_only:
        found.append(f"{gpu.label}'s figures are announced, not measured, so its times are the least sure.")
    if layout.idle_gpus:
        found.append(
            f"Replicas of {layout.tp} GPUs (sampler_tp) leave {layout.idle_gpus} of the sampler GPUs idle."
        )
    return found


def _about_the_run(config: Config, summary: dict[str, Any]) -> list[str]:
    found = []
    if config.mean_response_tokens * config.length_growth > config.horizon:
        found.append(
            "length_growth takes the mean length to the horizon before the run ends, and it stays there."
        )
    if config.steps < 4 * max(config.off_policy, config.sync_interval - 1):
        found.append(
            "The run is too short for this lag to settle, so its times include the ramp. Raise steps."
        )
    elif (
        config.staleness_rule == "admit"
        and summary["max_staleness"] < config.off_policy - config.sync_interval + 1
    ):
        found.append(
            f"The samplers are saturated: no token lags by more than {summary['max_staleness']} steps, so this "
            "off_policy no longer binds. Tokens can be fresher than under a tighter bound, which holds finished "
            "groups behind stragglers."
        )
    if config.staleness_rule == "queue" and summary["max_staleness"] > config.off_policy:
        found.append(
            f"Under queue, off_policy limits only the finished batches that wait: tokens lag by up to "
            f"{summary['max_staleness']} steps. A lower max_concurrent keeps them fresher."
        )
    if summary["dropped_share"] > NOTABLE_DROPPED_SHARE:
        found.append(
            f"{summary['dropped_share']:.0%} of the generated tokens are dropped, and the sampling time leaves them "
            "out. Lower max_concurrent or sampler_gpus, raise off_policy, or use admit."
        )
    if config.group_size == 1 and not config.critic:
        found.append(
            "With one completion a prompt and no critic, every advantage is zero, so the run learns nothing. "
            "Raise group_size, or set critic."
        )
    return found


def _about_agents(config: Config, summary: dict[str, Any]) -> Iterator[str]:
    if config.turns == 1:
        return
    yield "Runs with turns are unmeasured: their times follow the model's rules, which no published run has checked."
    if summary["timed_out_share"] >= NOTABLE_TIMED_OUT_SHARE:
        yield (
            f"{summary['timed_out_share']:.0%} of the rollouts time out, and are trained on as far as they got. "
            "What that costs in reward is not modelled. Raise rollout_timeout_s to let them finish."
        )
    if summary["evicted_share"] >= NOTABLE_EVICTED_SHARE:
        yield (
            f"In {summary['evicted_share']:.0%} of the waits, the rollout loses its KV cache and is prefilled again. "
            "Lower max_concurrent or sandboxes, or give the samplers more memory."
        )


def _about_the_profile(borrowed_terms: list[str]) -> list[str]:
    shipped = [term for term in borrowed_terms if term in shipped_profile().terms]
    unmeasured = dict.fromkeys(term.partition(".")[0] for term in borrowed_terms if term not in shipped)
    found = [
        f"This profile lacks some or all of {FORMATS[name].label}'s errors, so those of {FORMATS[name].stand_in} "
        f"stand in. To measure them, run `halfbyte calibrate --full --formats {name}`."
        for name in unmeasured
    ]
    if shipped:
        found.append(f"This profile lacks {', '.join(shipped)}, so the shipped profile stands in there.")
    return found


def about_old_fit(profile: Profile) -> list[str]:
    if profile.fit is None or profile.run:
        return []
    return [
        "This fit doesn't hold its run, and its time factors correct an earlier cost model, so they are off. "
        f"Its mismatch, {profile.fit.mismatch:.2f} times the usual, applies. Fit the log again: "
        "`halfbyte fit LOG --config LINK --out FILE`, where LINK describes the logged run."
    ]


def describe_profile(config: Config, profile: Profile) -> dict[str, Any]:
    model = config.model_shape
    source = Terms(profile).source
    measured, is_shipped = source.describes(model), profile == shipped_profile()
    notes = [
        f"The sensitivity of {model.label} is measured: this profile was made on a model of its shape."
        if measured
        else f"The sensitivity of {model.label} is fitted to published gaps; the profile gives each format's error."
    ]
    if source.tokens < shipped_profile().source.tokens:
        notes.append(f"With only {source.tokens} tokens, its terms are weighed against the shipped ones.")
    if profile.fitted_run:
        fit = factors_for(config, profile)
        notes.append(
            f"Fitted to a log: sampling takes {fit.sampling:.2f} times the usual, training {fit.training:.2f} and "
            f"weight syncs {fit.push:.2f}; a step takes {fit.overhead_s:+.1f} s more, and mismatch is "
            f"{fit.mismatch:.2f} times the usual."
        )
        if not is_near(config, profile.fitted_run):
            notes.append(
                "This is another model, cluster or workload than the log's, so the fit narrows no range. "
                "On another model, GPU or layout, only part of it applies."
            )
    notes += about_old_fit(profile)
    if model.has_shared_experts and not (measured and SHARED_TERM in profile.terms):
        notes.append("The shared experts' part is not measured, but scaled from a published figure (Miles).")
    return source.model_dump() | {
        "shipped": is_shipped,
        # So that a saved result can be run again.
        "custom": None if is_shipped else profile.model_dump(exclude={"details"}, exclude_none=True),
        "sensitivity": "measured" if measured else "fitted",
        "notes": notes,
    }


def _about_model(config: Config) -> Iterator[str]:
    if config.custom_model and config.model != "custom":
        yield f"custom_model is not used, since model is {config.model}. Set model=custom to use it."
    model = config.model_shape
    longest_tokens = config.input_tokens + config.horizon
    if 0 < model.max_context_tokens < longest_tokens:
        yield (
            f"Sequences reach {longest_tokens:,} tokens, but {model.label} is made for a context of "
            f"{model.max_context_tokens:,}. Lower horizon, unless your checkpoint's context is extended, as by YaRN."
        )


def _about_gpu(config: Config) -> Iterator[str]:
    if (custom := config.custom_gpu) is None:
        return
    if config.gpu not in ("custom", "local"):
        yield f"custom_gpu is not used, since gpu is {config.gpu}. Set gpu=custom to use it."
    elif config.gpu == "local" and not preset_named(custom.name):
        yield (
            f"One GPU can't measure its links, so {custom.nvlink_gb_per_s:g} GB/s in a node and "
            f"{custom.network_gb_per_s:g} GB/s between nodes are assumed. Use gpu=custom to give yours."
        )


def _about_lengths(config: Config) -> Iterator[str]:
    if (custom := config.response_lengths) is None:
        return
    measured = custom.mean_tokens(config.horizon)
    if abs(config.mean_response_tokens / measured - 1) > 0.01:
        yield (
            f"The measured lengths, with a mean of {measured:,.0f} tokens, are scaled to a mean of "
            f"{config.mean_response_tokens:,.0f}. Leave out mean_response_tokens to use them as they are."
        )
    if 0.01 <= custom.capped_share < 1 and custom.count >= FEW_RESPONSES and config.horizon > custom.longest:
        yield (
            f"About {custom.capped_share:.0%} of the measured responses stop at {custom.longest:,} tokens, which looks "
            "like a cut. Under this longer horizon they would have gone on, so steps would take longer."
        )
    if custom.count < FEW_RESPONSES:
        yield f"Only {custom.count} lengths were measured, too few to show the long tail that a batch waits for."
