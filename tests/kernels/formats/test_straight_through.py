"""`fake_quantize` in a graph."""

import math

import numpy as np
import pytest
import torch

from halfbyte.kernels.formats import fake_quantize
from halfbyte.kernels.formats.table import FORMATS, INPUT_DTYPES
from halfbyte.kernels.linear import Recipe, round_activations, round_weight
from tests.kernels.quantizers import QUANTIZERS, bits, each


@each(QUANTIZERS | {name: (name, {}) for name in FORMATS})
def test_the_gradient_is_the_identity_and_the_bits_stay(path, format, options):
    x = torch.randn(3, 64, device=path.device)
    x[0, :2] = torch.tensor([-0.0, math.inf])
    results = []
    for values in (x, x.clone().requires_grad_()):
        torch.manual_seed(1)
        with np.errstate(all="ignore"):
            results.append(fake_quantize(values, format, backend=path.backend, **options))
    assert torch.equal(*map(bits, results)) and not results[0].requires_grad

    upstream = torch.randn_like(x)
    results[1].mul_(2).backward(upstream)
    assert torch.equal(values.grad, 2 * upstream)


@pytest.mark.parametrize("given", INPUT_DTYPES, ids=str)
@pytest.mark.parametrize("wanted", INPUT_DTYPES, ids=str)
def test_a_weight_gets_its_gradient_in_its_own_type(given, wanted):
    w, x = torch.randn(4, 32, dtype=given, requires_grad=True), torch.arange(32, dtype=wanted)[None]
    (x @ fake_quantize(w, "nvfp4", dtype=wanted).T).sum().backward()
    assert w.grad.dtype == given and w.grad.tolist() == [list(range(32))] * 4


def test_a_recipes_operands_leave_the_gradient_to_its_backward_mode():
    x = torch.randn(4, 32, requires_grad=True)
    assert not any(round(x, Recipe("nvfp4")).requires_grad for round in (round_weight, round_activations))
