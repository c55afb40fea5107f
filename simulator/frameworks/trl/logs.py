"""TRL's console log, and what its metrics mean."""

import re

from ...logs.dialect import Dialect
from ...logs.lines import LineReader
from ...logs.metrics import Names, Source, one_of
from ...logs.reading import Collector

PREFIX = "train/"  # Which TensorBoard and Weights & Biases get, and the console doesn't.
BAR_TIME = "the progress bar's clock"


class TrlConsole(LineReader):
    """A dict for each logged step. Only the progress bar counts the steps, and often only it times them."""

    kind = "TRL console"
    PAIR = re.compile(r"""['"]([^'"]{1,200})['"]: ['"]?([^,}'"]{1,64})['"]?[,}]""")
    # Other bars have a title, or another total. A launcher's `0: ` or `[rank0]:` is no title.
    UNTITLED = "".join(rf"(?<![a-z)]:{' ' * spaces})" for spaces in range(4))
    BAR = re.compile(
        rf"(?<!\d){UNTITLED}"
        r"\d{1,3}%\|[^|]{0,999}\|\s*(\d{1,9})/(\d{1,9})\s+\[((?:\d{1,6}:){1,2}\d\d)<"
    )
    opening, markers = re.compile(r"'epoch': '?\d"), ("%|", "'reward': ")

    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.total: int | None = None  # Of the trainer's bar: the one that runs when a dict is printed.
        self.early_bars: list[tuple[int, int, int, int]] = []
        self.step = self.elapsed_s = 0
        self.logged_step = 0
        self.held: list[tuple[int, list[tuple[str, str]]]] = []  # The dicts since the bar last moved.

    def read(self, line: str, number: int) -> None:
        before, brace, body = line.partition("{'")
        for step, total, clock in self.BAR.findall(before):
            elapsed_s = sum(int(part) * 60**power for power, part in enumerate(clock.split(":")[::-1]))
            self._see_bar(number, int(step), int(total), elapsed_s)
        if "'reward': " not in body:
            return
        pairs = self.PAIR.findall(brace + body)
        if "}" in body and not any(key == "epoch" for key, _ in pairs):
            return  # A sample or its score.
        self.tally(number, is_cut="}" not in body)
        if self.total is None and self.early_bars:
            self.total = self.collector.reading.total_steps = self.early_bars[-1][2]
            for bar in self.early_bars:
                self._see_bar(*bar)
        if "}" in body:
            self.held.append((number, [(PREFIX + key, text) for key, text in pairs]))

    def finish(self) -> None:
        """Buffered output brings several dicts at once. They share out the steps since the last."""
        if self.step - self.logged_step >= len(self.held):
            first, last = self.logged_step, self.step
        else:
            last = self.step if self.step >= len(self.held) else self.logged_step + len(self.held)
            first = last - len(self.held)
        for index, (number, pairs) in enumerate(self.held, 1):
            self.logged_step = first + (last - first) * index // len(self.held)
            self.add(number, self.logged_step, pairs)
        self.held = []

    def _see_bar(self, number: int, step: int, total: int, elapsed_s: int) -> None:
        if self.total is None:
            self.early_bars.append((number, step, total, elapsed_s))
        elif total == self.total and step != self.step:
            self.finish()
            # A resumed run's bar jumps to its checkpoint, so only a move by one step is timed.
            if step == self.step + 1 and elapsed_s > self.elapsed_s:
                self.add(number, step, [(BAR_TIME, str(elapsed_s - self.elapsed_s))])
            self.step, self.elapsed_s = step, elapsed_s


def _logged(*names: str) -> Source:
    return one_of(*(prefix + name for name in names for prefix in (PREFIX, "")))


class TrlLogs(Dialect):
    names = Names(
        "TRL",
        {
            "step_time_s": one_of(*_logged("step_time").names, BAR_TIME),
            "logprob_gap": _logged("sampling/sampling_logp_difference/mean"),
            "mean_response_tokens": _logged("completions/mean_length", "completion_length"),
            "max_response_tokens": _logged("completions/max_length"),
            "truncated_share": _logged("completions/clipped_ratio"),
            "reward": _logged("reward"),
            "entropy": _logged("entropy"),
            "gradient_norm": _logged("grad_norm"),
            "clipped_share": _logged("clip_ratio/region_mean"),
        },
        look_alikes={PREFIX + "kl": "compares the trainer with the reference model"},
        step_key=PREFIX + "global_step",  # Its profiler makes many calls to the logger in a step.
    )
    files, console = "TRL's console log and trainer_state.json", TrlConsole

    def settle(self) -> None:
        self.is_synchronous = True
        if PREFIX + "kl" in self.signs:
            self.passes["reference_model"] = True
