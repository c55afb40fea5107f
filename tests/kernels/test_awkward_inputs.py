"""Shapes, layouts and values that have broken other quantizers, and arguments that are refused."""

import math
import os
import subprocess
import sys

import pytest
import torch

from halfbyte.kernels.formats import quantize

every_quantizer = pytest.mark.parametrize(
    ("format", "options"),
    [("mxfp8", {}), ("nvfp4", {}), ("nvfp4", {"four_over_six": True}), ("nvfp4_w4a16", {})],
    ids=["mxfp8", "nvfp4", "four_over_six", "per_tensor"],
)


@every_quantizer
def test_zeros_stay_zeros(path, format, options):
    x = torch.zeros(2, 64)
    q = path.quantize(x, format, **options)
    assert not q.scales.any() and not path.dequantize(q).any()

    x[0, :32] = 1.0
    torch.testing.assert_close(path.round(x, format, **options), x, rtol=1e-6, atol=0)


@every_quantizer
@pytest.mark.parametrize("largest", [1e-38, 1e-44, 1e35])
def test_extreme_magnitudes_stay_finite(path, format, options, largest):
    assert path.round(torch.linspace(-1, 1, 64) * largest, format, **options).isfinite().all()


@every_quantizer
@pytest.mark.parametrize("shape", [(0, 32), (4, 0), (0,), (2, 0, 19), (5,), (2, 3, 19)], ids=str)
def test_any_shape_is_its_rows(path, format, options, shape):
    x = torch.randn(shape)
    result = path.round(x, format, **options)
    assert result.shape == shape and result.dtype == torch.float32
    rows = x.reshape(math.prod(shape[:-1]), shape[-1])
    assert torch.equal(result.view_as(rows), path.round(rows, format, **options))


@every_quantizer
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[1::3, 5:37],
        lambda x: x[:, ::2],
        lambda x: x[:1].expand(3, -1),
        lambda x: x[:, :1].expand(-1, 20),
        lambda x: x[:, 7],
        lambda x: x.view(4, 10, 48).transpose(0, 1),
    ],
    ids=["transposed", "sliced", "strided", "repeated-row", "repeated-column", "column", "permuted"],
)
def test_a_view_equals_its_copy(path, format, options, view):
    x = view(torch.randn(40, 48, device=path.device))
    copy = x.clone(memory_format=torch.contiguous_format)
    assert torch.equal(path.round(x, format, **options), path.round(copy, format, **options))


@every_quantizer
def test_memory_beyond_a_ragged_edge_is_not_read(path, format, options):
    memory = torch.full((4, 64), math.nan, device=path.device)
    x = memory[:3, :35].normal_()
    ragged = path.quantize(x, format, **options)
    padded = path.quantize(torch.nn.functional.pad(x, (0, 13)), format, **options)
    assert torch.equal(ragged.data, padded.data) and torch.equal(ragged.scales, padded.scales)


@pytest.mark.parametrize("format", ["mxfp8", "nvfp4"])
def test_offsets_past_32_bits(path, format):
    # Only the three rows are ever touched, so on a CPU the rest stays virtual.
    memory = torch.empty(2**31 + 32, dtype=torch.bfloat16, device=path.device)
    x = memory.as_strided((3, 32), (2**30, 1)).copy_(torch.randn(3, 32))
    assert torch.equal(path.round(x, format), path.round(x.contiguous(), format))


@every_quantizer
def test_the_input_is_left_alone(path, format, options):
    x = torch.randn(3, 64, device=path.device, requires_grad=True)
    before = x.detach().clone()
    assert not path.round(x, format, **options).requires_grad
    assert torch.equal(x, before)


def test_only_a_per_tensor_scale_couples_tokens(path):
    x = torch.randn(4, 64)
    batch = torch.cat([x, 1000 * torch.randn(1, 64)])
    assert torch.equal(path.round(batch, "nvfp4")[:4], path.round(x, "nvfp4"))
    assert not torch.equal(*(path.round(rows, "nvfp4", scale="per_tensor")[:4] for rows in (batch, x)))


def test_a_shared_amax_equals_quantizing_gate_and_up_as_one(path):
    gate, up = torch.randn(8, 32), 3 * torch.randn(8, 32)
    fused = path.round(torch.cat([gate, up]), "nvfp4_w4a16")
    assert torch.equal(path.round(gate, "nvfp4", amax=up.abs().max()), fused[:8])


def test_amax_may_differ_by_expert(path):
    experts = torch.randn(3, 8, 32)
    together = path.round(experts, "nvfp4", amax=experts.abs().amax((1, 2))[:, None])
    assert torch.equal(together, torch.stack([path.round(expert, "nvfp4_w4a16") for expert in experts]))


@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    ("format", "spoiled"),
    [("mxfp8", (1, slice(32))), ("nvfp4", 1), ("nvfp4_w4a16", ...)],
    ids=["mxfp8-block", "per_token-row", "per_tensor-all"],
)
def test_nan_and_infinity_spoil_what_shares_their_scale(path, format, spoiled, poison):
    x = torch.randn(3, 64)
    expected = path.round(x, format)
    x[1, 5], expected[spoiled] = poison, math.nan
    torch.testing.assert_close(path.round(x, format), expected, rtol=0, atol=0, equal_nan=True)


def test_float64_is_taken_as_float32(path):
    x = torch.randn(2, 32, dtype=torch.float64)
    assert torch.equal(path.round(x, "nvfp4"), path.round(x.float(), "nvfp4"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"format": "nvfp8"}, ValueError, "Unknown format 'nvfp8'. Choose from bf16, mxfp8, nvfp4"),
        ({"scale": "per_row"}, ValueError, "Unknown scale 'per_row'"),
        ({"backend": "cuda"}, ValueError, "Unknown backend 'cuda'"),
        ({"format": "mxfp8", "four_over_six": True}, ValueError, "mxfp8 has no four_over_six"),
        ({"format": "bf16", "scale": "per_tensor"}, ValueError, "bf16 has no per_tensor scale"),
        ({"format": "mxfp8", "amax": torch.tensor(1.0)}, ValueError, "mxfp8 has no outer scale"),
        ({"amax": torch.ones(3)}, ValueError, r"shape \(3,\), which does not broadcast"),
        ({"amax": 1.0}, TypeError, "amax must be a tensor"),
        ({"x": torch.tensor(1.0)}, ValueError, "no dimension"),
        ({"x": torch.ones(2, 16, dtype=torch.int32)}, TypeError, "not torch.int32"),
        ({"x": [1.0]}, TypeError, "not list"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        quantize(**{"x": torch.ones(2, 16), "format": "nvfp4", **arguments})


def test_triton_is_the_default_only_on_cuda(path):
    if path.backend == "triton" and path.device == "cuda":
        assert quantize(torch.ones(16, device="cuda"), "nvfp4").backend == "triton"
    assert quantize(torch.ones(16), "nvfp4").backend == "torch"


def refusal_of_triton_on_a_cpu(prelude=""):
    code = f"""{prelude}
import torch
from halfbyte.kernels.formats import quantize
assert quantize(torch.tensor([448.0]), "mxfp8").dequantize().item() == 448
quantize(torch.ones(16), "nvfp4", backend="triton")
"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    ).stderr


def test_the_twins_work_without_triton():
    stderr = refusal_of_triton_on_a_cpu("import sys; sys.modules['triton'] = None")
    assert "ValueError: Triton is not installed" in stderr


def test_compiled_kernels_refuse_cpu_tensors():
    pytest.importorskip("triton")
    assert "ValueError: The Triton kernels need a CUDA tensor" in refusal_of_triton_on_a_cpu()
