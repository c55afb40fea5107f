"""The kernels build for real GPUs, into instructions that round as the twins do."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

ALIGNED = [f"{capability}-aligned" for capability in (80, 89, 90, 100, 120)]
JOBS = [*ALIGNED, "80-ragged", "90-single", "100-huge"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton"))
    command = [sys.executable, Path(__file__).with_name("compile_for_gpus.py"), *JOBS]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("job", JOBS)
def test_each_direction_is_one_launch_that_compiles(report, job):
    target = f"sm_{job.split('-')[0]}"
    for encode, decode in report[job].values():
        assert encode["target"] == decode["target"] == target
        assert encode["cubin_bytes"] > 0 and decode["cubin_bytes"] > 0


@pytest.mark.parametrize("job", JOBS)
def test_no_instruction_fuses_approximates_or_flushes(report, job):
    inexact = re.compile(r"^fma|^mad.*f32|approx|div\.full|ftz")
    for encode, decode in report[job].values():
        assert any(instruction.startswith("div.rn.f32") for instruction in encode["instructions"])
        assert list(filter(inexact.search, encode["instructions"] + decode["instructions"])) == []


@pytest.mark.parametrize("job", ALIGNED)
def test_aligned_values_move_in_vectors(report, job):
    for encode, decode in report[job].values():
        assert any(re.match(r"ld\.global.*\.v[248]\.b(32|64)", name) for name in encode["instructions"])
        assert any(re.match(r"st\.global.*\.v[248]\.b(32|64)", name) for name in decode["instructions"])
