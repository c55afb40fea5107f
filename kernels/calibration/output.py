"""Writing a profile without destroying anything: a file is replaced only if nothing in it is lost."""

import itertools
import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .atomic import replacing
from .errors import CalibrationError

LIST_OF_NUMBERS = re.compile(r"\[\n[-+.,\de\s]+\]")
MAX_PROFILE_BYTES = 2**22
SECTIONS = {"version", "source", "terms", "relative_errors", "layers", "gpu", "fit", "details", "checksum"}
MODEL_KEYS = ("model", "layers", "hidden", "vocabulary", "routed_experts")


@dataclass(frozen=True)
class Output:
    path: Path
    inputs: Sequence[Path]  # Files, and folders with all that they hold.

    def check(self, new: dict[str, Any] | None = None) -> None:
        """Before the work, so that nobody waits an hour for this. `new` outlines the profile, once that is known."""
        if not _is_writable(self.path.resolve().parent) or not self.path.resolve().parent.is_dir():
            raise CalibrationError(
                f"Can't write {self.path}: its folder is missing or read-only. Create it, or choose another --out."
            )
        if obstacle := self._obstacle(new):
            raise CalibrationError(
                f"--out {self.path} {obstacle}. Choose a free name, such as --out "
                f"{shlex.quote(str(self._free_name()))}."
            )

    def write(self, profile: dict[str, Any]) -> None:
        """The name may have been taken since the check. Then both files are kept."""
        obstacle = self._obstacle(profile)
        path = self._free_name() if obstacle else self.path
        try:
            write_profile(profile, path)
        except OSError as error:
            raise CalibrationError(
                f"Can't write {path}: {error.strerror}. The measurements are kept: make room or choose another "
                "--out, and run the command again."
            ) from error
        if obstacle:
            raise CalibrationError(
                f"{self.path} {obstacle}, so it was left as it is. The new profile is in {path}: use that."
            )

    def _obstacle(self, new: dict[str, Any] | None) -> str | None:
        if not self.path.exists():
            return None
        if not self.path.is_file():
            return "is not a file"
        if self._is_input():
            return "is an input of this calibration"
        if not _is_writable(self.path):
            return "is read-only"
        if self.path.stat().st_size == 0:
            return None
        try:
            return _loss(self.path, new)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return "holds something other than a calibration"

    def _is_input(self) -> bool:
        places = self.path.resolve(), self.path.parent.resolve()  # A checkpoint's files may be links.
        return any(place.is_relative_to(one.resolve()) for one in self.inputs for place in places)

    def _free_name(self) -> Path:
        is_profile_name = self.path.suffix == ".json" and not self._is_input()
        return free_name(self.path) if is_profile_name else free_name()


def _loss(path: Path, new: dict[str, Any] | None) -> str | None:
    """What the profile in `path` has, and `new` lacks. Any other file raises."""
    if path.stat().st_size > MAX_PROFILE_BYTES:
        raise ValueError("Too large for a profile.")
    old = json.loads(path.read_bytes())
    source, terms = old["source"], old["terms"].keys()
    if old.get("fit"):
        return "holds a fit, which would be lost"
    if unknown := sorted(old.keys() - SECTIONS):
        return f"holds {unknown[0]!r}, which would be lost"
    if new is None:
        return None
    if old["version"] != new["version"]:
        return "holds a profile of another version"
    if any(source[key] != new["source"][key] for key in MODEL_KEYS):
        return f"holds a calibration of another model, {source['model']!r}"
    if lost := sorted(terms - set(new["terms"])):
        return f"holds {len(lost)} terms that this calibration doesn't measure, such as {lost[0]!r}"
    if lost := sorted(old.get("layers", {}).keys() - set(new["layers"])):
        return f"holds the layers' ranking under {lost[0]}, which this calibration doesn't measure"
    if source["tokens"] > new["source"]["tokens"]:
        return f"holds a calibration on more tokens, {source['tokens']}"
    # The description opens with the number of prompts drawn, which follows the tokens.
    if source["prompts"].partition(" ")[2] != new["source"]["prompts"].partition(" ")[2]:
        return "holds a calibration on other prompts"
    if old.get("gpu") and source["device"] != new["source"]["device"]:
        return f"holds the timings of another device, {source['device']!r}"
    if old.get("gpu") and not new.get("gpu"):
        return "holds the GPU's timings, which this calibration lacks"
    return None


def _is_writable(path: Path) -> bool:
    """The mode counts too, since root may write anywhere."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def free_name(wanted: Path = Path("profile.json")) -> Path:
    """`wanted`, or the first numbered name that no file has yet."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([wanted], numbered) if not os.path.lexists(path))


def write_profile(profile: dict[str, Any], path: Path) -> None:
    """Write indented JSON, with each list of numbers on one line."""
    text = json.dumps(profile, indent=2, allow_nan=False) + "\n"
    text = LIST_OF_NUMBERS.sub(lambda numbers: json.dumps(json.loads(numbers[0])), text)
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
