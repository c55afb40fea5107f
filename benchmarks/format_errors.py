"""Each format's error on normal and on heavy-tailed values.

python -m benchmarks.format_errors
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from halfbyte.kernels.formats import fake_quantize
from halfbyte.kernels.formats.kv_cache import round_kv
from halfbyte.kernels.linear import Recipe, round_activations
from tests.kernels.quantizers import heavy_tailed, squared_error

SIDE = 1024

ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    **{f"`{name}`": partial(fake_quantize, format=name) for name in ("fp16", "bf16", "fp8", "mxfp8")},
    "`fp8`, tiled": partial(fake_quantize, format="fp8", tiled=True),
    "`mxfp8`, floor": partial(fake_quantize, format="mxfp8", scale_rule="floor"),
    "FP8 KV cache": round_kv,
    **{f"`{name}`": partial(fake_quantize, format=name) for name in ("hif4", "int4_w4a16", "nvfp4")},
    "`nvfp4`, Four Over Six": partial(fake_quantize, format="nvfp4", four_over_six=True),
    "`nvfp4`, tiled": partial(fake_quantize, format="nvfp4", scale="per_tensor", tiled=True),
    "`nvfp4`, stochastic": partial(fake_quantize, format="nvfp4", stochastic=True),
    "`mxfp4`": partial(fake_quantize, format="mxfp4"),
    "`mxfp4`, rounded up": partial(fake_quantize, format="mxfp4", scale_rule="round_up"),
    "`mxfp4`, macro-block scaling": partial(
        round_activations, recipe=Recipe("mxfp4", macro_block_scaling=True)
    ),
    "`mxfp4`, outlier fallback": partial(
        round_activations, recipe=Recipe("mxfp4", correction="outlier_fallback")
    ),
    "`nvfp4`, QUADS": partial(round_activations, recipe=Recipe("nvfp4", correction="quads")),
    "`mxfp4`, ResQ": partial(round_activations, recipe=Recipe("mxfp4", correction="resq")),
    "`hif4`, ResQ": partial(round_activations, recipe=Recipe("hif4", correction="resq")),
}


def main() -> None:
    torch.manual_seed(0)
    samples = torch.randn(SIDE, SIDE), heavy_tailed(SIDE, SIDE)
    print("| Quantizer | Normal | Student's t |\n|---|---|---|")
    for name, round in ROUNDINGS.items():
        print(f"| {name} |", *(f"{squared_error(round(x), x):#.2g} |" for x in samples))


if __name__ == "__main__":
    main()
