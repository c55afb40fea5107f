"""Tell a file's kind from its content, and read it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ..errors import InputError, quote
from .dialect import Dialects
from .events import FILE_PATTERN, Events, is_events
from .header import Layout, UnknownMetricError, find_layout
from .json_lines import JsonLines, is_json_list, read_json_list
from .metrics_json import is_metrics_json, read_metrics_json
from .reading import Collector, Reading
from .stream import BLOCK_CHARACTERS, Text
from .tables import Table

HEAD_CHARACTERS = 1_000_000  # In which a console prints its settings.


def read_log(
    dialects: Dialects,
    name: str,
    chunks: Iterable[bytes],
    run: str | None = None,
    on_unpacked: Callable[[int], None] = lambda size_bytes: None,
    *,
    latest_attempt: bool = False,
) -> Reading:
    """`run` chooses among several in one export. `on_unpacked` hears the size so far, and may refuse it.

    A file that merely holds nothing of use gives a reading with a `problem`, since others may come with it.
    """
    text = Text(name, iter(chunks), on_unpacked)
    if is_events(text.start):
        events = Events(Collector(name, dialects.names, latest_attempt))
        for chunk in text.content():
            events.feed(chunk)
        events.finish()
        return conclude(dialects, events.collector)

    blocks = iter(text)
    head = next(blocks, "")
    if len(head) < BLOCK_CHARACTERS // 2:
        head += next(blocks, "")
    try:
        collector = _read_text(dialects, name, head, chain([head], blocks), run, latest_attempt)
    except UnknownMetricError as error:
        return Reading(name, problem=str(error))
    collector.reading.lines = text.lines
    if text.ends_early:
        collector.reading.notes.append("The gzip stream is cut off; what came before was read.")
    return conclude(dialects, collector, is_empty=not head.strip() and text.lines <= head.count("\n") + 1)


def conclude(dialects: Dialects, collector: Collector, is_empty: bool = False) -> Reading:
    reading = collector.finish()
    reading.printed_knobs = dialects.read_settings(collector.head) or {}
    if is_empty:
        reading.problem = f"{reading.name} is empty. Check that it is the right file."
    elif not reading.metrics:
        reading.problem = _explain_emptiness(dialects, reading)
    return reading


def files_of(path: Path) -> list[Path]:
    """A folder stands for the event files below it, oldest first: their names begin with the time."""
    if not os.path.isdir(path):  # noqa: PTH112
        return [path]
    files = sorted((each for each in path.rglob(FILE_PATTERN) if each.is_file()), key=lambda each: each.name)
    if not files:
        raise InputError(
            f"{path} is a folder with no TensorBoard event file. Give the logs in it, as in {path / '*'}."
        )
    return files


def unreadable(path: str | Path, error: OSError) -> InputError:
    return InputError(f"Can't read {path}: {error.strerror}. Check the path.")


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
        except OSError as error:
            raise unreadable(path, error) from None

    return read_log(dialects, str(path), chunks(), run)


class Lines:
    """Shows each block to every console's reader, since a file doesn't say whose it is."""

    def __init__(self, dialects: Dialects, collector: Collector, run: str | None) -> None:
        self.dialects, self.collector = dialects, collector
        self.readers = [*(console(collector) for console in dialects.consoles), JsonLines(collector, run)]

    def feed(self, block: str) -> None:
        self.collector.head += block[: HEAD_CHARACTERS - len(self.collector.head)]
        for reader in self.readers:
            reader.feed(block, self.collector.reading.lines + 1)
        self.collector.reading.lines += block.count("\n")

    def finish(self) -> None:
        """Raises InputError if the lines were cut at a width, or are of several runs.

        Once a reader has found step times, what the others see is the samples that the job printed.
        """
        *consoles, json_lines = self.readers
        for reader in consoles:
            reader.finish()
        if json_lines.has_step_times or not any(each.has_step_times for each in consoles):
            json_lines.finish()
        for reader in [each for each in self.readers if each.has_step_times] or self.readers:
            reader.cut_lines.check(self.collector.reading.name)


def is_line_log(dialects: Dialects, head: str, name: str) -> bool:
    return (
        not (is_metrics_json(head) or is_json_list(head)) and _find_table(dialects, head, name, None) is None
    )


def _read_text(
    dialects: Dialects, name: str, head: str, blocks: Iterable[str], run: str | None, latest_attempt: bool
) -> Collector:
    collector = Collector(name, dialects.names)
    if is_json_list(head):
        read_json_list(blocks, JsonLines(collector, run))
    elif is_metrics_json(head):
        read_metrics_json(blocks, collector)
    elif layout := _find_table(dialects, head, name, run):
        collector.latest_attempt, collector.may_be_sorted = latest_attempt, True
        Table(layout, collector, run).read(blocks)
    else:
        collector.latest_attempt = latest_attempt
        lines = Lines(dialects, collector, run)
        for block in blocks:
            lines.feed(block)
        lines.finish()
    return collector


def _find_table(dialects: Dialects, head: str, name: str, run: str | None) -> Layout | None:
    trial = Lines(dialects, Collector(name, dialects.names), None)
    with suppress(InputError):  # The whole file's reading will raise it.
        trial.feed(head[: BLOCK_CHARACTERS // 8])
        trial.finish()
    return None if trial.collector.count else find_layout(head, dialects.names, name, run)


def _explain_emptiness(dialects: Dialects, reading: Reading) -> str:
    if reading.skipped:
        first = reading.skipped[0]
        return (
            f"{reading.name} has no step that can be read. Line {first.lines[0]} was skipped: {first.reason}. "
            "Save or export it again."
        )
    if reading.unknown_timers:
        timers = ", ".join(map(quote, list(reading.unknown_timers)[:5]))
        return f"{reading.name} has only timers that halfbyte doesn't know: {timers}. {dialects.kinds_read}"
    if look_alike := min(reading.signs & dialects.names.look_alikes.keys(), default=None):
        return (
            f"{reading.name} has only {look_alike}, which {dialects.names.look_alikes[look_alike]}. "
            "Add the step's timers, or the KL between sampler and trainer."
        )
    return f"{reading.name} has no metrics of a finished training step. {dialects.kinds_read}"
