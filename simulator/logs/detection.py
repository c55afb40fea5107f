"""Tell a file's kind from its content, and read it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from ..errors import InputError
from .console import read_lines
from .header import UnknownMetricError, find_layout
from .metrics import LOOK_ALIKES
from .metrics_json import is_metrics_json, read_metrics_json
from .reading import Collector, Reading
from .separation import SeveralRunsError
from .stream import BLOCK_CHARACTERS, Text
from .tables import Table

KINDS_READ = (
    "halfbyte reads verl's console log and JSONL, NeMo RL's console log and metrics JSON, Miles' and slime's "
    "console logs, CSV from TensorBoard or Weights & Biases, the rows of run.scan_history() as CSV or JSONL, "
    "and CSV with columns such as step_time_s."
)


def read_log(
    name: str,
    chunks: Iterable[bytes],
    run: str | None = None,
    on_unpacked: Callable[[int], None] = lambda size_bytes: None,
) -> Reading:
    """`run` chooses among several in one export. `on_unpacked` hears the size so far, and may refuse it.

    A file that merely holds nothing of use gives a reading with a `problem`, since others may come with it.
    """
    text, collector = Text(name, iter(chunks), on_unpacked), Collector(name)
    blocks = iter(text)
    head = next(blocks, "")
    if len(head) < BLOCK_CHARACTERS // 2:
        head += next(blocks, "")
    try:
        _read(head, chain([head], blocks), collector, run)
    except UnknownMetricError as error:
        return Reading(name, problem=str(error))

    reading = collector.finish()
    reading.lines = text.lines
    if text.ends_early:
        reading.notes.append("The gzip stream is cut off; what came before was read.")
    if not reading.metrics:
        reading.problem = _explain_emptiness(reading, head)
    return reading


def read_log_file(
    path: str | Path, run: str | None = None, on_bytes: Callable[[int], None] = lambda count: None
) -> Reading:
    def chunks() -> Iterator[bytes]:
        try:
            with Path(path).open("rb") as file:
                while chunk := file.read(BLOCK_CHARACTERS):
                    on_bytes(len(chunk))
                    yield chunk
        except IsADirectoryError:
            raise InputError(f"{path} is a folder. Give the files in it, as in {Path(path, '*')}.") from None
        except OSError as error:
            raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from None

    return read_log(str(path), chunks(), run)


def _read(head: str, blocks: Iterable[str], collector: Collector, run: str | None) -> None:
    name = collector.reading.name
    if is_metrics_json(head):
        read_metrics_json(blocks, collector)
    elif not _has_console_records(head, name) and (layout := find_layout(head, name, run)):
        Table(layout, collector, run).read(blocks)
    else:
        read_lines(blocks, collector, run)


def _has_console_records(head: str, name: str) -> bool:
    try:
        read_lines([head[: BLOCK_CHARACTERS // 8]], trial := Collector(name), None)
    except SeveralRunsError:
        return True
    return trial.count > 0


def _explain_emptiness(reading: Reading, head: str) -> str:
    if reading.lines == 0 or (not head.strip() and reading.lines <= head.count("\n") + 1):
        return f"{reading.name} is empty. Check that it is the right file."
    if reading.skipped:
        first = reading.skipped[0]
        return (
            f"{reading.name} has no step that can be read. Line {first.lines[0]} was skipped: {first.reason}. "
            "Save or export it again."
        )
    if "StatsLogger" in head:
        return f"{reading.name} is AReaL's console log, which can't be read. {KINDS_READ}"
    if look_alike := min(reading.signs & LOOK_ALIKES.keys(), default=None):
        return (
            f"{reading.name} has only {look_alike}, which {LOOK_ALIKES[look_alike]}. "
            "Add the step's timers, or the KL between sampler and trainer."
        )
    return f"{reading.name} has no metrics of a finished training step. {KINDS_READ}"
