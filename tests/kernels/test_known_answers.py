"""Values that come from elsewhere, since a kernel and its twin can share a mistake."""

import json
import math
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

# Each vector names the implementation that produced it, under "oracle".
VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


def block(*values, size=16):
    return [*values, *[0.0] * (size - len(values))]


def around_every_midpoint(dtype):
    """A type's values, the midpoints between them, and the float32 neighbours of both."""
    values = np.arange(2 ** (ml_dtypes.finfo(dtype).bits - 1), dtype=np.uint8).view(dtype).astype(np.float32)
    values = values[np.isfinite(values)]
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    points = np.concatenate([points, np.nextafter(points, np.float32(0)), np.nextafter(points, values[-1])])
    return np.concatenate([points, -points])


def each_beside(anchor, points):
    """One row for each point, led by a value that fixes the row's scale."""
    return np.stack([np.full_like(points, anchor), points], axis=1)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["id"])
def test_vector_matches_exactly(path, vector):
    result = path.round(vector["input"], vector["format"], **vector["options"])
    assert torch.equal(result, torch.tensor(vector["dequantized"]))


def test_e2m1_rounds_as_ml_dtypes_does(path):
    points = around_every_midpoint(ml_dtypes.float4_e2m1fn)
    # With amax 6 x 448, a block whose largest value is 6 has the scale 1.
    q = path.quantize(each_beside(6, points), "nvfp4", amax=torch.tensor(2688.0))
    assert (q.data[:, 0] >> 4).tolist() == points.astype(ml_dtypes.float4_e2m1fn).view(np.uint8).tolist()


def test_e4m3_rounds_as_ml_dtypes_does(path):
    points = around_every_midpoint(ml_dtypes.float8_e4m3fn)
    q = path.quantize(each_beside(448, points), "mxfp8")
    assert q.data[:, 1].tolist() == points.astype(ml_dtypes.float8_e4m3fn).view(np.uint8).tolist()


def test_every_pair_of_mxfp8_bytes_decodes_as_ml_dtypes_does(path):
    codes = np.arange(256, dtype=np.uint8)
    q = path.quantize(torch.zeros(256, 256), "mxfp8")
    q.data.copy_(torch.from_numpy(codes))
    q.scales.copy_(torch.from_numpy(codes[:, None]))
    with np.errstate(over="ignore"):
        scales = codes.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
        expected = scales[:, None] * codes.view(ml_dtypes.float8_e4m3fn).astype(np.float32)
    np.testing.assert_array_equal(path.dequantize(q).numpy(), expected)


def test_bf16_rounds_as_ml_dtypes_does(path):
    x = torch.randn(1000)
    assert path.round(x, "bf16").tolist() == x.numpy().astype(ml_dtypes.bfloat16).astype(np.float32).tolist()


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
    ("format", "options", "expected"),
    [("mxfp8", {}, 0.00070), ("nvfp4", {}, 0.0090), ("nvfp4", {"four_over_six": True}, 0.0076)],
)
def test_relative_squared_error_on_normal_data(path, format, options, expected):
    x = torch.randn(128, 1024)
    error = (path.round(x, format, **options) - x).square().sum() / x.square().sum()
    assert error.item() == pytest.approx(expected, rel=0.03)
