"""Output files. Every option that writes one goes through `Output`, so that nothing of the user's is lost."""

import os
import secrets
import shlex
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import safer

from .errors import InputError

MAX_EARLIER_BYTES = 32 * 2**20  # No output of ours is larger, so such a file is refused unread.
WRITE_BITS = 0o222
STANDARD_OUTPUT = 1


@dataclass(frozen=True)
class Output:
    """A file that an option names. It is checked when made, before the work, and again when written.

    An existing file is replaced only if it is empty, or if `loss` finds nothing to lose in its content.
    Otherwise `loss` says what the file is, as in "is not a trace". An input or a read-only file always stays.
    """

    option: str
    path: Path
    loss: Callable[[bytes], str | None]
    inputs: Sequence[str | Path] = ()

    def __post_init__(self) -> None:
        self._check()

    @property
    def is_stream(self) -> bool:
        """Then it is written to, and never replaced."""
        return is_standard_output(self.path) or self.path.is_fifo() or self.path.is_char_device()

    def write(self, text: str) -> None:
        self._check()
        if self.is_stream:
            # By its descriptor, which knows whether the shell is appending.
            place = os.dup(STANDARD_OUTPUT) if is_standard_output(self.path) else self.path
            with _refusing_faults(self.path), open(place, "wb") as stream:  # noqa: PTH123
                stream.write(text.encode())
        else:
            write_atomically(self.path, text)

    def _check(self) -> None:
        with _refusing_faults(self.path):
            if self.is_stream:
                return
            target = Path(os.path.realpath(self.path))
            if not target.parent.is_dir() or _is_read_only(target.parent):
                state = "read-only" if target.parent.is_dir() else "missing"
                raise InputError(f"Can't write {self.path}: its folder is {state}. Choose another place.")
            if os.path.lexists(target) and (objection := self._objection(target)):
                raise InputError(
                    f"{self.option} would replace {self.path}, which {objection}. Nothing was written. "
                    f"Use a free name, such as {self.option} {shlex.quote(str(_free_name(self.path)))}"
                )

    def _objection(self, file: Path) -> str | None:
        if not file.is_file():
            return "is a folder" if file.is_dir() else "is not an ordinary file"
        # os.path, because Path.exists raises on a name that is too long.
        if any(os.path.exists(path) and file.samefile(path) for path in self.inputs):  # noqa: PTH110
            return "is also an input"
        if _is_read_only(file):
            return "is read-only"
        if (size_bytes := file.stat().st_size) > MAX_EARLIER_BYTES:
            return "is too large to be an earlier output"
        return self.loss(file.read_bytes()) if size_bytes else None


def is_standard_output(path: Path) -> bool:
    """As /dev/stdout or by another name, where that is a pipe or a file."""
    try:
        return os.path.samestat(path.stat(), os.fstat(STANDARD_OUTPUT)) and not path.is_char_device()
    except OSError:
        return False


def seal(text: str, last_line: str) -> str:
    """With a checksum in `last_line`'s one field, by which a file that nobody has edited is known."""
    return text + last_line.format(zlib.crc32(text.encode()))


def is_sealed(content: bytes, last_line: str) -> bool:
    body = content[: -len(last_line.format(0))]
    return content == body + last_line.format(zlib.crc32(body)).encode()


def _is_read_only(path: Path) -> bool:
    """By its mode too, since root may write anything."""
    return not (path.stat().st_mode & WRITE_BITS and os.access(path, os.W_OK))


def _free_name(path: Path) -> Path:
    stem = path / "out" if path.is_dir() else path.with_suffix("")
    names = (Path(f"{stem}-{number}{path.suffix}") for number in count(2))
    return next(name for name in names if not os.path.lexists(name))


def write_atomically(path: Path, text: str) -> None:
    """Whatever goes wrong, a reader finds either the old file or the new one. It replaces any file."""
    # Named here, since safer's own draft would leave a new file readable by its owner alone.
    draft = Path(os.path.realpath(path)).with_name(f".halfbyte-{secrets.token_hex(4)}.tmp")
    with _refusing_faults(path), safer.open(path, "wb", temp_file=draft) as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())  # type: ignore[attr-defined]


@contextmanager
def _refusing_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Choose another place.") from None
