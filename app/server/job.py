"""A command as a child process: the server never imports torch, and the memory is freed at the end."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any

from halfbyte.simulator import InputError

HALFBYTE = (sys.executable, "-P", "-m", "halfbyte.app.cli.tethered")


class Job:
    """Starts at once. `when_killed` says how to need less memory."""

    def __init__(self, command: str, arguments: list[str], progress_key: str, when_killed: str) -> None:
        self.progress: list[dict[str, Any]] = []  # The objects on standard error that have `progress_key`.
        self.answer: dict[str, Any] | None = None
        self.error: dict[str, Any] | None = None  # As a refusal's JSON.
        self.is_cancelled = False
        self._command, self._progress_key, self._when_killed = command, progress_key, when_killed
        self._started_s = time.monotonic()
        self._ended_s: float | None = None
        # A file, since a pipe would fill while the progress is being read.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*HALFBYTE, command, "--json", "--progress", *arguments],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def is_over(self) -> bool:
        return self._ended_s is not None

    @property
    def elapsed_s(self) -> float:
        return (self._ended_s or time.monotonic()) - self._started_s

    def cancel(self) -> None:
        """The command gets time to save its place."""
        assert self._process.stdin is not None
        self.is_cancelled = True
        self._process.stdin.close()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _follow(self) -> None:
        last_words = ""
        with self._process, self._output:
            for line in self._process.stderr or ():
                if self._progress_key in (report := _as_object(line)):
                    self.progress.append(report)
                else:
                    last_words = line.strip() or last_words
            status = self._process.wait()
            self._output.seek(0)
            output = _as_object(self._output.read())
        if status == 0:
            self.answer = output
        else:
            self.error = (
                output if "detail" in output else InputError(self._explain(status, last_words)).as_json()
            )
        self._ended_s = time.monotonic()

    def _explain(self, status: int, last_words: str) -> str:
        if status < 0:
            return f"The system ended it with signal {-status}, as when memory runs out. {self._when_killed}"
        return f"It ended with status {status}: {last_words} Run `halfbyte {self._command}` in a terminal to see more."


def _as_object(text: str | bytes) -> dict[str, Any]:
    """Empty for anything else, such as a library's warning."""
    try:
        found = json.loads(text)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
