"""NVFP4's bytes, read without halfbyte."""

import re
from pathlib import Path

import pytest
import torch

from halfbyte.kernels.formats import quantize

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def read(data, scales, global_scale):
    codes = torch.stack([data & 15, data >> 4], dim=-1).flatten(-2).long()
    return E2M1[codes] * scales.view(torch.float8_e4m3fn).float().repeat_interleave(16, -1) * global_scale


@pytest.mark.parametrize("four_over_six", [False, True])
@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, (2, 3, 1)),
        ({"scale": "per_tensor"}, ()),
        ({"scale": "per_tensor", "tiled": True}, ()),
        ({"amax": torch.tensor(5.0)}, ()),
        ({"scale": "per_tensor", "amax": torch.tensor([[5.0], [9.0]])}, (2, 3, 1)),
    ],
)
def test_a_value_is_code_times_scale_times_global_scale(options, shape, four_over_six):
    x = torch.randn(2, 3, 64)
    x[0, 1] = 0
    q = quantize(x, "nvfp4", four_over_six=four_over_six, **options)
    assert q.global_scale.shape == shape
    torch.testing.assert_close(read(q.data, q.scales, q.global_scale), q.dequantize(), rtol=3e-7, atol=0)


def test_an_expert_without_tokens_has_one_too():
    assert quantize(torch.empty(0, 16), "nvfp4_w4a16").global_scale == 0


def test_the_documented_lines_reach_torchao_and_safetensors(tmp_path, monkeypatch):
    pytest.importorskip("torchao")
    load_file = pytest.importorskip("safetensors.torch").load_file
    page = (Path(__file__).parents[3] / "docs/kernels.md").read_text()
    (code,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "torchao" in block)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {"torch": torch, "quantize": quantize})

    saved = load_file("nvfp4.safetensors")
    from_file = read(saved["weight"], saved["weight_scale"], saved["weight_scale_2"])
    for values in (names["in_torchao"].dequantize(torch.float32), from_file):
        torch.testing.assert_close(values, names["w"].dequantize(), rtol=3e-7, atol=0)
