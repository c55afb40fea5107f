"""The packed matmuls, on the reference and on the kernel."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from halfbyte.kernels.formats import quantize
from halfbyte.kernels.formats.nvfp4.codec import NVFP4
from halfbyte.kernels.products import grouped_packed_matmul, packed_matmul, reference
from halfbyte.kernels.selfcheck.matmuls import beyond_rounding

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="It needs a GPU")


@pytest.fixture
def pack(path):
    """Quantizes with the reference, which is quicker than the interpreter, for a matmul on this path."""

    def pack(x, **options):
        return replace(quantize(x.to(path.device), "nvfp4", backend="torch", **options), backend=path.backend)

    with np.errstate(all="ignore"):
        yield pack


def uneven(*shape):
    return torch.randn(shape) * torch.randn(shape).exp() * torch.randn(*shape[:-1], 1).exp()


def assert_right(result, x, w, counts=None):
    x, w = (replace(each, backend="torch") for each in (x, w))
    assert not beyond_rounding(result, x, w, counts or [len(result)]).any()


def test_a_matmul_worked_by_hand(pack):
    # With a largest value of 6 or 12, these are all on the grid.
    x, w = torch.tensor([[6.0, -1.5, 0.5], [12.0, 8.0, -2.0]]), torch.tensor([[1.0, 4.0, -6.0]])
    assert packed_matmul(pack(x), pack(w)).flatten().tolist() == pytest.approx([-3, 56], rel=1e-6)


def test_every_code_under_every_scale_in_every_place(path):
    def operand(codes, scales):
        data = (codes[:, 0::2] | codes[:, 1::2] << 4).to(path.device, torch.uint8)
        amax = torch.full((len(codes),), 2688.0, device=path.device)
        return NVFP4(data, scales.to(data)[:, None], codes.shape, path.backend, amax, False)

    rows = torch.arange(127 * 16)
    codes, scales = (rows[:, None] + torch.arange(16)) % 16, rows // 16
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    expected = (
        torch.cat([magnitudes, -magnitudes])[codes] * scales.byte().view(torch.float8_e4m3fn).float()[:, None]
    )
    identity = operand(2 * torch.eye(16, dtype=torch.int64), torch.full((16,), 0x38))
    assert torch.equal(packed_matmul(operand(codes, scales), identity).cpu(), expected)


@pytest.mark.parametrize(
    ("tokens", "outputs", "inputs"),
    [(1, 1, 1), (16, 32, 1024), (3, 37, 601), (20, 33, 530), (40, 33, 300), (70, 65, 200)],
)
def test_shapes(pack, tokens, outputs, inputs):
    x, w = pack(uneven(tokens, inputs)), pack(uneven(outputs, inputs), scale="per_tensor")
    assert_right(packed_matmul(x, w), x, w)


@pytest.mark.parametrize("x_options", [{"scale": "per_tensor"}, {"four_over_six": True}], ids=str)
@pytest.mark.parametrize(
    "w_options", [{}, {"four_over_six": True}, {"scale": "per_tensor", "tiled": True}], ids=str
)
def test_operands_of_every_kind(pack, x_options, w_options):
    x, w = pack(uneven(5, 100), **x_options), pack(uneven(20, 100), **w_options)
    assert_right(packed_matmul(x, w), x, w)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_narrow_result_is_rounded_once(pack, dtype):
    x, w = pack(torch.randn(2, 3, 100)), pack(torch.randn(20, 100))
    with torch.autocast(x.data.device.type):
        wide = packed_matmul(x, w)
    assert wide.shape == (2, 3, 20)
    assert torch.equal(packed_matmul(x, w, dtype=dtype), wide.to(dtype))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_row_that_is_not_finite_spoils_only_its_own_results(pack, bad):
    x, w = torch.randn(4, 100), torch.randn(5, 100)
    x[1, 99] = w[3, 0] = bad
    # With a given amax, only the block's scale tells.
    spoiled = packed_matmul(pack(x, amax=torch.tensor(4.0)), pack(w)).isnan().cpu()
    assert torch.equal(spoiled, (torch.arange(4) == 1)[:, None] | (torch.arange(5) == 3))


def test_huge_times_tiny_and_zeros(pack):
    x, w = pack(uneven(3, 100) * torch.tensor([[1e30], [1], [0]])), pack(uneven(5, 100) * 1e-28)
    assert_right(packed_matmul(x, w), x, w)


@pytest.mark.parametrize(("tokens", "outputs", "inputs"), [(0, 3, 16), (3, 0, 16), (2, 3, 0)])
def test_empty_operands(pack, tokens, outputs, inputs):
    x, w = pack(torch.ones(tokens, inputs)), torch.ones(outputs, inputs)
    for result in (packed_matmul(x, pack(w)), grouped_packed_matmul(x, pack(w[None]), [tokens])):
        assert torch.equal(result.cpu(), torch.zeros(tokens, outputs))


@pytest.mark.parametrize(
    "counts", [[5], [0, 16, 0, 17, 1, 0], [1] * 6, [0, 0, 0, 0, 0, 3], [33, 0, 64], [200, 0, 1]], ids=str
)
def test_experts(pack, counts):
    w = uneven(len(counts), 20, 100)
    x, w = pack(uneven(sum(counts), 100)), pack(w, amax=w.abs().amax((1, 2))[:, None])
    assert_right(grouped_packed_matmul(x, w, torch.tensor(counts, device=x.data.device)), x, w, counts)


def test_the_references_chunks_leave_no_trace(monkeypatch):
    x, w = quantize(uneven(7, 50), "nvfp4"), quantize(uneven(2, 11, 50), "nvfp4")
    monkeypatch.setattr(reference, "UNPACKED_VALUES", 256)
    assert_right(grouped_packed_matmul(x, w, [3, 4]), x, w, [3, 4])


def ones(*shape, format="nvfp4"):
    return quantize(torch.ones(shape), format)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: packed_matmul(torch.ones(2, 16), ones(3, 16)), TypeError, "x must be NVFP4, not Tensor"),
        (lambda: packed_matmul(ones(2, 32), ones(3, 32, format="mxfp4")), TypeError, "w must be NVFP4"),
        (lambda: packed_matmul(ones(2, 16), ones(3, 15)), ValueError, "differ in their last dimension"),
        (lambda: packed_matmul(ones(2, 16), ones(2, 3, 16)), ValueError, "use grouped_packed_matmul"),
        (lambda: packed_matmul(ones(2, 16), ones(3, 16), dtype=torch.int8), ValueError, "Choose float32"),
        (lambda: grouped_packed_matmul(ones(2, 16), ones(3, 16), [2]), ValueError, r"\(experts, outputs"),
        (
            lambda: grouped_packed_matmul(ones(2, 16), ones(2, 3, 16), [2]),
            ValueError,
            "each of the 2 experts",
        ),
        (lambda: grouped_packed_matmul(ones(2, 16), ones(2, 3, 16), [1.0, 1.0]), ValueError, "one integer"),
        (lambda: grouped_packed_matmul(ones(2, 16), ones(2, 3, 16), [1, 2]), ValueError, "add up to 3"),
        (lambda: grouped_packed_matmul(ones(2, 16), ones(2, 3, 16), [3, -1]), ValueError, "being -1"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


@needs_gpu
def test_a_captured_matmul_follows_new_counts():
    x, w = quantize(uneven(20, 100).cuda(), "nvfp4"), quantize(uneven(3, 20, 100).cuda(), "nvfp4")
    counts, graph = torch.tensor([20, 0, 0], device="cuda"), torch.cuda.CUDAGraph()
    grouped_packed_matmul(x, w, counts)
    with torch.cuda.graph(graph):
        result = grouped_packed_matmul(x, w, counts)
    counts.copy_(torch.tensor([1, 2, 17]))
    graph.replay()
    assert_right(result, x, w, [1, 2, 17])


@needs_gpu
def test_more_than_2_to_the_31_results():
    if torch.cuda.mem_get_info()[0] < 6e9:
        pytest.skip("It needs 6 GB of GPU memory")
    x, w = (
        torch.randn(2**16 + 128, 16, device="cuda"),
        quantize(torch.randn(2**15, 16, device="cuda"), "nvfp4"),
    )
    whole, last = (packed_matmul(quantize(rows, "nvfp4"), w, dtype=torch.bfloat16) for rows in (x, x[-128:]))
    assert torch.equal(whole[-128:], last)
