"""The console log of Miles and slime, and what their metrics mean."""

import re

import numpy as np

from ...logs.dialect import Dialect, averaged
from ...logs.lines import LineReader
from ...logs.metrics import Names, Source, one_of
from ...logs.reading import MAX_STEP, Series

STEP_TIME = "perf/step_time"
GAP, KL = "train/train_rollout_logprob_abs_diff", "train/train_rollout_kl"
BY_UPDATE = {
    "logprob_gap": GAP,
    "kl": KL,
    "entropy": "train/entropy_loss",
    "gradient_norm": "train/grad_norm",
    "clipped_share": "train/pg_clipfrac",
    "effective_sample_share": "train/ess_ratio",
    "learning_rate": "train/lr-pg_0",
}


class MilesConsole(LineReader):
    """`perf 7: {...}` and `rollout 7: {...}` count steps, and `step 14: {...}` optimizer updates."""

    kind, markers = "Miles or slime console", (": {",)
    START = re.compile(r"(?<![\w-])(?:perf|rollout|step) (\d{1,10}): \{")
    PAIR = re.compile(r"""['"]([^'"]{1,200})['"]: ([^,}]{0,64}[,}])""")

    def read(self, line: str, number: int) -> None:
        starts = [
            start
            for found in re.finditer(r": \{", line)
            if (start := self.START.search(line, max(0, found.start() - 20), found.end()))
        ]
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            body = line[start.end() : following.start() if following else None]
            if "/" in body:  # Else it is some other program's dict.
                self.tally(number, is_cut="}" not in body)
            if "}" in body:
                pairs = self.PAIR.findall(body)
                self.add(
                    number, int(start[1]), ((key, text if "(" in text else text[:-1]) for key, text in pairs)
                )


class MilesLogs(Dialect):
    names = Names(
        "Miles or slime",
        {
            "step_time_s": one_of(STEP_TIME),
            "generation_s": one_of("perf/rollout_time"),
            "waiting_s": one_of("perf/train_wait_time"),
            "train_s": one_of("perf/train_time"),
            "sync_s": one_of("perf/update_weights_time"),
            "mean_staleness": one_of("rollout/fully_async/avg_staleness"),
            "checkpoint_s": one_of("perf/save_model_time"),
            **{field: one_of(name) for field, name in BY_UPDATE.items()},
            "mean_response_tokens": one_of("rollout/response_len/mean", "rollout/response_lengths"),
            "max_response_tokens": one_of("rollout/response_len/max"),
            "prompt_tokens": Source(("rollout/total_lengths",), less="rollout/response_lengths"),
            "truncated_share": one_of("rollout/truncated_ratio", "rollout/truncated"),
            "reward": one_of("rollout/raw_reward"),
        },
        passes={
            "recompute_logprobs": ("perf/log_probs_time",),
            "reference_model": ("perf/ref_log_probs_time",),
        },
        timers=r"perf/.+_time",
        minor_timers=r"perf/(?:actor_train|data_preprocess|sleep|wake_up|update_weights_implementation"
        r"|finalize_and_resume_engines|longest_\w+)_time",
        look_alikes={
            "train/ppo_kl": "compares the trainer with itself",
            "train/kl_loss": "compares the trainer with the reference model",
            "perf/tokens_per_gpu_per_sec": "counts only the samplers' GPUs and time",
            "rollout/rewards": "is centred on zero",
        },
        endings={"perf/total_train_time": STEP_TIME},  # As slime first called it.
        async_prefix="rollout/fully_async/",
        step_key="rollout/step",
        update_key="train/step",
        by_update=tuple(BY_UPDATE.values()),
    )
    knob, files, console = "miles", "Miles' and slime's console logs", MilesConsole
    staleness_offset = 1  # Batches are collected a step before they are trained.
    wait_is_idle = False  # It holds the weight sync and all overhead too.

    def number_by_step(self, metrics: dict[str, Series], updates_done: Series | None) -> dict[str, Series]:
        """Miles logs some metrics once per optimizer update. A step's value is the mean over its updates."""
        step_time = metrics.get(STEP_TIME)
        if step_time is None:
            return metrics
        ends = step_time.steps
        if len(ends) > 1 and np.diff(ends).min() > 1:
            others = [series for name, series in metrics.items() if name != STEP_TIME]
            if not all(np.isin(series.steps, ends).any() for series in others):
                # The numbers count calls to the logger, and a step's time is the last of its calls.
                return {
                    name: averaged(np.searchsorted(ends, series.steps), series)
                    for name, series in metrics.items()
                }
        for name in metrics.keys() & self.names.by_update:
            updates = metrics[name]
            per_step = min(max(1, round(_updates_per_step(updates, step_time, updates_done))), MAX_STEP)
            metrics[name] = averaged(updates.steps // per_step, updates)
        return metrics

    def settle(self) -> None:
        self.is_asynchronous |= "mean_staleness" in self.sources
        if self.is_asynchronous and "generation_s" in self.sources:
            del self.sources["generation_s"]
            self.notes.append("The run is fully asynchronous, so perf/rollout_time is not generation time.")
        if "entropy" in self.sources and not self.metrics[BY_UPDATE["entropy"]].values.any():
            del self.sources["entropy"]  # It is computed only for an entropy bonus.
        if "logprob_gap" in self.sources and not self.metrics[GAP].values.any():
            del self.sources["logprob_gap"]
            if "kl" in self.sources and not self.metrics[KL].values.any():
                del self.sources["kl"]
            self.notes.append(
                "The logged gap is 0 throughout, as under --use-rollout-logprobs, and was left out."
            )


def _updates_per_step(updates: Series, step_time: Series, done: Series | None) -> float:
    if done is not None:
        return float(np.nanmedian(done.values / (done.steps + 1.0)))
    # Separate files show only where each ends, and the last step may lack its time.
    update_count, step_count = int(updates.steps[-1]) + 1, int(step_time.steps[-1]) + 1
    if update_count % step_count and update_count % (step_count + 1) == 0:
        step_count += 1
    return update_count / step_count
