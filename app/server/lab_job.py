"""A lab run as a child process, so that the server never imports torch."""

import json
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from halfbyte.simulator import Config, InputError

COMMAND = (sys.executable, "-P", "-m", "halfbyte.app.cli.tethered", "lab", "--json", "--progress")
MAX_RUN_S = 900
MAX_LINE_BYTES = 2**20
IN_A_TERMINAL = "Run `halfbyte lab` in a terminal"

Reports = AsyncIterator[dict[str, Any]]


@asynccontextmanager
async def lab_job(config: Config) -> AsyncIterator[Reports]:
    """Each step's record, and last a `summary` with `warnings`, or an `error`. Leaving the block ends the run."""
    with tempfile.TemporaryDirectory() as folder:
        knobs, output = Path(folder, "knobs.json"), Path(folder, "result.json")
        knobs.write_text(json.dumps(config.explicit), encoding="utf-8")
        with output.open("wb") as file:  # A pipe would fill while the progress is being read.
            process = await anyio.open_process([*COMMAND, knobs], stdin=subprocess.PIPE, stdout=file)
        try:
            yield _reports(process, output)
        finally:
            with suppress(ProcessLookupError):
                process.kill()  # It has nothing to save.
            with anyio.CancelScope(shield=True):
                await process.aclose()


async def _reports(process: Process, output: Path) -> Reports:
    assert process.stderr is not None
    lines, last_words = BufferedByteReceiveStream(process.stderr), b""
    deadline = anyio.current_time() + MAX_RUN_S
    try:
        while True:
            with anyio.fail_after(deadline - anyio.current_time()):
                line = await lines.receive_until(b"\n", MAX_LINE_BYTES)
            if line.startswith(b'{"step"'):
                yield json.loads(line)
            else:
                last_words = line.strip() or last_words
    except TimeoutError:
        yield _error(f"It was stopped after {MAX_RUN_S // 60} minutes. {IN_A_TERMINAL}, which has no limit.")
    except anyio.IncompleteRead:
        yield _outcome(await process.wait(), output.read_bytes(), last_words.decode(errors="replace"))


def _outcome(status: int, output: bytes, last_words: str) -> dict[str, Any]:
    if status == 0:
        return {name: json.loads(output)[name] for name in ("summary", "warnings")}
    if status == 2 and output:
        return {"error": json.loads(output)}
    if status < 0:
        return _error(
            f"The system ended it with signal {-status}, as when memory runs out. Try a smaller batch."
        )
    return _error(f"It ended with status {status}: {last_words} {IN_A_TERMINAL} to see more.")


def _error(detail: str) -> dict[str, Any]:
    return {"error": InputError(detail).as_json()}
