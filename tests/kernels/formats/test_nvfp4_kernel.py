"""The shortcuts of the NVFP4 encoding kernel, where `test_same_bits.py` might miss a fault."""

import math

import numpy as np
import pytest
import torch

from halfbyte.kernels.formats import quantize

pytest.importorskip("triton")

from halfbyte.kernels.formats.nvfp4 import kernel


def test_a_third_without_dividing_is_exact_for_every_mantissa():
    x = np.arange(127 << 23, 128 << 23, dtype=np.int32).view(np.float32)
    assert np.array_equal(kernel._third.fn(x), x / np.float32(3))


@pytest.mark.parametrize("extra", [0, 19])
def test_the_widest_rows_that_fit_a_program_and_wider_ones(other_path, extra):
    x = torch.randn(3, kernel.WIDEST_ROW + extra).bfloat16()
    x[0, -1], x[1, 5] = -50, math.nan
    actual, expected = other_path.quantize(x, "nvfp4"), quantize(x, "nvfp4")
    assert actual.amax[0] == 50 and actual.amax[1].isnan()
    assert torch.equal(actual.data.cpu(), expected.data) and torch.equal(actual.scales.cpu(), expected.scales)
