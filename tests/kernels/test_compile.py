"""The kernels build for real GPUs, into instructions that are quick and that round as the references do."""

import ast
import json
import os
import re
import subprocess
import sys

import pytest

from halfbyte.kernels.formats.table import FORMATS
from halfbyte.kernels.selfcheck.quantizers import quantizers

pytest.importorskip("triton")

CAPABILITIES = (80, 89, 90, 100, 120)
# A build takes most of a second, so the formats share the architectures out. Their code is the same on all.
# HALFBYTE_COMPILE_ALL=1 builds every kernel for each.
EVERYTHING = os.environ.get("HALFBYTE_COMPILE_ALL") == "1"
ALIGNED = [
    f"{capability}-{name}-aligned"
    for name, (format, _) in quantizers().items()
    for turn, capability in enumerate(CAPABILITIES)
    if EVERYTHING or turn == list(FORMATS).index(format) % len(CAPABILITIES)
]
AWKWARD = ["80-nvfp4-single", "100-nvfp4-huge", "89-mxfp4-ragged"]
TUNED = ["90-nvfp4.stochastic-tuned", "100-nvfp4.four_over_six-tuned", "90-fp8-tuned", "120-mxfp4-tuned"]
UNPACKING = ["80-matmul-many", "89-grouped-few", "90-matmul-few", "90-grouped-many"]
NATIVE = ["100-grouped-few", "120-matmul-few", "120-grouped-many"]
if EVERYTHING:
    TUNED = [f"{c}-{name}-tuned" for c in (90, 100, 120) for name in quantizers() if "tiled" not in name]
    calls = [f"{call}-{rows}" for call in ("matmul", "grouped") for rows in ("few", "some", "many", "ragged")]
    UNPACKING = [f"{capability}-{call}" for capability in (80, 89, 90) for call in calls]
    NATIVE = [f"{capability}-{call}" for capability in (100, 120) for call in calls]
QUANTIZERS, MATMULS = [*ALIGNED, *AWKWARD, *TUNED], [*UNPACKING, *NATIVE]
SMALLEST_SHARED_BYTES = 99 * 1024  # For one program, on sm_86, sm_89 and sm_120.


@pytest.fixture(scope="module")
def report(pytestconfig):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["TRITON_CACHE_DIR"] = str(pytestconfig.cache.mkdir("triton"))  # Only what changed is built.
    command = [sys.executable, "-m", "tests.kernels.compile_for_gpus", *QUANTIZERS, *MATMULS]
    result = subprocess.run(
        command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_no_kernel_unpacks_nested_tuples(pytestconfig):
    """Triton 3.6 raises on the first call of such a kernel, so a tuned one would fail its check."""
    for path in (pytestconfig.rootpath / "kernels").rglob("*.py"):
        functions = (node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.FunctionDef))
        for kernel in (
            each for each in functions if any("jit" in ast.unparse(d) for d in each.decorator_list)
        ):
            targets = (node.targets[0] for node in ast.walk(kernel) if isinstance(node, ast.Assign))
            parts = (part for target in targets for part in getattr(target, "elts", ()))
            assert not any(isinstance(part, ast.Tuple) for part in parts), f"{path}: {kernel.name}"


def matching(kernel, pattern):
    return [name for name in kernel["instructions"] if re.match(pattern, name)]


@pytest.mark.parametrize("job", [*QUANTIZERS, *MATMULS])
def test_each_call_is_one_launch_that_fits_and_does_not_spill(report, job):
    assert len(report[job]) == (1 if job in MATMULS else 2)
    for kernel in report[job]:
        assert kernel["target"] == f"sm_{job.split('-')[0]}"
        assert kernel["shared_bytes"] <= SMALLEST_SHARED_BYTES
        assert kernel["stack_bytes"] <= (
            64 if job in NATIVE and "ragged" in job else 0
        )  # It loads byte by byte.


@pytest.mark.parametrize("job", QUANTIZERS)
def test_no_quantizer_fuses_approximates_or_flushes(report, job):
    for kernel in report[job]:
        assert matching(kernel, r".*(approx|div\.full|ftz)") == []
        # The kernels may ask for a multiply-add whose product is exact. The compiler may add none.
        assert kernel["asks_for_fma"] or matching(kernel, r"fma|mad.*f32") == []
        assert not kernel["may_fuse"]


@pytest.mark.parametrize("job", TUNED)
def test_tuned_kernels_compare_pairs_and_use_fp4_conversions_where_there_are_any(report, job):
    encode, _ = report[job]
    assert matching(encode, r"max\.NaN\.xorsign\.abs\.bf16x2")
    native = not job.startswith("90") and bool(re.search(r"-(nv|mx)fp4(?!\.stochastic)", job))
    assert bool(matching(encode, r"cvt.*e2m1x2")) == native


@pytest.mark.parametrize("job", [*ALIGNED, *TUNED])
def test_aligned_values_move_in_vectors(report, job):
    encode, decode = report[job]
    assert matching(encode, r"ld\.global.*\.(v4\.b32|v8\.b32|v[24]\.b64)")
    assert not matching(encode, r"ld\.global.*\.b16")
    assert matching(decode, r"st\.global.*\.v[248]\.b(32|64)")


@pytest.mark.parametrize("job", ALIGNED)
def test_the_input_is_read_once(report, job):
    encode, _ = report[job]
    values = sum(size for dtype, size in encode["bytes_read"] if dtype == "bf16") // 2
    code_bytes = max(size for _, size in encode["bytes_written"])
    assert values == code_bytes * (1 if "fp8" in job or "int8" in job else 2)
    assert encode["loops"] <= 1


@pytest.mark.parametrize("job", MATMULS)
def test_matmuls_fetch_ahead_and_use_fp4_instructions_where_there_are_any(report, job):
    (kernel,) = report[job]
    assert matching(kernel, r"cp\.async\.cg") or "ragged" in job  # That one always moves 16 bytes.
    matmuls = matching(kernel, r"(mma\.sync|wgmma\.mma_async|tcgen05\.mma)\.")
    assert matmuls and all(("mxf4nvf4" if job in NATIVE else "bf16.bf16") in name for name in matmuls)
    assert bool(matching(kernel, r"fma\.rn\.bf16x2")) == (job in UNPACKING)
