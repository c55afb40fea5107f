"""The self-check passes right kernels and catches wrong ones. Without a GPU, they are interpreted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

from halfbyte.kernels.formats.nvfp4 import kernel as nvfp4_kernel  # noqa: E402
from halfbyte.kernels.formats.table import FORMATS, look_up  # noqa: E402
from halfbyte.kernels.products import kernel  # noqa: E402
from halfbyte.kernels.products.tiles import choose_tile  # noqa: E402
from halfbyte.kernels.selfcheck import SelfcheckError, as_text, checks, failed_kernels, matmuls, report  # noqa: E402
from halfbyte.kernels.selfcheck.quantizers import quantizers  # noqa: E402

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
needs_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="It needs a GPU")


@pytest.fixture(autouse=True)
def small_check(monkeypatch):
    """Two quantizers and two small matmuls, on whichever Triton this machine has."""
    monkeypatch.setattr(checks, "default_backend", lambda device: "triton")
    monkeypatch.setattr(
        checks, "quantizers", lambda: {name: quantizers()[name] for name in ("mxfp4", "nvfp4")}
    )
    monkeypatch.setattr(matmuls, "QUICK", [([5], 16, 1024)])
    monkeypatch.setattr(matmuls, "GROUPED_QUICK", [([0, 3, 2], 16, 64)])
    with np.errstate(all="ignore"):
        yield


def replace_kernel_part(monkeypatch, module, kernel, name, wrong):
    monkeypatch.setattr(module, name, wrong)
    monkeypatch.setattr(module, kernel, triton.jit(getattr(module, kernel).fn))  # Forgets what was compiled.


@triton.jit
def reciprocal_in_another_order(scale, gain):
    """Equal on paper, and different in the last bit."""
    return tl.minimum(tl.div_rn(gain, scale), 3.4028234663852886e38)


@triton.jit
def always_the_first_expert(counts, token_tile, tokens, EXPERTS: tl.constexpr, TOKENS: tl.constexpr):
    return token_tile * 0, token_tile * TOKENS, tokens


def test_right_kernels_pass_and_leave_the_random_state_alone():
    state = torch.get_rng_state()
    assert failed_kernels(DEVICE) == {}
    assert torch.equal(torch.get_rng_state(), state)


def test_a_quantizer_that_errs_in_the_last_bit_is_caught(monkeypatch):
    replace_kernel_part(
        monkeypatch, nvfp4_kernel, "encode_kernel", "reciprocal_step", reciprocal_in_another_order
    )
    assert list(failed_kernels(DEVICE)) == ["nvfp4"]


def test_a_matmul_with_the_wrong_expert_is_caught(monkeypatch):
    replace_kernel_part(monkeypatch, kernel, "matmul_kernel", "_find_expert", always_the_first_expert)
    assert list(failed_kernels(DEVICE)) == ["grouped_packed_matmul"]


def test_one_wrong_sign_in_a_matmul_is_caught(monkeypatch):
    def multiply(x, w, counts, out, right=kernel.multiply):
        data = w.data.clone()
        data[3, int((data[3] & 7).argmax())] ^= 8
        right(x, w._replace(data=data), counts, out)

    monkeypatch.setattr(kernel, "multiply", multiply)
    assert "differ by more than rounding" in matmuls.compare_matmul(DEVICE, grouped=False, thorough=False)


def test_a_kernel_that_cannot_run_fails_the_report(monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("out of shared memory")

    monkeypatch.setattr(kernel, "multiply", refuse)
    monkeypatch.setattr(checks, "quantizers", dict)
    monkeypatch.setattr(report, "find_gpu", lambda name: DEVICE)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "A GPU")
    result = report.selfcheck()
    assert not result["passed"] and "products" not in result
    assert "FAILED: it did not run: RuntimeError: out of shared memory" in as_text(result)


def test_every_format_with_a_kernel_is_checked_once():
    codecs = [look_up(format, **options) for format, options in quantizers().values()]
    assert len(set(codecs)) == len(codecs)
    assert [name for name, format in FORMATS.items() if format.codec not in codecs] == ["bf16", "fp16"]


@pytest.mark.parametrize("capability", [80, 90, 100, 120])
def test_the_quick_check_takes_every_tile(monkeypatch, capability):
    monkeypatch.undo()
    sizes = [2**power for power in range(18)]
    checked = {
        choose_tile(capability, -(-sum(counts) // len(counts)), outputs * len(counts), -(-inputs // 16))
        for counts, outputs, inputs in (*matmuls.QUICK, *matmuls.GROUPED_QUICK)
    }
    assert checked == {choose_tile(capability, tokens, outputs, 64) for tokens in sizes for outputs in sizes}


def test_the_references_need_no_check(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(checks, "comparisons", None)
    assert failed_kernels("cpu") == {}


@pytest.mark.parametrize(
    ("name", "has_triton", "capability", "words"),
    [
        ("cuda", False, (9, 0), "pip install triton"),
        ("cuda:2", True, (9, 0), "one of cuda:0, cuda:1"),
        ("gpu", True, (9, 0), "There is no GPU 'gpu'"),
        ("cuda:1", True, (7, 5), "A GPU is older than Ampere"),
    ],
)
def test_machines_that_cannot_be_checked(monkeypatch, name, has_triton, capability, words):
    answers = {
        "is_available": True,
        "device_count": 2,
        "get_device_capability": capability,
        "get_device_name": "A GPU",
    }
    for function, answer in answers.items():
        monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(report, "HAS_TRITON", has_triton)
    with pytest.raises(SelfcheckError, match=words):
        report.selfcheck(name)


@pytest.mark.parametrize(
    ("missing", "words"),
    [(["torch"], "pip install torch"), (["pydantic", "typer", "triton"], "needs an NVIDIA GPU")],
)
def test_the_script_names_what_is_missing(tmp_path, missing, words):
    for name in missing:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError('No {name}', name='{name}')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, Path(__file__).parents[3] / "kernels" / "selfcheck"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@needs_gpu
def test_the_report_on_a_gpu():
    result = json.loads(json.dumps(report.selfcheck(), allow_nan=False))
    assert as_text(result).endswith("Every kernel agrees with its reference implementation.")
    gpu = result["gpu"]
    assert gpu["name"] == torch.cuda.get_device_name()
    assert (gpu["fp4_tflops"] is None) == (torch.cuda.get_device_capability() < (10, 0))
    assert min(gpu["memory_tb_per_s"], gpu["bf16_tflops"], gpu["quantize_tb_per_s"]) > 0
