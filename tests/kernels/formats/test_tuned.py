"""The tuned kernels and their guard: on a GPU that has them, or in the interpreter with emulated PTX."""

import numpy as np
import pytest
import torch

from halfbyte.kernels.formats import quantize
from halfbyte.kernels.formats.elements import E2M1, E4M3
from halfbyte.kernels.formats.table import FORMATS
from tests.kernels.formats.test_same_bits import NEAR_TIE
from tests.kernels.quantizers import BY_ROW, BY_TENSOR, STOCHASTIC, each, heavy_tailed

pytest.importorskip("triton")
pytest.importorskip("ml_dtypes")

from triton.runtime import interpreter

from halfbyte.kernels.formats.tuned import guard, launch, nvfp4
from tests.kernels.formats import ptx_emulator

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
TUNED = BY_ROW | BY_TENSOR | {"stochastic": STOCHASTIC["stochastic"]}

pytestmark = pytest.mark.filterwarnings("error:.*tuned:RuntimeWarning")


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """The shapes that tuned kernels were launched on, starting with no verdicts."""
    if DEVICE.type == "cpu":
        monkeypatch.setattr(interpreter.interpreter_builder, "create_inline_asm", ptx_emulator.inline_asm)
        monkeypatch.setattr(guard, "capability_of", lambda device: launch.HOPPER)
    elif guard.capability_of(DEVICE) < launch.HOPPER:
        pytest.skip("It needs Hopper or later")
    shapes, encode = [], launch.encode
    monkeypatch.setattr(
        launch, "encode", lambda codec, x, *rest: (shapes.append(x.shape), encode(codec, x, *rest))
    )
    monkeypatch.setattr(guard, "MIN_VALUES", 1)
    monkeypatch.setattr(guard, "_verdicts", {})
    with np.errstate(all="ignore"):
        yield shapes


def assert_reference_bits(x, format, **options):
    results = []
    for backend in ("triton", "torch"):
        torch.manual_seed(1)
        results.append(quantize(x.to(DEVICE), format, backend=backend, **options).tensors)
    torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


@each(TUNED)
def test_each_passes_its_check_and_then_runs(launches, format, options):
    x = heavy_tailed(2, 5, 384).bfloat16()
    assert_reference_bits(x, format, **options)
    assert len(launches) == 2 and launches[1] == x.shape


@pytest.mark.skipif(DEVICE.type == "cuda", reason="A GPU runs its own instructions")
@each({name: TUNED[name] for name in ("nvfp4", "four_over_six", "mxfp4")})
def test_blackwells_conversions(monkeypatch, launches, format, options):
    monkeypatch.setattr(guard, "capability_of", lambda device: launch.BLACKWELL)
    assert_reference_bits(heavy_tailed(3, 256).bfloat16(), format, **options)
    assert len(launches) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("format", "block"), [("int4_w4a16", 32), ("int8", 128)])
def test_dividing_by_a_product_is_exact_for_every_value_and_scale(monkeypatch, launches, format, block):
    """Only mantissas matter, except near a scale's floor. Nine binades under the largest, all is zero."""
    monkeypatch.setattr(guard, "_passes", lambda *_: True)
    floor = 113 if format == "int4_w4a16" else 7  # The exponent field of the largest value there.
    largest = torch.cat([torch.arange(128) + 128 * exponent for exponent in (floor, floor + 1, 127, 254)])
    below = torch.arange(38 * 31 if block == 32 else 10 * 127).view(-1, block - 1)
    below = torch.cat([0 * below[:, :1], below], dim=1)
    x = (largest[:, None, None] - below).clamp(min=0).to(torch.int16).view(torch.bfloat16)
    assert_reference_bits(x.view(-1, block), format)
    assert launches


def test_four_over_six_on_ties_that_the_order_of_the_sum_decides(monkeypatch, launches):
    monkeypatch.setattr(guard, "_passes", lambda *_: True)
    x = NEAR_TIE[torch.rand(2048, 16).argsort()].bfloat16()
    amax = 1536 * (1 + 2e-7 * torch.randn(2048))
    assert quantize(x, "nvfp4", four_over_six=True, amax=amax).scales.unique().tolist() == [0x38, 0x3C]
    assert_reference_bits(x, "nvfp4", four_over_six=True, amax=amax)
    assert launches


@pytest.mark.slow
def test_two_products_divide_every_mantissa_by_1536():
    high, low = np.float32(nvfp4.RECIPROCAL_HIGH.value), np.float32(nvfp4.RECIPROCAL_LOW.value)
    for x in np.arange(127 << 23, 128 << 23, dtype=np.int32).view(np.float32).reshape(128, -1):
        assert np.array_equal(ptx_emulator.fma(x, high, x * low), x / np.float32(1536))


def test_dividing_first_restores_every_element_under_every_scale_and_bf16_amax():
    elements, scales = (
        torch.tensor([each.value(code) for code in range(codes)]) for each, codes in ((E2M1, 8), (E4M3, 127))
    )
    q, scale, amax = torch.cartesian_prod(elements, scales, torch.arange(128.0, 256)).T.numpy()
    assert np.array_equal(q * (scale * amax / np.float32(1536)), q * scale * amax / np.float32(1536))


def test_four_over_six_takes_six_where_the_references_errors_overflow(monkeypatch, launches):
    monkeypatch.setattr(guard, "_passes", lambda *_: True)
    x = (
        2.0 ** torch.arange(112.0, 122)[:, None] * torch.tensor([1, 0.75] * 8)
    ).bfloat16()  # Exact under four.
    assert quantize(x, "nvfp4", four_over_six=True).scales.unique().tolist() == [0x78, 0x7C]
    assert_reference_bits(x, "nvfp4", four_over_six=True)
    assert launches


def test_a_transposed_column_is_a_row_like_any_other(monkeypatch, launches):
    monkeypatch.setattr(guard, "_passes", lambda *_: True)
    assert_reference_bits(heavy_tailed(64, 1).bfloat16().T, "mxfp8")
    assert launches


def test_a_flat_buffer_too_long_for_the_grid_takes_the_plain_kernel():
    codec, longest = FORMATS["nvfp4_w4a16"].codec, 65_535 * launch.TILE_VALUES
    buffers = (torch.empty(size, dtype=torch.bfloat16, device="meta") for size in (longest, longest + 16))
    assert [launch.fits(codec, x, []) for x in buffers] == [True, False]


def test_a_given_amax_saturates_and_wide_rows_span_programs(launches):
    x = heavy_tailed(2, launch.WIDEST_ROW + 48).bfloat16()
    assert_reference_bits(x, "nvfp4", amax=torch.tensor(0.7))
    assert launches[1] == x.shape


def flip_one_bit(stored):
    stored[0].view(-1)[-1] ^= 1


def refuse(stored):
    raise RuntimeError("ptxas failed")


@pytest.mark.parametrize(("fault", "words"), [(flip_one_bit, "differs"), (refuse, "ptxas failed")])
def test_a_faulty_kernel_is_tried_once_and_never_used(monkeypatch, launches, fault, words):
    encode, x = launch.encode, heavy_tailed(4, 128).bfloat16()
    monkeypatch.setattr(launch, "encode", lambda *arguments: (encode(*arguments), fault(arguments[2])))
    with pytest.warns(RuntimeWarning, match=words):
        assert_reference_bits(x, "mxfp8")
    assert_reference_bits(x, "mxfp8")
    assert len(launches) == 1 and launches[0] != x.shape


def test_each_binary_is_checked_once(monkeypatch):
    checked = []
    monkeypatch.setattr(guard, "_passes", lambda codec, width, *_: checked.append(width) or True)
    for shape in (1, 48), (3, 64), (2, 80), (2, 48):
        assert_reference_bits(heavy_tailed(*shape).bfloat16(), "nvfp4")
    assert checked == [48, 80]


def test_other_inputs_and_older_gpus_take_the_plain_kernels(monkeypatch, launches):
    x = heavy_tailed(5, 64).bfloat16().to(DEVICE)
    for other in x.half(), x[:, :32], x[:, :40].contiguous(), x.view(-1)[1:65]:
        assert_reference_bits(other, "nvfp4")
    assert_reference_bits(x, "nvfp4_w4a16", tiled=True)
    monkeypatch.setattr(guard, "capability_of", lambda device: 89)
    assert_reference_bits(x, "nvfp4")
    assert launches == []
