"""NeMo RL's console log, and what its metrics mean."""

import re

from ...logs.dialect import Dialect
from ...logs.lines import LineReader
from ...logs.metrics import Names, Source, one_of
from ...logs.numerals import NUMBER
from ...logs.reading import CUT_OFF, Collector

VALIDATION_TIME = "timing/validation/total_validation_time"


class NemoConsole(LineReader):
    """A `===== Step 7/500 =====` header, and bullets. The bullet's sign is ignored: encodings mangle it."""

    kind = "NeMo RL console"
    HEADER = re.compile(r"=== (Step|Epoch) (\d{1,9})/(\d{1,9}) ===")
    # Only a header and the weight sync's timer are wider than the lines that hold our other figures.
    CUT = re.compile(
        r"={25} (?:Step|Epoch)(?![ \d/]{0,21}={25})|prepare_for_generation/tr(?![\w:. ]{0,70}s \()"
    )
    RESULTS = {  # noqa: RUF012
        "Generation KL Error": "train/gen_kl_error",
        "Avg Reward": "train/reward",
        "Avg Total Reward": "train/reward",  # Under dynamic sampling, before its filter.
        "Mean Generation Length": "train/mean_gen_tokens_per_sample",
        "Avg Trajectory Age": "train/avg_trajectory_age",
    }
    RESULT = re.compile(rf"({'|'.join(RESULTS)}): ({NUMBER})")
    TOTAL = re.compile(r"Total step time: (?:(\d+(?:\.\d*)?)s)?")
    VALIDATION = re.compile(r"Total validation time: (\d+(?:\.\d*)?)s")
    TIMER = re.compile(r": (\d+(?:\.\d*)?)s \(")
    opening = re.compile(r"=== (?:Step|Epoch)")
    markers = ("=== ", "s (", "Avg ", "Generation ", "Total step time", "Total valid", "generation/tr")

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.epoch, self.epochs, self.steps_before = 1, 1, {1: 0}
        self.step: int | None = None
        self.highest_step = 0
        self.is_timing = False  # Past the step's total, and so past any block that validation prints.

    def read(self, line: str, number: int) -> None:
        is_cut = self.CUT.search(line) is not None
        if is_cut or self.step is not None:
            self.tally(number, is_cut)
        if header := self.HEADER.search(line):
            self._begin(header[1], int(header[2]), int(header[3]))
        elif self.step is None:
            return
        elif validation := self.VALIDATION.search(line):
            self.is_timing = False
            self.add(number, self.step, [(VALIDATION_TIME, validation[1])])
        elif self.is_timing and (timer := self.TIMER.search(line)):
            name = line[: timer.start()].rpartition(" ")[2]
            self.add(number, self.step, [(f"timing/train/{name}", timer[1])])
        elif total := self.TOTAL.search(line):
            self.is_timing = True
            if total[1]:
                self.add(number, self.step, [("timing/train/total_step_time", total[1])])
            else:
                self.collector.skip(number, CUT_OFF)
        elif not self.is_timing and (result := self.RESULT.search(line)):
            self.add(number, self.step, [(self.RESULTS[result[1]], result[2])])

    def _begin(self, unit: str, count: int, total: int) -> None:
        """Step numbers start again in each epoch, and ours run on."""
        self.is_timing = False
        if unit == "Epoch":
            self.epoch, self.epochs = count, total
            return
        # Over several epochs, a limit that the log doesn't print may end the run.
        self.collector.reading.total_steps = total if self.epochs == 1 else None
        if self.epoch not in self.steps_before:
            self.steps_before[self.epoch] = max((self.epoch - 1) * total, self.highest_step)
        self.step = self.steps_before[self.epoch] + count
        self.highest_step = max(self.highest_step, self.step)


class NemoLogs(Dialect):
    names = Names(
        "NeMo RL",
        {
            "step_time_s": one_of("timing/train/total_step_time"),
            "generation_s": one_of("timing/train/generation"),
            "waiting_s": one_of("timing/train/exposed_generation"),
            "train_s": Source(
                ("timing/train/policy_training",), ("timing/train/policy_and_reference_logprobs",)
            ),
            "sync_s": one_of(
                "timing/train/weight_sync", "timing/train/prepare_for_generation/transfer_and_update_weights"
            ),
            "reward_s": one_of("timing/train/reward_calculation"),
            "checkpoint_s": one_of("timing/train/checkpointing"),
            "eval_s": one_of(VALIDATION_TIME),
            "mean_staleness": one_of("train/avg_trajectory_age"),
            "kl": one_of("train/gen_kl_error"),
            "mean_response_tokens": one_of("train/mean_gen_tokens_per_sample"),
            "prompt_tokens": one_of("train/mean_prompt_length"),
            "truncated_share": one_of("train/truncation_rate"),
            "reward": one_of("train/reward"),
            "entropy": one_of("train/approx_entropy"),
            "gradient_norm": one_of("train/grad_norm"),
            "learning_rate": one_of("train/lr"),
        },
        timers=r"timing/train/.+",
        minor_timers=r"timing/train/(?:\w+_prep|data_processing|advantage_calculation|valid_tokens_per_sec_per_gpu"
        r"|prepare_for_generation(?:/total)?)",
        look_alikes={
            "train/token_mult_prob_error": "is a mean of exponentials, which outliers dominate",
        },
    )
    knob, files, console = "nemo-rl", "NeMo RL's console log and metrics JSON", NemoConsole
    staleness_field = "mean_rollout_age"  # It counts from a rollout's first token.

    def settle(self) -> None:
        self.is_asynchronous |= "waiting_s" in self.sources
