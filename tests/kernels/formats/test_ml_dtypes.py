"""The element types against ml_dtypes."""

import numpy as np
import pytest
import torch

from halfbyte.kernels.formats import fake_quantize
from halfbyte.kernels.formats.kv_cache import round_kv

ml_dtypes = pytest.importorskip("ml_dtypes")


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


def test_e2m1_rounds_as_ml_dtypes_does(path):
    points = around_every_midpoint(ml_dtypes.float4_e2m1fn)
    # With amax 6 x 448, a block whose largest value is 6 has the scale 1.
    q = path.quantize(each_beside(6, points), "nvfp4", amax=torch.tensor(2688.0))
    for each in (q, path.quantize(each_beside(6, points), "mxfp4")):
        assert (each.data[:, 0] >> 4).tolist() == points.astype(ml_dtypes.float4_e2m1fn).view(
            np.uint8
        ).tolist()


@pytest.mark.parametrize("format", ["fp8", "mxfp8"])
def test_e4m3_rounds_as_ml_dtypes_does(path, format):
    points = around_every_midpoint(ml_dtypes.float8_e4m3fn)
    q = path.quantize(each_beside(448, points), format)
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


def test_any_float_rounds_as_in_ml_dtypes(device):
    hypothesis = pytest.importorskip("hypothesis")
    st = hypothesis.strategies

    @hypothesis.settings(max_examples=100)
    @hypothesis.given(st.lists(st.floats(-512, 512, width=32), min_size=1, max_size=30))
    def check(values):
        points = np.array(values, dtype=np.float32)
        expected = points.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
        assert round_kv(torch.tensor(values, device=device)).tolist() == expected.tolist()

        points /= 65  # Under 8, so that a block led by 6 has the scale 1.
        rounded = fake_quantize(torch.tensor(each_beside(6, points), device=device), "mxfp4")
        assert (
            rounded[:, 1].tolist()
            == points.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float32).tolist()
        )

    check()
