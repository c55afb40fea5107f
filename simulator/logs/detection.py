"""Tell a file's kind from its content, and read it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from ..errors import InputError
from .dialect import Dialects
from .header import UnknownMetricError, find_layout
from .json_lines import JsonLines
from .metrics_json import is_metrics_json, read_metrics_json
from .reading import Collector, Reading
from .separation import SeveralRunsError
from .stream import BLOCK_CHARACTERS, Text
from .tables import Table


def read_log(
    dialects: Dialects,
    name: str,
    chunks: Iterable[bytes],
    run: str | None = None,
    on_unpacked: Callable[[int], None] = lambda size_bytes: None,
) -> Reading:
    """`run` chooses among several in one export. `on_unpacked` hears the size so far, and may refuse it.

    A file that merely holds nothing of use gives a reading with a `problem`, since others may come with it.
    """
    text, collector = Text(name, iter(chunks), on_unpacked), Collector(name, dialects.names)
    blocks = iter(text)
    head = next(blocks, "")
    if len(head) < BLOCK_CHARACTERS // 2:
        head += next(blocks, "")
    try:
        _read(dialects, head, chain([head], blocks), collector, run)
    except UnknownMetricError as error:
        return Reading(name, problem=str(error))

    reading = collector.finish()
    reading.lines = text.lines
    if text.ends_early:
        reading.notes.append("The gzip stream is cut off; what came before was read.")
    if not reading.metrics:
        reading.problem = _explain_emptiness(dialects, reading, head)
    return reading


def read_log_file(
    dialects: Dialects,
    path: str | Path,
    run: str | None = None,
    on_bytes: Callable[[int], None] = lambda count: None,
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

    return read_log(dialects, str(path), chunks(), run)


def _read(
    dialects: Dialects, head: str, blocks: Iterable[str], collector: Collector, run: str | None
) -> None:
    name = collector.reading.name
    if is_metrics_json(head):
        read_metrics_json(blocks, collector)
    elif not _has_console_records(dialects, head, name) and (
        layout := find_layout(head, dialects.names, name, run)
    ):
        Table(layout, collector, run).read(blocks)
    else:
        _read_lines(dialects, blocks, collector, run)


def _read_lines(dialects: Dialects, blocks: Iterable[str], collector: Collector, run: str | None) -> None:
    readers = [*(console(collector) for console in dialects.consoles), JsonLines(collector, run)]
    first_line = 1
    for block in blocks:
        for reader in readers:
            reader.feed(block, first_line)
        first_line += block.count("\n")
    for reader in readers:
        reader.finish()


def _has_console_records(dialects: Dialects, head: str, name: str) -> bool:
    try:
        _read_lines(dialects, [head[: BLOCK_CHARACTERS // 8]], trial := Collector(name, dialects.names), None)
    except SeveralRunsError:
        return True
    return trial.count > 0


def _explain_emptiness(dialects: Dialects, reading: Reading, head: str) -> str:
    if reading.lines == 0 or (not head.strip() and reading.lines <= head.count("\n") + 1):
        return f"{reading.name} is empty. Check that it is the right file."
    if reading.skipped:
        first = reading.skipped[0]
        return (
            f"{reading.name} has no step that can be read. Line {first.lines[0]} was skipped: {first.reason}. "
            "Save or export it again."
        )
    if word := next((word for word in dialects.unread if word in head), None):
        return f"{reading.name} is {dialects.unread[word]}, which can't be read. {dialects.kinds_read}"
    if look_alike := min(reading.signs & dialects.names.look_alikes.keys(), default=None):
        return (
            f"{reading.name} has only {look_alike}, which {dialects.names.look_alikes[look_alike]}. "
            "Add the step's timers, or the KL between sampler and trainer."
        )
    return f"{reading.name} has no metrics of a finished training step. {dialects.kinds_read}"
