"""`halfbyte fit` on a very long console log: `python -m benchmarks.long_log`.

The log is verl's, with a progress bar and ten lines of a worker's chatter for each step, and every step
new. It is written to the temporary folder, and deleted.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.simulator.logs.made_up import SAMPLES

SIZES_BYTES = (10**4, 25 * 10**7, 10**9)  # The first shows what starting and fitting cost.
CHATTER = (
    "\x1b[36m(vLLMHttpServer pid=4107, ip=10.0.0.12)\x1b[0m INFO Avg generation throughput: 4012.7 tokens/s\n"
)


class Measured(NamedTuple):
    size_gb: float
    steps: int
    cpu_s: float
    peak_mb: float
    progress_lines: int


def write_log(path: Path, size_bytes: int) -> int:
    """Returns the number of steps."""
    lines = (SAMPLES / "verl_console.log").read_bytes().decode().split("\n")
    before, _, after = next(line for line in lines if "step:3 - global" in line).partition("step:3 ")
    step = 0
    with path.open("wb") as file:
        while file.tell() < size_bytes:
            step += 1
            file.write(f"{10 * CHATTER}{before}step:{step} {after}\n".encode())
    return step


def measure(size_bytes: int) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        log, out, errors = (Path(folder, name) for name in ("console.log", "out", "errors"))
        steps = write_log(log, size_bytes)
        with out.open("wb") as stdout, errors.open("wb") as stderr:
            command = [sys.executable, "-m", "halfbyte.app", "fit", str(log), "--json"]
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0, errors.read_text()
        assert json.loads(out.read_text())["observed"]["steps"] == steps
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        cpu_s, progress_lines = usage.ru_utime + usage.ru_stime, errors.read_text().count("Read ")
        return Measured(size_bytes / 1e9, steps, cpu_s, peak_bytes / 1e6, progress_lines)


def figures() -> Iterator[tuple[str, str, str]]:
    measure(SIZES_BYTES[0])  # Compiles the engine, if need be.
    empty, short, long = map(measure, SIZES_BYTES)
    yield (
        f"Peak memory of `halfbyte fit` on a {long.size_gb:g} GB console log of {long.steps:,} steps",
        f"{long.peak_mb:.0f} MB, against {empty.peak_mb:.0f} MB on {empty.steps} steps",
        "under 300 MB",
    )
    short_rate, long_rate = ((each.cpu_s - empty.cpu_s) / each.size_gb for each in (short, long))
    yield (
        f"CPU time to read a GB, at {short.size_gb:g} and {long.size_gb:g} GB",
        f"{short_rate:.1f} and {long_rate:.1f} s, with {long.progress_lines} reports of progress",
        "alike",
    )


if __name__ == "__main__":
    for row in figures():
        print(*row, sep=" | ")
