"""What a result's speed is held against: the user's own run, or else synchronous BF16 on the same GPUs."""

from contextlib import suppress

from ..config import STABILITY_KNOBS, Config
from ..config.relevance import inactive_knobs
from ..errors import InputError
from ..factors.reach import factors_for
from ..profile import Profile
from ..stability.knowledge import SYNCHRONOUS_BF16
from ..throughput.fitted_run import config_of, model_and_gpu
from ..throughput.replica import replica_gpus, sampling_gpus
from ..throughput.timing import Timing, time_run
from ..throughput.trainer.choice import LAYOUT_KNOBS
from .comparison import Gain, compare_speeds
from .prediction import Prediction

# Synchronous steps don't depend on one another, so this much times the baseline to 1 or 2%.
BASELINE_STEPS = 40
BASELINE_GROUPS = 1280
BASELINE_TURNS = 300_000
OWN_RUN, COLOCATED = "your fitted run", "colocated synchronous BF16"


class Headline(Gain):
    over: str  # OWN_RUN or COLOCATED.


def synchronous_bf16(config: Config, placement: str = "colocated") -> Config:
    """The same workload and algorithm on the same GPUs."""
    changes = SYNCHRONOUS_BF16 | {"placement": placement}
    if placement != config.placement:  # The trainer has other GPUs then.
        changes |= dict.fromkeys(LAYOUT_KNOBS)
    baseline = config.replace(**changes)
    is_alike = config.rollout_format == config.kv_format == "bf16" and placement == config.placement
    if config.sampler_tp is None or is_alike:
        return baseline
    # Replicas stay as they are, unless a size that suits this setting would starve BF16 of KV cache.
    chosen = baseline.replace(sampler_tp=None)
    with suppress(InputError):
        if replica_gpus(chosen, sampling_gpus(chosen)) < config.sampler_tp:
            return baseline
    return chosen


def compare_with_baselines(
    run: Prediction, profile: Profile, budget_turns: float
) -> tuple[dict[str, float | None], Headline | None]:
    """The summary's speed-ups, and the gain to lead with. Each is None where its baseline can't run."""
    # From the layout as it ran, so that a result's `config`, which states it, has the same baselines.
    config, fitted = run.config.replace(**run.layout.knobs), profile.fitted_run
    if run.layout.tp == 1:  # These do nothing in the run, but would in a baseline's larger replicas.
        config = config.replace(sampler_ep=None, dp_attention=None)
    own = fitted and config_of(fitted)
    baselines = {
        name: _time_synchronous(config, run.timing, placement, profile, budget_turns)
        for name, placement in (("speedup", config.placement), ("speedup_over_colocated", "colocated"))
    }
    speedups = {
        name: each and run.summary["tokens_per_s"] / each[1].summary["tokens_per_s"]
        for name, each in baselines.items()
    }
    over, baseline = COLOCATED, baselines["speedup_over_colocated"]
    if own and model_and_gpu(own) == model_and_gpu(config) and (timed := _time(own, profile, budget_turns)):
        over, baseline = OWN_RUN, timed
    if baseline is None:
        return speedups, None
    return speedups, {**compare_speeds((config, run.timing), baseline, profile), "over": over}


def _time_synchronous(
    config: Config, timing: Timing, placement: str, profile: Profile, budget_turns: float
) -> tuple[Config, Timing] | None:
    baseline = synchronous_bf16(config, placement)
    ignored = {*STABILITY_KNOBS, *inactive_knobs(config)}
    if config.model_dump(exclude=ignored) == baseline.model_dump(exclude=ignored):
        return config, timing
    steps = min(config.steps, max(BASELINE_STEPS, BASELINE_GROUPS // config.batch_size))
    return _time(baseline.replace(steps=steps), profile, min(budget_turns, BASELINE_TURNS))


def _time(config: Config, profile: Profile, budget_turns: float) -> tuple[Config, Timing] | None:
    try:
        return config, time_run(config, factors_for(config, profile), budget_turns)
    except InputError:  # BF16 doesn't fit where a smaller format does.
        return None
