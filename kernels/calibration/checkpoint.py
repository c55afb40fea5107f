"""What an interrupted calibration keeps, so that the same command goes on where it stopped."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from filelock import FileLock, Timeout

from .atomic import replacing
from .errors import CalibrationError

T = TypeVar("T")

# The hidden states of all passes are hundreds of MB, too much to write after every layer of a fast run.
SAVE_EVERY_S = 30.0
FORGET_AFTER_S = 14 * 24 * 3600


class Checkpoint:
    """Named tensors and plain values. Each is saved whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"  # For offloaded weights. It never outlasts a run.
        self._saved_at = time.monotonic()

    @property
    def is_empty(self) -> bool:
        return not any(self.folder.glob("*.pt"))

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        value: T | None = self.load(name)
        if value is None:
            self.save(name, value := compute())
        return value

    def load(self, name: str) -> Any:
        try:
            return torch.load(self.folder / f"{name}.pt", weights_only=True)
        except Exception:  # Missing, or damaged in any of the unpickler's many ways: it is measured again.
            return None

    def save(self, name: str, value: object) -> None:
        # A full disk costs the means to resume, but not the run.
        with suppress(OSError, RuntimeError), replacing(self.folder / f"{name}.pt") as draft:
            torch.save(value, draft)
        self._saved_at = time.monotonic()

    def save_now_and_then(self, name: str, value: object) -> None:
        if time.monotonic() - self._saved_at >= SAVE_EVERY_S:
            self.save(name, value)

    def forget(self, name: str) -> None:
        (self.folder / f"{name}.pt").unlink(missing_ok=True)


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "halfbyte"
    root = Path(os.environ.get("HALFBYTE_CACHE") or usual) / "calibration"
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    if not root.is_dir() or not os.access(root, os.W_OK):
        raise CalibrationError(f"Cannot keep checkpoints in {root}. Set HALFBYTE_CACHE to a writable folder.")
    return root


@contextmanager
def open_checkpoint(identity: object) -> Iterator[Checkpoint]:
    """The checkpoint of the run that `identity` describes in full. It is removed when the run succeeds."""
    digest = hashlib.sha256(json.dumps(identity, default=str).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):  # Other code would measure other things.
        digest.update(source.read_bytes())
    folder = cache_folder() / digest.hexdigest()[:16]
    for other in folder.parent.glob("[0-9a-f]" * len(folder.name)):
        with suppress(OSError):
            if other != folder and time.time() - other.stat().st_mtime > FORGET_AFTER_S:
                shutil.rmtree(other)
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout:
            raise CalibrationError(
                "The same calibration is running already. Wait for it, or stop it."
            ) from None
        checkpoint = Checkpoint(folder)
        shutil.rmtree(checkpoint.scratch, ignore_errors=True)  # A killed run's.
        stack.callback(shutil.rmtree, checkpoint.scratch, ignore_errors=True)
        yield checkpoint
    shutil.rmtree(folder, ignore_errors=True)
