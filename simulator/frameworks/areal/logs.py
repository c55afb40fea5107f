"""AReaL's console log, and what its metrics mean."""

import re
import string

import numpy as np

from ...logs.dialect import Dialect, averaged
from ...logs.lines import LineReader
from ...logs.metrics import Names, Source, one_of
from ...logs.numerals import NUMBER
from ...logs.reading import CUT_OFF, Collector, Series

WAIT, UPDATE, SYNC = "timeperf/rollout", "timeperf/train_step", "timeperf/update_weights"
OLD_POLICY, REFERENCE, CRITIC = "timeperf/recompute_logp", "timeperf/ref_logp", "timeperf/critic_values"
PASSES = (OLD_POLICY, REFERENCE, CRITIC, "timeperf/critic_train_step")
STEP_PARTS = (WAIT, *PASSES, "timeperf/compute_advantage", SYNC)
# The actor's prefix follows the algorithm, as in grpo_actor/.
SEQUENCE, PROMPT = "actor/seq_len/avg", "actor/prompt_len/avg"
ENTROPY, CLIPPED, UNFINISHED = "actor/entropy/avg", "actor/clip_ratio/avg", "actor/no_eos_ratios/avg"
GRADIENT_NORM, RATE, REWARD = "actor/grad_norm", "actor/lr", "actor/task_reward/avg"


class ArealConsole(LineReader):
    """`Train step 2/4675 done.`, then tables of names and values. Their rules are any signs: encodings mangle them."""

    kind, has_whole_steps = "AReaL console", True
    HEADER = re.compile(r"Train\sstep\s(\d{1,9})/(\d{1,9})\sdone")
    PAIR = re.compile(
        rf"(?<![\w/-])(\w[\w/-]{{0,200}})\s*[^\w\s]{{1,9}}\s+({NUMBER})\s+(?=[^\w\s])", re.ASCII
    )
    RULED = re.compile(r"[^ -~]|[|?]")
    opening, markers = HEADER, ("Train", "╒", "timeperf/", "actor/", "rollout/reward")

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.step: int | None = None
        self.rows: list[tuple[int, list[tuple[str, str]]]] = []  # The step's, with their line numbers.
        self.usual_timers: set[str] = set()

    def read(self, line: str, number: int) -> None:
        if header := self.HEADER.search(line):
            self.finish()
            self.step, self.collector.reading.total_steps = int(header[1]), int(header[2])
        elif self.step is not None and "╒" in line:
            self.tally(number, is_cut="╕" not in line)  # A row that was cut after a value looks whole.
        elif self.step is not None and self.RULED.search(line) and (pairs := self.PAIR.findall(line)):
            self.tally(number, is_cut=line.rstrip()[-1] in string.ascii_letters + string.digits + "_/.+-")
            self.rows.append((number, pairs))

    def finish(self) -> None:
        """The step time is a sum, so a table that lacks a timer of the one before it would give a short step."""
        rows, self.rows = self.rows, []
        if self.step is None or not rows:
            return
        timers = {key for _, pairs in rows for key, _ in pairs} & {UPDATE, *STEP_PARTS}
        if timers < self.usual_timers:
            self.collector.skip(rows[-1][0], CUT_OFF)
        else:
            for number, pairs in rows:
                self.add(number, self.step, pairs)
        self.usual_timers = timers


class ArealLogs(Dialect):
    names = Names(
        "AReaL",
        {
            "step_time_s": Source((UPDATE,), STEP_PARTS),
            "waiting_s": one_of(WAIT),
            "train_s": Source((UPDATE,), PASSES),
            "sync_s": one_of(SYNC),
            "checkpoint_s": Source(("timeperf/save",), ("timeperf/checkpoint_for_recover",)),
            "eval_s": one_of("timeperf/eval"),
            "mean_response_tokens": Source((SEQUENCE,), less=PROMPT),
            "prompt_tokens": one_of(PROMPT),
            "truncated_share": one_of(UNFINISHED),
            "reward": one_of("rollout/reward", REWARD),
            "entropy": one_of(ENTROPY),
            "gradient_norm": one_of(GRADIENT_NORM),
            "clipped_share": one_of(CLIPPED),
            "learning_rate": one_of(RATE),
        },
        passes={"recompute_logprobs": (OLD_POLICY,), "reference_model": (REFERENCE,), "critic": (CRITIC,)},
        timers=r"timeperf/.+",
        minor_timers=r"timeperf/clear_batches",
        endings={
            name.replace("actor/", prefix): name
            for name in (SEQUENCE, PROMPT, ENTROPY, CLIPPED, UNFINISHED, GRADIENT_NORM, RATE, REWARD)
            for prefix in ("_actor/", "_actor/update/")
        },
    )
    knob, files, console = "areal", "AReaL's console log", ArealConsole

    def number_by_step(self, metrics: dict[str, Series], updates_done: Series | None) -> dict[str, Series]:
        """A logger may get a row for each minibatch, with the step's timers in one of them."""
        timed = metrics[UPDATE].steps if UPDATE in metrics else np.empty(0, np.int32)
        rows = int(np.gcd.reduce(np.diff(timed)))
        if rows < 2 or not any(((series.steps - timed[0]) % rows).any() for series in metrics.values()):
            return metrics
        return {name: averaged(series.steps // rows, series) for name, series in metrics.items()}

    def settle(self) -> None:
        if WAIT not in self.metrics and "step_time_s" in self.sources:
            del self.sources["step_time_s"]
            self.notes.append(f"A step is the sum of its timers, and the log lacks {WAIT}.")
