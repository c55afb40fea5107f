"""Shapes, layouts and values that have broken other quantizers, and arguments that are refused."""

import math
import os
import subprocess
import sys

import pytest
import torch

from halfbyte.kernels.formats import fake_quantize, quantize
from tests.kernels.quantizers import (
    BY_ROW,
    BY_TENSOR,
    BY_TILE,
    QUANTIZERS,
    STOCHASTIC,
    bits,
    each,
    every_quantizer,
)

CASTS = {"bf16": ("bf16", {}), "fp16": ("fp16", {})}
# One for each way through memory.
LAYOUTS = {
    name: QUANTIZERS[name]
    for name in (
        "fp8",
        "mxfp8",
        "mxfp4",
        "hif4",
        "int4",
        "nvfp4",
        "per_tensor",
        "fp8-tiled",
        "tiled-stochastic",
    )
}
NVFP4 = {name: value for name, value in QUANTIZERS.items() if "nvfp4" in value[0]}


@every_quantizer
def test_zeros_stay_zeros(path, format, options):
    x = torch.zeros(2, 256)
    assert not path.round(x, format, **options).any()

    x[0, :128] = 1.0
    result = path.round(x, format, **options)
    torch.testing.assert_close(result, x, rtol=0.1, atol=0)


@each(NVFP4)
def test_a_block_a_million_times_under_amax_vanishes_alone(path, format, options):
    x = torch.randn(1, 48)
    x[:, 16:32] = 0
    without = path.round(x, format, **options)
    x[:, 16:32] = 1e-6 * x.abs().max()
    assert torch.equal(path.round(x, format, **options), without) and not without[:, 16:32].any()


@every_quantizer
@pytest.mark.parametrize("largest", [1e-38, 1e-44, 1e35])
def test_extreme_magnitudes_stay_finite(path, format, options, largest):
    assert path.round(torch.linspace(-1, 1, 64)[None] * largest, format, **options).isfinite().all()


@each(CASTS | BY_ROW | BY_TENSOR | {"stochastic": STOCHASTIC["stochastic"]})
@pytest.mark.parametrize("shape", [(0, 32), (4, 0), (0,), (2, 0, 19), (5,), (2, 3, 19)], ids=str)
def test_any_shape_is_its_rows(path, format, options, shape):
    x = torch.randn(shape)
    result = path.round(x, format, **options)
    assert result.shape == shape and result.dtype == torch.float32
    rows = x.reshape(math.prod(shape[:-1]), shape[-1])
    assert torch.equal(result.view_as(rows), path.round(rows, format, **options))


@each(BY_TILE)
@pytest.mark.parametrize("shape", [(0, 32), (4, 0), (2, 0, 19), (0, 3, 19), (2, 3, 19)], ids=str)
def test_tiles_stay_within_each_experts_matrix(path, format, options, shape):
    x = torch.randn(shape)
    options = options | ({"amax": torch.tensor(5.0)} if format == "nvfp4" else {})
    result = path.round(x, format, **options)
    assert result.shape == shape
    if x.ndim == 3:
        assert all(
            torch.equal(part, path.round(matrix, format, **options))
            for part, matrix in zip(result, x, strict=True)
        )


@each(LAYOUTS)
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[1::3, 5:37],
        lambda x: x[:, ::2],
        lambda x: x[:1].expand(3, -1),
        lambda x: x[:, :1].expand(-1, 20),
        lambda x: x[None, :, 7],
        lambda x: x.view(20, 2, 48).transpose(0, 1),
    ],
    ids=["transposed", "sliced", "strided", "repeated-row", "repeated-column", "column", "permuted"],
)
def test_a_view_equals_its_copy(path, format, options, view):
    x = view(torch.randn(40, 48, device=path.device))
    copy = x.clone(memory_format=torch.contiguous_format)
    assert torch.equal(path.round(x, format, **options), path.round(copy, format, **options))


@each(BY_ROW | BY_TENSOR | BY_TILE)
def test_memory_beyond_a_ragged_edge_is_not_read(path, format, options):
    memory = torch.full((4, 64), math.nan, device=path.device)
    x = memory[:3, :35].normal_()
    ragged = path.quantize(x, format, **options)
    padded = path.quantize(torch.nn.functional.pad(x, (0, 13)), format, **options)
    assert torch.equal(ragged.data, padded.data[:, : ragged.data.shape[1]]) and torch.equal(
        ragged.scales, padded.scales
    )


@every_quantizer
def test_offsets_past_32_bits(path, format, options):
    # Only the three rows are ever touched, so on a CPU the rest stays virtual.
    memory = torch.empty(2**31 + 32, dtype=torch.bfloat16, device=path.device)
    x = memory.as_strided((3, 32), (2**30, 1)).copy_(torch.randn(3, 32))
    assert torch.equal(path.round(x, format, **options), path.round(x.contiguous(), format, **options))


@each({name: value for name, value in LAYOUTS.items() if name not in STOCHASTIC} | BY_TILE)
def test_more_than_2_to_the_31_values(path, format, options):
    if (path.backend, path.device) != ("triton", "cuda") or torch.cuda.mem_get_info()[0] < 40e9:
        pytest.skip("Needs the kernels on a GPU with 40 GB free")
    x = torch.zeros(2**18 + 128, 2**13, dtype=torch.bfloat16, device="cuda")
    last = x[-128:].normal_()
    result = quantize(x, format, **options).dequantize()[-128:].cpu()
    assert torch.equal(result, path.round(last, format, **options))


@every_quantizer
def test_the_input_is_left_alone(path, format, options):
    x = torch.randn(3, 64, device=path.device, requires_grad=True)
    before = x.detach().clone()
    assert not path.round(x, format, **options).requires_grad
    assert torch.equal(x, before)


@each(BY_ROW)
def test_a_token_has_the_same_bits_in_another_batch(path, format, options):
    x = torch.randn(4, 64)
    batch = torch.cat([1000 * torch.randn(3, 64), x])
    assert torch.equal(bits(path.round(batch, format, **options)[3:]), bits(path.round(x, format, **options)))


def test_a_per_tensor_scale_couples_tokens(path):
    x = torch.randn(4, 64)
    batch = torch.cat([x, 1000 * torch.randn(1, 64)])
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
@every_quantizer
def test_nan_and_infinity_spoil_what_shares_their_scale(path, format, options, poison):
    if format == "nvfp4_w4a16" or options.get("scale") == "per_tensor":
        spoiled = ...
    else:
        block = {"fp8": 128, "hif4": 64, "nvfp4": None, "int8": None}.get(format, 32)
        spoiled = slice(None) if options.get("tiled") else 1, slice(block)
    x = torch.randn(3, 256)
    expected = path.round(x, format, **options)
    x[1, 5], expected[spoiled] = poison, math.nan
    assert torch.equal(bits(path.round(x, format, **options)), bits(expected))


@each(CASTS)
def test_casts_keep_nan_infinity_and_views(path, format, options):
    x = torch.tensor([[math.nan, 0.0], [-math.inf, 1.5]]).T
    assert torch.equal(bits(path.round(x, format)), bits(x))


def test_float64_is_taken_as_float32(path):
    x = torch.randn(2, 32, dtype=torch.float64)
    assert torch.equal(path.round(x, "nvfp4"), path.round(x.float(), "nvfp4"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"format": "nvfp8"}, ValueError, "Unknown format 'nvfp8'. Choose from bf16, fp16, fp8"),
        ({"scale": "per_row"}, ValueError, "Unknown scale 'per_row'"),
        ({"backend": "cuda"}, ValueError, "Unknown backend 'cuda'"),
        ({"format": "mxfp8", "four_over_six": True}, ValueError, "mxfp8 has no four_over_six"),
        ({"format": "bf16", "scale": "per_tensor"}, ValueError, "bf16 has no per_tensor scale"),
        ({"format": "mxfp8", "amax": torch.tensor(1.0)}, ValueError, "mxfp8 has no amax"),
        ({"format": "hif4", "tiled": True}, ValueError, "hif4 has no tiled option.* use fp8 or nvfp4"),
        ({"format": "mxfp4", "stochastic": True}, ValueError, "mxfp4 has no stochastic"),
        ({"scale_rule": "floor"}, ValueError, "nvfp4 has no scale_rule"),
        ({"format": "mxfp4", "scale_rule": "even"}, ValueError, "Unknown scale_rule 'even'"),
        ({"tiled": True}, ValueError, "Pass scale='per_tensor'"),
        ({"format": "fp8", "tiled": True, "x": torch.ones(16)}, ValueError, "Tiles span two dimensions"),
        ({"stochastic": True, "four_over_six": True}, ValueError, "Leave it or stochastic out"),
        ({"block": 32}, TypeError, "Unknown option 'block'"),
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


@each(CASTS | BY_ROW)
@pytest.mark.parametrize(
    ("given", "wanted"), [(torch.bfloat16, torch.float32), (torch.float32, torch.float16)]
)
def test_fake_quantize_gives_the_type_asked_for(device, format, options, given, wanted):
    x = torch.randn(3, 70, device=device).to(given)
    expected = quantize(x, format, **options).dequantize().to(wanted)
    torch.testing.assert_close(fake_quantize(x, format, dtype=wanted, **options), expected, rtol=0, atol=0)
    with pytest.raises(TypeError, match="dtype must be"):
        fake_quantize(x, format, dtype=torch.int8)


def test_triton_is_the_default_only_on_cuda(path):
    if path.backend == "triton" and path.device == "cuda":
        assert quantize(torch.ones(16, device="cuda"), "nvfp4").backend == "triton"
    assert quantize(torch.ones(16), "nvfp4").backend == "torch"


def refusal_of_triton_on_a_cpu(prelude=""):
    code = f"""{prelude}
import torch
from halfbyte.kernels.formats import fake_quantize, quantize
assert quantize(torch.tensor([448.0]), "mxfp8").dequantize().item() == 448
quantize(torch.ones(16), "nvfp4", backend="triton")
"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    ).stderr


def test_the_references_work_without_triton():
    stderr = refusal_of_triton_on_a_cpu("import sys; sys.modules['triton'] = None")
    assert "ValueError: Triton is not installed" in stderr


def test_compiled_kernels_refuse_cpu_tensors():
    pytest.importorskip("triton")
    assert "ValueError: The Triton kernels need a CUDA tensor" in refusal_of_triton_on_a_cpu()
