"""Values that come from elsewhere, since a kernel and its reference can share a mistake."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from halfbyte.kernels.formats import fake_quantize
from tests.kernels.quantizers import QUANTIZERS, heavy_tailed, squared_error

# Each vector names the implementation that produced it, under "oracle".
VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


def block(*values, size=16):
    return [*values, *[0.0] * (size - len(values))]


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["id"])
def test_vector_matches_exactly(path, vector):
    result = path.round(vector["input"], vector["format"], **vector["options"])
    assert torch.equal(result, torch.tensor(vector["dequantized"]))


def test_nvfp4_stored_form(path):
    x = block(2688.0) + block(0.5, 1, 1.5, 2, 3, 4, 6, -0.1, -0.5, -6)
    q = path.quantize(x, "nvfp4")
    assert q.amax.item() == 2688
    assert q.scales.tolist() == [0x7E, 0x38]  # 448 and 1
    assert q.data.tolist() == [0x07, 0, 0, 0, 0, 0, 0, 0, 0x21, 0x43, 0x65, 0x87, 0xF9, 0, 0, 0]


def test_e2m1_ties_go_to_the_even_code(path):
    x = block(2688.0) + block(6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5)
    assert path.round(x, "nvfp4")[16:24].tolist() == [6, 0, 1, 1, 2, 2, 4, 4]


def test_nvfp4_scales_may_be_subnormal_or_zero(path):
    x = block(2688.0) + block(6 * 2**-9) + block(2688e-6) + block(3.0)
    q = path.quantize(x, "nvfp4")
    assert q.scales.tolist() == [0x7E, 1, 0, 0x30]
    assert path.dequantize(q)[::16].tolist() == [2688, 6 * 2**-9, 0, 3]


def test_nvfp4_saturates_above_a_given_amax(path):
    q = path.quantize(block(1e6, -1e6, 448), "nvfp4", amax=torch.tensor(2688.0))
    assert q.scales.tolist() == [0x7E]
    assert path.dequantize(q)[:3].tolist() == [2688, -2688, 448]


def test_four_over_six_takes_the_better_scale_for_each_block(path):
    # At scale 1, 4.5 falls in the gap between 4 and 6. At scale 1.5 it is exact, but 0.5 is not.
    x = block(1536.0) + block(6, 4.5) + block(6, 0.5)
    q = path.quantize(x, "nvfp4", four_over_six=True)
    assert q.scales.tolist() == [0x78, 0x3C, 0x38]  # 256, 1.5 and 1
    assert path.dequantize(q).tolist() == x
    assert path.dequantize(replace(q, four_over_six=False))[0] == pytest.approx(1536 * 256 / 448)


@pytest.mark.parametrize(
    ("largest", "code"),
    [
        (448, 127),
        (448 + 2**-15, 128),
        (224, 126),
        (1, 119),
        (0, 0),
        (448 * 2.0**-127, 0),
        (449 * 2.0**-127, 1),
        (3e38, 247),
        (math.inf, 255),
    ],
)
def test_mxfp8_scale_is_rounded_up(path, largest, code):
    assert path.quantize([-float(largest)], "mxfp8").scales.tolist() == [code]


@pytest.mark.parametrize(
    ("largest", "floor", "round_up"),
    [
        (6, 127, 127),
        (7.9, 127, 128),
        (8, 128, 128),
        (4, 127, 127),
        (3.9, 126, 127),
        (0, 0, 0),
        (2.0**-126, 0, 0),
    ],
)
def test_mxfp4_scale_rules(path, largest, floor, round_up):
    for rule, code in {"floor": floor, "round_up": round_up}.items():
        assert path.quantize([float(largest)], "mxfp4", scale_rule=rule).scales.tolist() == [code]


@pytest.mark.parametrize(("format", "code"), [("mxfp4", 0x22), ("mxfp8", 0x38)])
def test_e8m0_bytes_0_and_255(path, format, code):
    q = path.quantize(torch.zeros(2, 1), format)
    q.data.fill_(code)  # Ones.
    q.scales.copy_(torch.tensor([[0], [255]]))
    smallest, nan = path.dequantize(q).flatten().tolist()
    assert smallest == 2**-127 and math.isnan(nan)


@pytest.mark.parametrize("format", ["fp8", "mxfp8"])
def test_e4m3_takes_no_detour_through_16_bits(path, format):
    assert path.round([448, 1.0625, 1.0625001], format).tolist() == [448, 1, 1.125]


def test_fp8_stored_form(path):
    x = torch.zeros(130, 129)
    x[0, 0], x[127, 1], x[128, 128] = 896, -2, 112
    q = path.quantize(x, "fp8", tiled=True)
    assert q.scales.diagonal().tolist() == [2, 0.25] and q.scales.shape == (2, 2)
    assert [q.data[0, 0], q.data[127, 1], q.data[128, 128]] == [0x7E, 0xB8, 0x7E]
    assert torch.equal(path.dequantize(q), x)


def test_int4_stored_form(path):
    q = path.quantize([14.0, -14, 1, 3, 5, -3, -0.1, 12.9], "int4_w4a16")
    assert q.scales.tolist() == [2]
    # 7, -7, 0, 2, 2, -2, 0 and 6, each plus 8, from the lowest bits of an int32.
    assert q.data.view(torch.int32)[0].item() % 2**32 == 0xE86AA81F


def test_int8_stored_form(path):
    q = path.quantize([[254.0, -254, 1, 3, 5, -3, -0.1, 12.9], [0.0] * 7 + [-63.5]], "int8")
    assert q.scales.tolist() == [[2], [0.5]]
    assert q.data.tolist() == [[127, -127, 0, 2, 2, -2, 0, 6], [0] * 7 + [-127]]  # Ties go to even.
    assert path.dequantize(q)[0].tolist() == [254, -254, 0, 4, 4, -4, 0, 12]


def test_hif4_stored_form(path):
    # The scale is 1. The first four values are doubled twice, the next four once, and the last eight never.
    x = [7, 0, 0, -1, 3.5, 0.25, 0, 0, 1.75, 0.125, -0.375, 0, 0, 0, 0, 0]
    q = path.quantize(x, "hif4")
    assert q.scales.tolist() == [48 << 2 | 1 << 8 | 1 << 16]
    assert q.data[:6].tolist() == [0x07, 0x90, 0x17, 0, 0x17, 0x0A]
    assert path.dequantize(q).tolist() == [7, 0, 0, -1, 3.5, 0.5, 0, 0, 1.75, 0.25, -0.5, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("format", "bits"),
    [
        ("fp16", 16),
        ("fp8", 8.25),
        ("mxfp8", 8.25),
        ("nvfp4", 4.5),
        ("mxfp4", 4.25),
        ("hif4", 4.5),
        ("int4_w4a16", 5),
    ],
)
def test_bits_per_value(path, format, bits):
    q = path.quantize(torch.ones(2, 128), format)
    assert 8 * (q.data.nbytes + q.scales.nbytes) / 256 == bits


@pytest.mark.parametrize(
    ("name", "normal", "student"),
    [
        ("fp8", 0.00066, 0.00050),
        ("fp8-tiled", 0.00070, 0.00067),
        ("mxfp8", 0.00070, 0.00069),
        ("mxfp8-floor", 0.00086, 0.0011),
        ("hif4", 0.0069, 0.0088),
        ("nvfp4", 0.0090, 0.0081),
        ("per_tensor", 0.0090, 0.0082),
        ("four_over_six", 0.0076, 0.0075),
        ("nvfp4-tiled", 0.0124, 0.033),
        ("stochastic", 0.019, 0.018),
        ("int4", 0.0094, 0.021),
        ("mxfp4", 0.0132, 0.020),
        ("mxfp4-round_up", 0.0133, 0.023),
    ],
)
def test_relative_squared_error(device, name, normal, student):
    format, options = QUANTIZERS[name]
    for x, expected, within in (
        (torch.randn(512, 1024), normal, 0.03),
        (heavy_tailed(512, 1024), student, 0.1),
    ):
        rounded = fake_quantize(x.to(device), format, **options).cpu()
        assert squared_error(rounded, x) == pytest.approx(expected, rel=within)
