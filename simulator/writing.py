"""Output files, written whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from .errors import InputError


def write_atomically(path: str | Path, text: str) -> None:
    """Whatever goes wrong, a reader finds either the old file or the new one."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_text(text, encoding="utf-8")  # A pipe or /dev/null, which must not be replaced.
        else:
            _replace(Path(os.path.realpath(path)), text)  # A symbolic link stays one.
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Choose another place.") from None


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".halfbyte-{secrets.token_hex(4)}.tmp")  # A rename is atomic within one folder.
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
