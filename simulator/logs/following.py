"""A log that is still being written."""

import copy
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import webencodings

from .detection import Lines, conclude, files_of, is_line_log, read_log, unreadable
from .dialect import Dialects
from .events import FILE_PATTERN, Events, is_events
from .reading import Collector, Reading, Series
from .stream import BLOCK_CHARACTERS, GZIP_MAGIC, last_break

REMEMBERED_BYTES = 256
QUEUED_CHUNKS = 256


class GrowingLog:
    """A short log is read again whole. Once it is long, each new byte of a console or of events is read once."""

    def __init__(self, dialects: Dialects, name: str) -> None:
        self.dialects, self.name = dialects, name
        self.kept = bytearray()
        self.reader: Lines | Events | None = None
        self.decoder, self.half_line = webencodings.IncrementalDecoder("utf-8"), ""

    def feed(self, chunk: bytes) -> None:
        if self.reader is None:
            was_short = len(self.kept) < BLOCK_CHARACTERS
            self.kept += chunk
            if was_short and len(self.kept) >= BLOCK_CHARACTERS:
                self._choose_reader()
        elif isinstance(self.reader, Events):
            self.reader.feed(chunk)
        else:
            text = self.half_line + self.decoder.decode(chunk).replace("\0", "")
            # A line that never ends is still given up in pieces.
            end = last_break(text) if len(text) > BLOCK_CHARACTERS else text.rfind("\n") + 1
            self.reader.feed(text[:end].replace("\r\n", "\n"))
            self.half_line = text[end:]

    def end_line(self) -> None:
        """Before the next file's bytes, which don't finish this one's last line."""
        if self.half_line or (self._is_plain_text() and not self.kept.endswith(b"\n")):
            self.feed(b"\n")

    def reading(self, is_whole: bool) -> Reading:
        """A last line without its end waits for it, unless the log `is_whole`."""
        if self.reader is None:
            end = self.kept.rfind(b"\n") + 1 if self._is_plain_text() and not is_whole else None
            return read_log(self.dialects, self.name, [bytes(self.kept[:end])], latest_attempt=True)
        # Finishing gives up the lines that a reader holds back, so a copy does it.
        names = self.dialects.names
        reader = copy.deepcopy(self.reader, {id(names): names, id(self.dialects): self.dialects})
        if is_whole and isinstance(reader, Lines):
            reader.feed(self.half_line)
        reader.finish()
        return conclude(self.dialects, reader.collector)

    def _is_plain_text(self) -> bool:
        start = bytes(self.kept[:64])
        return bool(start) and not start.startswith(GZIP_MAGIC) and b"\0" not in start

    def _choose_reader(self) -> None:
        content, collector = bytes(self.kept), Collector(self.name, self.dialects.names, latest_attempt=True)
        if is_events(content):
            self.reader = Events(collector)
        elif not content.startswith(GZIP_MAGIC) and is_line_log(
            self.dialects, webencodings.decode(content, "utf-8")[0].rpartition("\n")[0], self.name
        ):
            self.reader = Lines(self.dialects, collector, None)
        if self.reader:
            self.kept.clear()
            self.feed(content)


class FollowedFile:
    """As `tail -F` follows it: through a rename, a truncation, and a time in which there is no file."""

    def __init__(self, path: Path, log: GrowingLog) -> None:
        self.path, self.log = path, log
        self.file: BinaryIO | None = None
        self.last_bytes = b""

    def poll(self) -> bool:
        """Whether there was more."""
        has_grown = self._read_on()
        if self.file and self._is_replaced(self.file):
            self.close()
            self.log.end_line()
            has_grown |= self._read_on()
        return has_grown

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file, self.last_bytes = None, b""

    def _read_on(self) -> bool:
        try:
            self.file = self.file or self.path.open("rb", buffering=0)
        except FileNotFoundError:
            return False
        except OSError as error:
            raise unreadable(self.path, error) from None
        if self.last_bytes and self.file.seekable():
            self.file.seek(-len(self.last_bytes), os.SEEK_CUR)
            if self.file.read(len(self.last_bytes)) != self.last_bytes:  # It was emptied, and written again.
                self.file.seek(0)
                self.last_bytes = b""
                self.log.end_line()
        has_grown = False
        while chunk := self.file.read(BLOCK_CHARACTERS):
            self.last_bytes, has_grown = (
                (self.last_bytes + chunk[-REMEMBERED_BYTES:])[-REMEMBERED_BYTES:],
                True,
            )
            self.log.feed(chunk)
        return has_grown

    def _is_replaced(self, file: BinaryIO) -> bool:
        try:
            return not os.path.samestat(os.fstat(file.fileno()), self.path.stat())
        except OSError:  # The job may still write to the renamed file.
            return False


Snapshot = Callable[[], list[Reading]]


def follow_path(dialects: Dialects, path: Path, pause_s: Callable[[], float | None]) -> Iterator[Snapshot]:
    """Yields whenever a file, or a folder of event files, has grown. It ends when `pause_s` gives None."""
    files: dict[Path, FollowedFile] = {}
    try:
        while True:
            is_last = (wait_s := pause_s()) is None
            is_too_early = not is_last and path.is_dir() and not any(path.rglob(FILE_PATTERN))
            for each in [] if is_too_early else files_of(path):
                if each not in files:
                    files[each] = FollowedFile(each, GrowingLog(dialects, str(each)))
            if sum(file.poll() for file in files.values()) or is_last:
                yield lambda: _resumed([file.log.reading(is_last) for file in files.values()])  # noqa: B023
            if wait_s is None:
                return
            time.sleep(wait_s)
    finally:
        for file in files.values():
            file.close()


def follow_stream(
    dialects: Dialects, name: str, stream: BinaryIO, pause_s: Callable[[], float | None]
) -> Iterator[Snapshot]:
    """The same for a pipe, until it closes. A thread empties it, so that the job never waits for a report."""
    log, chunks = GrowingLog(dialects, name), queue.Queue[bytes](QUEUED_CHUNKS)

    def pump() -> None:
        try:
            while chunk := stream.read(BLOCK_CHARACTERS):
                chunks.put(chunk)
        finally:
            chunks.put(b"")

    threading.Thread(target=pump, daemon=True).start()
    due: float | None = None
    while True:
        try:
            chunk = chunks.get(timeout=None if due is None else max(0, due - time.monotonic()))
            if not chunk:
                break
            log.feed(chunk)
        except queue.Empty:
            pass
        if due is None and (wait_s := pause_s()) is not None:
            due = time.monotonic() + wait_s
        elif due is not None and time.monotonic() >= due:
            due = None
            yield lambda: [log.reading(is_whole=False)]
    yield lambda: [log.reading(is_whole=True)]


def _resumed(readings: list[Reading]) -> list[Reading]:
    """Of each file, only the steps before those with which a later one begins."""
    starts: dict[str, int] = {}
    kept = []
    for reading in reversed(readings):
        metrics = {}
        for name, (steps, values) in reading.metrics.items():
            if (earlier := steps < starts.get(name, steps[-1] + 1)).any():
                metrics[name], starts[name] = Series(steps[earlier], values[earlier]), steps[0]
        kept.append(replace(reading, metrics=metrics))
    return kept[::-1]
