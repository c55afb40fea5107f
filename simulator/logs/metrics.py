"""What each framework calls the figures that we read. docs/fit.md names the commits that these come from."""

import re
from typing import NamedTuple


class Source(NamedTuple):
    """A field is the first of `names` that a step has, plus those of `addends` that the log has."""

    names: tuple[str, ...]
    addends: tuple[str, ...] = ()


def one_of(*names: str) -> Source:
    return Source(names)


VERL, NEMO, MILES, PLAIN = "verl", "NeMo RL", "Miles or slime", "summary names"

VERL_GENERATION = "timing_s/gen"  # The trainer's wait, if the run is asynchronous.
VERL_PARAM_SYNC = "timing_s/param_sync"
VERL_STALENESS = (
    "training/off_policy/trajectory_staleness/mean",
    "training/off_policy/trajectory_staleness_worst/mean",
)
VERL_KL, VERL_NOISY_KL = "rollout_corr/k3_kl", "rollout_corr/kl"
MILES_STEP_TIME = "perf/step_time"
MILES_GAP, MILES_KL = "train/train_rollout_logprob_abs_diff", "train/train_rollout_kl"
BY_UPDATE = (MILES_GAP, MILES_KL)  # Numbered by optimizer update, not by step.
UPDATES_DONE = "updates done"  # Not logged: how many updates had gone by when a Miles step ended.

# By preference: `_step` counts calls to the logger, which Miles makes several times a step.
STEP_KEYS = (
    *("rollout/step", "step", "steps", "_step", "global_step", "training/global_step", "train/global_step"),
    *("trainer/global_step", "iteration", "iter"),
)
UPDATE_KEY = "train/step"
# In long form, one key names the metric and another holds its value.
TAG_KEYS = ("tag", "metric", "metric_name", "key", "variable", "name")
VALUE_KEYS = ("value", "val", "metric_value", "simple_value", "scalar", "y")

# Any key with one of these prefixes shows that the run is fully asynchronous.
VERL_FULLY_ASYNC, MILES_FULLY_ASYNC = "fully_async/", "rollout/fully_async/"

PLAIN_FIELDS = (
    *("step_time_s", "generation_s", "waiting_s", "train_s", "sync_s", "tokens_per_s", "tokens_per_s_per_gpu"),
    *("sampler_utilization", "trainer_utilization", "dropped_share", "truncated_share"),
    *("mean_staleness", "max_staleness", "mean_rollout_age", "logprob_gap", "kl", "prompt_tokens"),
)  # fmt: skip

SOURCES: dict[str, dict[str, Source]] = {
    VERL: {
        "step_time_s": one_of("timing_s/step", "perf/time_per_step"),
        "generation_s": one_of("timing_s/generate_async"),
        "waiting_s": one_of(VERL_GENERATION),
        "train_s": Source(
            ("timing_s/update_actor",),
            ("timing_s/old_log_prob", "timing_s/ref", "timing_s/values", "timing_s/update_critic"),
        ),
        "sync_s": one_of("timing_s/update_weights", VERL_PARAM_SYNC),
        "mean_staleness": Source(VERL_STALENESS[:1], VERL_STALENESS[1:]),
        "kl": one_of(VERL_KL, VERL_NOISY_KL),
        "mean_response_tokens": one_of("response_length/mean"),
        "max_response_tokens": one_of("response_length/max"),
        "prompt_tokens": one_of("prompt_length/mean"),
        "reward": one_of("critic/score/mean"),
    },
    NEMO: {
        "step_time_s": one_of("timing/train/total_step_time"),
        "generation_s": one_of("timing/train/generation"),
        "waiting_s": one_of("timing/train/exposed_generation"),
        "train_s": Source(("timing/train/policy_training",), ("timing/train/policy_and_reference_logprobs",)),
        "sync_s": one_of(
            "timing/train/weight_sync", "timing/train/prepare_for_generation/transfer_and_update_weights"
        ),
        "mean_staleness": one_of("train/avg_trajectory_age"),
        "kl": one_of("train/gen_kl_error"),
        "mean_response_tokens": one_of("train/mean_gen_tokens_per_sample"),
        "reward": one_of("train/reward"),
    },
    MILES: {
        "step_time_s": one_of(MILES_STEP_TIME),
        "generation_s": one_of("perf/rollout_time"),
        "waiting_s": one_of("perf/train_wait_time"),
        "train_s": one_of("perf/train_time"),
        "sync_s": one_of("perf/update_weights_time"),
        "mean_staleness": one_of("rollout/fully_async/avg_staleness"),
        "logprob_gap": one_of(MILES_GAP),
        "kl": one_of(MILES_KL),
        "mean_response_tokens": one_of("rollout/response_len/mean", "rollout/response_lengths"),
        "max_response_tokens": one_of("rollout/response_len/max"),
        "reward": one_of("rollout/raw_reward"),
    },
    PLAIN: {
        **{field: one_of(field) for field in PLAIN_FIELDS},
        "mean_response_tokens": one_of("mean_response_tokens", "response_length"),
        "reward": one_of("reward", "final_reward"),
    },
}

FRAMEWORK_OF = {
    name: framework
    for framework, fields in SOURCES.items()
    for source in fields.values()
    for name in (*source.names, *source.addends)
} | {UPDATES_DONE: MILES}
STEP_TIMES = frozenset(name for fields in SOURCES.values() for name in fields["step_time_s"].names)

LOOK_ALIKES = {
    "training/rollout_probs_diff_mean": "compares probabilities, not their logarithms",
    "rollout_corr/log_ppl_abs_diff": "averages each sequence before the absolute value",
    "train/token_mult_prob_error": "is a mean of exponentials, which outliers dominate",
    "actor/ppo_kl": "compares the trainer with itself",
    "train/ppo_kl": "compares the trainer with itself",
    "actor/kl_loss": "compares the trainer with the reference model",
    "train/kl_loss": "compares the trainer with the reference model",
    "perf/throughput": "counts prompts, and is per GPU",
    "perf/tokens_per_gpu_per_sec": "counts only the samplers' GPUs and time",
    "rollout/rewards": "is centred on zero",
}
# Only their presence matters, so their values aren't kept.
SIGNS = frozenset({*LOOK_ALIKES, VERL_FULLY_ASYNC, MILES_FULLY_ASYNC})
MAX_KEY_CHARACTERS = 200
MAX_KEYS_REMEMBERED = 4096


class Recognised(dict[str, str | None]):
    """The metric or the sign that each logged key stands for. A long log asks for tens of millions."""

    def __missing__(self, key: str) -> str | None:
        if len(key) > MAX_KEY_CHARACTERS:
            return None
        if len(self) >= MAX_KEYS_REMEMBERED:
            self.clear()
        name = self[key] = _recognise(key)
        return name


recognise = Recognised().__getitem__


def _recognise(key: str) -> str | None:
    key = key.strip().lower()
    for name in (key, re.sub(r"[\s()-]+", "_", key).strip("_")):
        if name in FRAMEWORK_OF or name in SIGNS:
            return name
    if key.endswith(("param_sync", "sync_rollout_weights")):
        return VERL_PARAM_SYNC
    return next((sign for sign in (VERL_FULLY_ASYNC, MILES_FULLY_ASYNC) if key.startswith(sign)), None)


def recognise_file_name(file_name: str) -> str | None:
    """The metric in a name such as `run-7-tag-timing_s_step (1).csv`, where any sign may stand for a slash."""
    stem = re.split(r"[/\\]", file_name.lower())[-1]
    stem = re.sub(r"( ?\(\d+\)| (- )?copy)?(\.(csv|tsv|txt|gz))*$", "", stem[-MAX_KEY_CHARACTERS:])
    tag = _words(stem.rpartition("tag-")[2])
    # A bare name must be the whole tag: `kl` also ends `actor_ppo_kl`.
    matches = [
        name
        for name in (*FRAMEWORK_OF, *LOOK_ALIKES)
        if tag == _words(name) or ("/" in name and tag.endswith(_words(name)))
    ]
    if tag.endswith(("_param_sync", "_sync_rollout_weights")):
        return VERL_PARAM_SYNC
    return max(matches, key=len, default=None)


def _words(text: str) -> str:
    return "_" + "_".join(re.findall(r"[a-z0-9]+", text))
