"""Tell the runs of one file apart, and a second run from a restart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, closest, quote

RUN_KEYS = (
    *("run", "run_name", "run_id", "name", "display_name", "experiment", "experiment_name", "experiment_id"),
    *("config", "variant", "recipe", "trial"),
)
MAX_RUNS = 100
MAX_LABELS = 24
RECORDS_SAMPLED = 5000
SAME_PACE = 0.1  # How far a restart's median may lie from that of the attempt before it.


class SeveralRunsError(InputError):
    def __init__(self, message: str, runs: list[str]) -> None:
        super().__init__(message)
        self.runs = runs

    def as_json(self) -> dict[str, object]:
        return super().as_json() | {"runs": self.runs}


def choose_run(runs: list[str], wanted: str | None, file_name: str) -> str:
    if wanted in runs or (wanted is None and len(runs) == 1):
        return wanted or runs[0]
    listed = ", ".join(map(quote, runs[:10])) + (", and more" if len(runs) > 10 else "")
    if wanted is None:
        cause, way_out = (
            f"holds {len(runs)} runs: {listed}",
            "Choose one, with --run NAME on the command line.",
        )
    else:
        guess = closest(wanted, runs)
        cause = f"has no run {quote(wanted)}, only {listed}"
        way_out = f"Did you mean {quote(guess)}?" if guess else "Choose among those."
    raise SeveralRunsError(f"{file_name} {cause}. {way_out}", runs[:MAX_RUNS])


def label_keys(keys: Sequence[str]) -> list[str]:
    """Of the keys that are no metric of ours, those that could name a run. A slash marks another metric."""
    others = [key for key in keys if key and key not in RUN_KEYS and "/" not in key and key != "epoch"]
    return [*(key for key in RUN_KEYS if key in keys), *others][:MAX_LABELS]


class Record(NamedTuple):
    """A table's row, or a JSON line."""

    kind: str
    line: int
    step: int | None  # None where the file has no step numbers.
    values: dict[str, float]
    labels: Mapping[str, str]
    tag: str = ""  # In a long table, each metric's rows are counted apart.


class RunFilter:
    """Passes on one run's records. It holds back the first few thousand, to learn which label names the run."""

    def __init__(self, add: Callable[[str, int, int, dict[str, float]], None], wanted: str | None) -> None:
        self.pass_on, self.wanted = add, wanted
        self.sample: list[Record] | None = []
        self.key: str | None = None
        self.runs: dict[str, None] = {}  # In the order met.
        self.current = ""
        self.counts: Counter[str] = Counter()

    def add(self, record: Record) -> None:
        if self.sample is not None:
            self.sample.append(record)
            if len(self.sample) == RECORDS_SAMPLED:
                self._release()
            return
        # A spreadsheet often names a run on its first row only.
        run = self.current = record.labels.get(self.key or "") or self.current
        if run and (len(self.runs) < MAX_RUNS or run == self.wanted):
            self.runs[run] = None
        if not run or self.wanted in (None, run):
            self.counts[record.tag] += 1
            step = self.counts[record.tag] if record.step is None else record.step
            self.pass_on(record.kind, record.line, step, record.values)

    def finish(self, file_name: str) -> str | None:
        """The run's name, if the file gives one."""
        self._release()
        return choose_run(list(self.runs), self.wanted, file_name) if self.runs else None

    def _release(self) -> None:
        sample, self.sample = self.sample, None
        if sample:
            self.key = _find_run_key(sample)
            for record in sample:
                self.add(record)


def _find_run_key(records: list[Record]) -> str | None:
    keys = label_keys(list(dict.fromkeys(key for record in records for key in record.labels)))
    named = next((key for key in keys if key in RUN_KEYS), None)
    if named and len({record.labels.get(named) for record in records} - {None, ""}) > 1:
        return named
    return next((key for key in keys if _separates_runs(key, records)), named)


def _separates_runs(key: str, records: list[Record]) -> bool:
    """Runs begin at the same step. A restart begins later, even if its host or its job's number changes."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.labels.get(key, "")].append(record)
    if "" in groups or not 1 < len(groups) <= min(MAX_RUNS, len(records) // 2):
        return False
    if records[0].step is None:
        return all(label[0].isalpha() and len(group) > 1 for label, group in groups.items())
    firsts = [min(group, key=lambda record: record.step or 0) for group in groups.values()]
    starts = Counter((first.step, name) for first in firsts for name in first.values)
    return max(starts.values(), default=0) > len(groups) / 2


def check_one_run(file_name: str, metric: str, steps: NDArray[np.int32], values: NDArray[np.float64]) -> None:
    """Refuses repeated steps, in the file's order, that a restart doesn't explain."""
    if (steps[1:] > steps[:-1]).all():
        return
    steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    distinct, first = np.unique(steps, return_index=True)
    last = len(steps) - 1 - np.unique(steps[::-1], return_index=True)[1]
    disputed = ~np.isclose(values[first], values[last], rtol=2e-3, atol=0)
    if not disputed.any():
        return
    turns = np.count_nonzero(steps[1:] <= steps[:-1])  # A restart goes back once, and interleaved runs often.
    if turns > max(1, disputed.sum() / 2) and (disputed[0] or disputed.mean() > 0.5):
        cause = f"{np.count_nonzero(disputed)} of its {len(distinct)} steps have more than one {metric}"
    elif first[0] != last[0] and disputed[first != last].mean() > 0.5:
        earlier, later = (np.median(values[places[disputed]]) for places in (first, last))
        goes_further = first[-1] == last[-1] > last[0]
        if goes_further and (disputed.mean() < 1 / 3 or abs(earlier - later) <= SAME_PACE * abs(later)):
            return  # A crash before the first checkpoint.
        cause = f"it begins again at step {distinct[0]}, with a median {metric} of {later:.4g} after {earlier:.4g}"
    else:
        return
    raise InputError(
        f"{file_name} looks like more than one run: {cause}. Give one run's lines, or name each "
        "row's run in a column called run. If the run started over, delete the attempts before the last."
    )
