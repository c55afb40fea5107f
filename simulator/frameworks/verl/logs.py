"""What verl calls its metrics, and what they mean in each of its modes."""

from ...logs.dialect import Dialect
from ...logs.metrics import Names, Source, one_of
from .console import VerlConsole

GENERATION = "timing_s/gen"  # The trainer's wait, if the run is asynchronous.
EARLIER_WAITS = ("timing_s/switch_wait", "timing_s/wait_for_enough_samples")  # While lent GPUs sample.
PARAM_SYNC = "timing_s/param_sync"
STALENESS = (
    "training/off_policy/trajectory_staleness/mean",
    "training/off_policy/trajectory_staleness_worst/mean",
)


def _timers(*names: str) -> tuple[str, ...]:
    """In 2024 they began with timing/."""
    return tuple(f"{prefix}/{name}" for name in names for prefix in ("timing_s", "timing"))


OLD_POLICY, REFERENCE = _timers("old_log_prob"), (*_timers("ref"), "timing_s/refpolicy")
CRITIC = _timers("values", "update_critic")
# A step of 2024 has no timer, and is the sum of these.
OLD_UPDATE, OLD_GENERATION = "timing/update_actor", "timing/gen"
OLD_STEP_PARTS = tuple(
    f"timing/{name}" for name in ("gen", "reward", "old_log_prob", "ref", "values", "adv", "update_critic")
)


class VerlLogs(Dialect):
    names = Names(
        "verl",
        {
            "step_time_s": Source((*_timers("step"), "perf/time_per_step", OLD_UPDATE), OLD_STEP_PARTS),
            "generation_s": one_of("timing_s/generate_async"),
            "waiting_s": Source((GENERATION, OLD_GENERATION), EARLIER_WAITS),
            "train_s": Source(_timers("update_actor"), (*OLD_POLICY, *REFERENCE, *CRITIC)),
            "sync_s": one_of("timing_s/update_weights", PARAM_SYNC),
            "reward_s": one_of(*_timers("reward")),
            "checkpoint_s": one_of(*_timers("save_checkpoint")),
            "eval_s": one_of(*_timers("testing")),
            "mean_staleness": Source(STALENESS[:1], STALENESS[1:]),
            "kl": one_of("rollout_corr/k3_kl", "rollout_corr/kl"),
            "mean_response_tokens": one_of("response_length/mean"),
            "max_response_tokens": one_of("response_length/max"),
            "prompt_tokens": one_of("prompt_length/mean"),
            "truncated_share": one_of("response_length/clip_ratio"),
            "reward": one_of("critic/score/mean"),
            "entropy": one_of("actor/entropy", "actor/entropy_loss"),
            "gradient_norm": one_of("actor/grad_norm"),
            "clipped_share": one_of("actor/pg_clipfrac"),
            "effective_sample_share": one_of("rollout_corr/rollout_is_eff_sample_size"),
            "learning_rate": one_of("actor/lr"),
        },
        passes={"recompute_logprobs": OLD_POLICY, "reference_model": REFERENCE, "critic": CRITIC},
        timers=r"timing_s/.+|timing(?:\(s\))?/[^/]+",
        minor_timers=r"timing(?:_s|\(s\))/(?:adv|(?:start|stop)_profile|generate_sequences|reshard"
        r"|(?:agent_loop|generation_timing)/.+)",
        look_alikes={
            "training/rollout_probs_diff_mean": "compares probabilities, not their logarithms",
            "rollout_corr/log_ppl_abs_diff": "averages each sequence before the absolute value",
            "actor/ppo_kl": "compares the trainer with itself",
            "actor/kl_loss": "compares the trainer with the reference model",
            "perf/throughput": "counts prompts, and is per GPU",
        },
        endings={"param_sync": PARAM_SYNC, "sync_rollout_weights": PARAM_SYNC},
        async_prefix="fully_async/",
    )
    knob, files, console = "verl", "verl's console log and JSONL", VerlConsole
    staleness_divisor = 2  # The midpoint of a rollout's newest token and its oldest.
    colocates_if_synchronous = True
    without_staleness = (
        f" (If it was not, export its staleness too: {GENERATION} is then only the trainer's wait.)"
    )

    def settle(self) -> None:
        self.counts_syncs = self.names.async_prefix in self.signs
        sources = self.sources
        if "step_time_s" in sources:
            self._settle_step_time(sources["step_time_s"])
        self.is_asynchronous |= "generation_s" in sources
        if "waiting_s" in sources and not self.is_asynchronous:
            sources["generation_s"] = sources.pop("waiting_s")
        elif "waiting_s" in sources:
            self.notes.append(
                f"The run is asynchronous, so {GENERATION} is the trainer's wait, not generation time."
            )
        if "kl" in sources:  # The two estimates differ in noise, so they aren't mixed.
            sources["kl"] = Source(sources["kl"].names[:1])
        if len(lacking := [name for name in STALENESS if name not in self.metrics]) == 1:
            sources.pop("mean_staleness", None)
            self.notes.append(f"Staleness is the midpoint of two metrics, and the log lacks {lacking[0]}.")

    def _settle_step_time(self, source: Source) -> None:
        if timers := tuple(name for name in source.names if name != OLD_UPDATE):
            self.sources["step_time_s"] = Source(timers)
        elif OLD_GENERATION not in source.addends:
            del self.sources["step_time_s"]
