"""The quantizers and the layer under `torch.compile`. Only Inductor changes bits, and it is slow to start."""

import pytest
import torch

from halfbyte.kernels.formats import fake_quantize, quantize
from halfbyte.kernels.linear import QuantizedLinear, Recipe
from tests.kernels.quantizers import QUANTIZERS, bits, heavy_tailed

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def seeded_call(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


def test_every_quantizer_keeps_its_bits(device):
    cases = [*QUANTIZERS.values(), ("bf16", {}), ("fp16", {})]
    if torch.__version__ < "2.13":  # Its Inductor reorders independent draws.
        cases = [(format, options) for format, options in cases if not options.get("stochastic")]

    def everything(x):
        results = []
        for format, options in cases:
            q = quantize(x, format, **options)
            results += [*q.tensors, q.dequantize(), fake_quantize(x, format, **options)]
        return results

    x = heavy_tailed(20, 150).to(device)
    actual = seeded_call(torch.compile(everything, fullgraph=True), x)
    for compiled, eager in zip(actual, seeded_call(everything, x), strict=True):
        torch.testing.assert_close(compiled, eager, rtol=0, atol=0)


def test_a_result_leaves_the_graph_and_one_graph_serves_all_shapes():
    def function(x, amax):
        return quantize(x, "nvfp4", four_over_six=True, amax=amax)

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, shape in ("default", (5, 40)), ("fail_on_recompile", (9, 70)):
        x, amax = torch.randn(shape), torch.rand(shape[0]) + 3
        with torch.compiler.set_stance(stance):
            actual, expected = compiled(x, amax), function(x, amax)
        assert torch.equal(actual.dequantize(), expected.dequantize())
        assert torch.equal(actual.global_scale, expected.global_scale)


def test_the_gradient_passes_straight_through_and_each_call_draws_afresh():
    def twice(x):
        return [fake_quantize(x, "nvfp4", stochastic=True, dtype=torch.bfloat16) for _ in range(2)]

    x, upstream = torch.randn(4, 64, requires_grad=True), torch.randn(4, 64).bfloat16()
    first, second = torch.compile(twice, fullgraph=True, backend="aot_eager_decomp_partition")(x)
    first.backward(upstream)
    assert torch.equal(x.grad, upstream.float()) and not torch.equal(first, second)


@pytest.mark.parametrize(
    ("recipe", "dtype"),
    [
        (Recipe("nvfp4", backward="quantized"), torch.float32),
        (Recipe("nvfp4", backward="dequantized", four_over_six=True, correction="quads"), torch.float16),
        (Recipe("hif4", correction="resq"), torch.bfloat16),
        (Recipe("mxfp4", correction="outlier_fallback", macro_block_scaling=True), torch.float32),
    ],
    ids=["pretraining", "quads", "resq", "macro_blocks"],
)
def test_the_layer_compiles_whole(recipe, dtype):
    layer, x = QuantizedLinear(64, 24, recipe=recipe), torch.randn(2, 5, 64, dtype=dtype, requires_grad=True)

    def both_passes(module):
        y = module(x)
        return y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    actual = seeded_call(both_passes, torch.compile(layer, fullgraph=True, backend="aot_eager"))
    for compiled, eager in zip(actual, seeded_call(both_passes, layer), strict=True):
        assert torch.equal(bits(compiled), bits(eager))
