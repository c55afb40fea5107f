"""A calibration as a child process: the server never imports torch, and the memory is freed at the end."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Literal

COMMAND = (sys.executable, "-P", "-m", "halfbyte.app.cli.tethered", "calibrate", "--json", "--progress")

State = Literal["running", "stopping", "cancelled", "failed", "done"]


class CalibrationJob:
    """Starts at once. `model` None is the command's default. The command saves the profile in our folder."""

    def __init__(self, model: str | None, full: bool) -> None:
        self.model, self.full = model, full
        self._progress: dict[str, Any] = {"done": 0, "total": None, "label": "Starting"}
        self._outcome: dict[str, Any] = {}
        self._started_s = time.monotonic()
        self._cancelled = False
        # A file, since a pipe would fill while the progress is being read.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*COMMAND, *([f"--model={model}"] if model else []), *(["--full"] if full else [])],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def is_over(self) -> bool:
        return bool(self._outcome)

    def cancel(self) -> None:
        assert self._process.stdin is not None
        self._cancelled = True
        self._process.stdin.close()

    def describe(self) -> dict[str, Any]:
        state: State = "stopping" if self._cancelled else "running"
        so_far = {"state": state, "elapsed_s": time.monotonic() - self._started_s}
        return {"model": self.model, "full": self.full} | self._progress | so_far | self._outcome

    def _follow(self) -> None:
        last_words = ""
        with self._process, self._output:
            for line in self._process.stderr or ():
                progress = _as_object(line)
                if progress.keys() >= self._progress.keys():
                    self._progress = {name: progress[name] for name in self._progress}
                else:
                    last_words = line.strip() or last_words
            status = self._process.wait()
            self._output.seek(0)
            answer = _as_object(self._output.read())
        state, more = self._conclude(status, answer, last_words)
        self._outcome = {"state": state, "elapsed_s": time.monotonic() - self._started_s, **more}

    def _conclude(self, status: int, answer: dict[str, Any], last_words: str) -> tuple[State, dict[str, Any]]:
        if status == 0:
            return "done", {"profile": answer, "folder": str(Path.cwd())}
        if self._cancelled:
            return "cancelled", {}
        if status < 0:
            cause = f"The system ended it with signal {-status}, as it does when memory runs out."
            return "failed", {"error": f"{cause} Free some memory, or choose a smaller model."}
        crash = (
            f"It ended with status {status}: {last_words} Run `halfbyte calibrate` in a terminal to see more."
        )
        return "failed", {"error": answer.get("detail", crash)}


def _as_object(text: str | bytes) -> dict[str, Any]:
    """Empty for anything else, such as a library's warning."""
    try:
        found = json.loads(text)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
