"""A file's text in blocks of whole lines, whatever its size, encoding or compression."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import webencodings

from ..errors import InputError

BLOCK_CHARACTERS = 2**20
BUFFER_BYTES = 2**16
GZIP_MAGIC = b"\x1f\x8b"
OTHER_FORMATS = (  # Offset, magic bytes, and what to do instead.
    (0, b"PK\x03\x04", "a zip archive or a spreadsheet. Unpack it, or save the sheet as CSV"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it, or compress it with gzip"),
    (0, b"\xfd7zXZ", "compressed with xz. Unpack it, or compress it with gzip"),
    (4, b"1AY&SY", "compressed with bzip2. Unpack it, or compress it with gzip"),
    (257, b"ustar", "a tar archive. Unpack it, and give the files in it"),
    (0, b":W&B", "a Weights & Biases run file. Save the rows of run.scan_history() as CSV or JSONL"),
)


class ChunkFile(io.RawIOBase):
    """Chunks of bytes as a file, which is what gzip reads."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = filter(None, chunks)
        self.left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, so that a look at the start sees enough however the bytes arrive."""
        filled = 0
        while filled < len(buffer):
            self.left = self.left or memoryview(next(self.chunks, b""))
            if not self.left:
                break
            count = min(len(self.left), len(buffer) - filled)
            buffer[filled : filled + count] = self.left[:count]
            self.left, filled = self.left[count:], filled + count
        return filled


class Text:
    """Iterating gives blocks in which \\n ends a line. A lone \\r, as a progress bar prints, is left in."""

    def __init__(self, name: str, chunks: Iterator[bytes], on_unpacked: Callable[[int], None]) -> None:
        self.name, self.on_unpacked = name, on_unpacked
        self.bytes_read = self.lines = 0
        self.ends_early = False  # A gzip stream without its end.
        received = io.BufferedReader(ChunkFile(chunks), BUFFER_BYTES)
        self.source = gzip.GzipFile(fileobj=received) if received.peek().startswith(GZIP_MAGIC) else received
        self.start = self._unpack()

    def content(self) -> Iterator[bytes]:
        """For a file that isn't text after all."""
        return chain([self.start], iter(self._unpack, b""))

    def __iter__(self) -> Iterator[str]:
        pieces, _ = webencodings.iter_decode(self.content(), "utf-8")
        rest = fresh = ""
        for piece in pieces:
            # A crash on a network disk leaves runs of NUL, and PowerShell appends UTF-16 to any file.
            fresh += piece.replace("\0", "")
            if len(fresh) >= BLOCK_CHARACTERS:
                block = rest + fresh
                end = last_break(block)
                rest, fresh = block[end:], ""
                yield self._counted(block[:end])
        if block := rest + fresh:
            self.lines += not block.endswith(("\r", "\n"))
            yield self._counted(block)

    def _counted(self, block: str) -> str:
        if "\r" in block:
            block = block.replace("\r\n", "\n") if "\n" in block else block.replace("\r", "\n")
        self.lines += block.count("\n")
        return block

    def _unpack(self) -> bytes:
        try:
            content = b"" if self.ends_early else self.source.read1(BUFFER_BYTES)
        except EOFError:
            self.ends_early = True
            return b""
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file: {error}. Compress it again.") from None
        if self.bytes_read == 0:
            self._check_format(content)
        self.bytes_read += len(content)
        self.on_unpacked(self.bytes_read)
        return content

    def _check_format(self, start: bytes) -> None:
        for offset, magic, advice in OTHER_FORMATS:
            if start.startswith(magic, offset):
                raise InputError(f"{self.name} is {advice}.")


def last_break(block: str) -> int:
    """Where to cut. A line longer than a block, as JSON without indentation is, is cut after a comma."""
    return (
        block.rfind("\n") + 1
        or block.rfind("\r", 0, -1) + 1
        or block.rfind(",", -BLOCK_CHARACTERS // 2) + 1
        or len(block)
    )
