"""Property tests against torchao. Its paths are those of version 0.18."""

import pytest
import torch

from tests.kernels.quantizers import heavy_tailed, squared_error

hypothesis = pytest.importorskip("hypothesis")
mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
fp8 = pytest.importorskip("torchao.prototype.blockwise_fp8_training.kernels")
st = hypothesis.strategies

few_examples = hypothesis.settings(max_examples=20)


@st.composite
def matrices(draw, rows):
    """In BF16 and well above 2^-127: elsewhere torchao's computed logarithm departs from the MX rule."""
    torch.manual_seed(draw(st.integers(0, 2**32)))
    x = heavy_tailed(rows, 128 * draw(st.integers(1, 3))) * 2.0 ** draw(st.integers(-30, 30))
    x *= (torch.randn(rows, 1) * draw(st.sampled_from([0, 1]))).exp()
    x *= torch.rand(x.shape) < draw(st.sampled_from([1, 0.5, 0.1]))
    return x.bfloat16()


@pytest.mark.parametrize(("rule", "mode"), [("floor", "FLOOR"), ("round_up", "RCEIL")])
@pytest.mark.parametrize(
    ("format", "element"), [("mxfp4", torch.float4_e2m1fn_x2), ("mxfp8", torch.float8_e4m3fn)]
)
@few_examples
@hypothesis.given(x=matrices(rows=8))
def test_mx_formats_match_exactly(path, format, element, rule, mode, x):
    scales, data = mx.to_mx(x, element, 32, mx.ScaleCalculationMode[mode])
    expected = mx.to_dtype(data, scales, element, 32, torch.float32)
    assert torch.equal(path.round(x, format, scale_rule=rule), expected)
    q, has_values = path.quantize(x, format, scale_rule=rule), x.view(8, -1, 32).any(-1)
    assert torch.equal(q.scales.cpu()[has_values], scales.view(torch.uint8)[has_values])
    assert torch.equal(q.data.cpu(), data.view(torch.uint8))


@pytest.mark.parametrize("tiled", [False, True])
@few_examples
@hypothesis.given(x=matrices(rows=128))
def test_fp8_matches_exactly(path, tiled, x):
    oracle = fp8.torch_blockwise_scale_weight_quant if tiled else fp8.torch_blockwise_scale_act_quant_lhs
    data, scales = oracle(x)
    q = path.quantize(x, "fp8", tiled=tiled)
    assert torch.equal(q.data.cpu(), data.view(torch.uint8))
    # torchao takes its floor of 1e-12 in float64, which shows in the last bit of an empty block's scale.
    torch.testing.assert_close(q.scales.cpu(), scales, rtol=0, atol=1e-21)


@few_examples
@hypothesis.given(x=matrices(rows=32))
def test_nvfp4_nearly_matches(path, x):
    """torchao has another order of operations, which moves ties, and its scales are never subnormal."""
    outer = nvfp4.per_tensor_amax_to_scale(x.abs().max())
    expected = nvfp4.NVFP4Tensor.to_nvfp4(x, per_tensor_scale=outer).dequantize(torch.float32)
    actual, x = path.round(x, "nvfp4", scale="per_tensor"), x.float()
    assert actual.isclose(expected, rtol=1e-6, atol=0).float().mean() > 0.97
    assert squared_error(actual, x) == pytest.approx(squared_error(expected, x), rel=0.05)
