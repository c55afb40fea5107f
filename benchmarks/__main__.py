"""`make bench`: the benchmarks below, or those named, as in `make bench ARGS="speed search"`."""

import importlib
import multiprocessing
import platform
import sys

import psutil

NAMES = (
    "speed",
    "search",
    "plan",
    "comparisons",
    "why",
    "load",
    "quantizers",
    "own_run",
    "long_log",
    "alarms",
    "round_trip",
    "hostile_files",
)


def report(name: str) -> None:
    for figure, measured, goal in importlib.import_module(f"benchmarks.{name}").figures():
        print(f"  {figure}: {measured} (goal: {goal})", flush=True)


if unknown := [name for name in sys.argv[1:] if name not in NAMES]:
    sys.exit(f"There is no benchmark {unknown[0]}. Choose from {', '.join(NAMES)}.")
print(
    f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}"
)
for name in sys.argv[1:] or NAMES:
    print(f"\n{name}", flush=True)
    # A process each: on Linux, a command's peak memory starts at that of the process that ran it.
    process = multiprocessing.get_context("fork").Process(target=report, args=(name,))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"The benchmark {name} failed.")
