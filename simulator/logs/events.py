"""TensorBoard's event files: a stream of protocol buffers, each between its length and its checksum."""

import struct
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from ..pacing import checkpoint
from .reading import Collector

KIND = "TensorBoard events"
FILE_PATTERN = "*tfevents*"
HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
LARGEST_RECORD_BYTES = 2**20  # Larger ones hold pictures or text, and are passed over unread.


def is_events(start: bytes) -> bool:
    return b"brain.Event:" in start[:64] and b"\0" in start[:8]


class Events:
    """Takes bytes as they come. A record counts as a line."""

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.rest, self.bytes_to_skip = b"", 0
        self.is_damaged = False

    def feed(self, chunk: bytes) -> None:
        checkpoint()
        content, at = self.rest + chunk, self.bytes_to_skip
        while not self.is_damaged and at + HEADER.size <= len(content):
            size, size_checksum = HEADER.unpack_from(content, at)
            start, end = at + HEADER.size, at + HEADER.size + size + FOOTER.size
            self.is_damaged = _size_checksum(size) != size_checksum
            if size <= LARGEST_RECORD_BYTES and not self.is_damaged:
                if end > len(content):
                    break
                self._read(content[start : start + size], FOOTER.unpack_from(content, start + size)[0])
            at = end
        self.rest = b"" if self.is_damaged else content[at:]
        self.bytes_to_skip = max(0, at - len(content))

    def finish(self) -> None:
        if self.is_damaged or self.rest:
            state = "damaged" if self.is_damaged else "cut off"
            reading = self.collector.reading
            reading.notes.append(
                f"The file is {state} after record {reading.lines:,}, and was read to there."
            )

    def _read(self, record: bytes, checksum: int) -> None:
        self.collector.reading.lines += 1
        step, scalars = _parse(record)
        values = {name: value for tag, value in scalars if (name := self.collector.names.recognise(tag))}
        if values and _checksum(record) != checksum:
            self.collector.skip(self.collector.reading.lines, "a wrong checksum")
        elif values:
            self.collector.add(KIND, self.collector.reading.lines, step, values)


def _parse(record: bytes) -> tuple[int, list[tuple[str, float]]]:
    from tensorboard.compat.proto.event_pb2 import Event  # Here, so that no other command waits for it.

    try:
        event = Event.FromString(record)
    except DecodeError:
        return 0, []
    return event.step, [(entry.tag, value) for entry in event.summary.value for value in _scalar(entry)]


def _scalar(entry: Any) -> list[float]:
    """Its one number, or none. Newer writers wrap it in a tensor."""
    if entry.HasField("simple_value"):
        return [entry.simple_value]
    tensor = entry.tensor
    return [] if tensor.tensor_shape.dim else [*tensor.float_val, *tensor.double_val][:1]


def _checksum(content: bytes) -> int:
    from tensorboard.summary.writer.record_writer import masked_crc32c

    return int(masked_crc32c(content))


@lru_cache(maxsize=4096)
def _size_checksum(size: int) -> int:
    return _checksum(struct.pack("<Q", size))
