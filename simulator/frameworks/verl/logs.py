"""What verl calls its metrics, and what they mean in each of its modes."""

from ...logs.dialect import Dialect
from ...logs.metrics import Names, Source, one_of
from .console import VerlConsole

GENERATION = "timing_s/gen"  # The trainer's wait, if the run is asynchronous.
PARAM_SYNC = "timing_s/param_sync"
STALENESS = (
    "training/off_policy/trajectory_staleness/mean",
    "training/off_policy/trajectory_staleness_worst/mean",
)


class VerlLogs(Dialect):
    names = Names(
        "verl",
        {
            "step_time_s": one_of("timing_s/step", "perf/time_per_step"),
            "generation_s": one_of("timing_s/generate_async"),
            "waiting_s": one_of(GENERATION),
            "train_s": Source(
                ("timing_s/update_actor",),
                ("timing_s/old_log_prob", "timing_s/ref", "timing_s/values", "timing_s/update_critic"),
            ),
            "sync_s": one_of("timing_s/update_weights", PARAM_SYNC),
            "mean_staleness": Source(STALENESS[:1], STALENESS[1:]),
            "kl": one_of("rollout_corr/k3_kl", "rollout_corr/kl"),
            "mean_response_tokens": one_of("response_length/mean"),
            "max_response_tokens": one_of("response_length/max"),
            "prompt_tokens": one_of("prompt_length/mean"),
            "reward": one_of("critic/score/mean"),
        },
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
    files, console = "verl's console log and JSONL", VerlConsole
    staleness_divisor = 2  # The midpoint of a rollout's newest token and its oldest.
    without_staleness = (
        f" (If it was not, export its staleness too: {GENERATION} is then only the trainer's wait.)"
    )

    def settle(self) -> None:
        self.counts_syncs = self.names.async_prefix in self.signs
        sources = self.sources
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
