"""The GPU speed goals: `python -m benchmarks.gpu`. docs/kernels.md has the method."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import torch
from torch import Tensor

from halfbyte.kernels.formats import blocks, quantize
from halfbyte.kernels.products import grouped_packed_matmul
from halfbyte.kernels.selfcheck import SelfcheckError, failed_kernels
from halfbyte.kernels.selfcheck.report import find_gpu
from halfbyte.kernels.selfcheck.timing import (
    MatmulTimes,
    copy_bytes_per_s,
    large_input,
    seconds_per_call,
    time_matmul,
    time_quantizer,
)

Figure = tuple[str, str, str]

# Outputs and inputs.
LAYERS = {
    "Qwen3-30B-A3B, one expert's gate and up": (1536, 2048),
    "Qwen3-30B-A3B, one expert's down": (2048, 768),
    "Qwen3-30B-A3B, QKV": (5120, 2048),
    "DeepSeek-V3, one expert's gate and up": (4096, 7168),
    "Llama 3.1 8B, attention output": (4096, 4096),
    "Llama 3.1 8B, gate and up": (28672, 4096),
    "Llama 3.1 8B, down": (4096, 14336),
}
FEW_ROWS, MANY_ROWS = (1, 2, 4, 8, 16), (64, 256, 4096)
EXPERTS, CHOSEN_EXPERTS = 128, 8  # Qwen3-30B-A3B's.


def figures() -> Iterator[Figure]:
    yield from quantizer_figures()
    yield from matmul_figures()
    yield from expert_figures()


def quantizer_figures() -> Iterator[Figure]:
    x = large_input()
    copy_rate = copy_bytes_per_s(x)
    yield "Copy of 16384x7168 BF16", f"{copy_rate / 1e12:.2f} TB/s", ""
    seconds, rate = time_quantizer(x, partial(quantize, format="nvfp4"))
    yield "NVFP4 quantizer", f"{seconds * 1e6:.0f} µs, {rate / copy_rate:.0%} of the copy's rate", "80%"

    # In one piece, so that the compiler is free to fuse all of it.
    with patch.object(blocks, "ACCELERATOR_CHUNK_VALUES", x.numel()):
        for name, rival in rival_quantizers(x).items():
            theirs = seconds_per_call([partial(rival, x)] * 4)
            yield name, f"{theirs * 1e6:,.0f} µs, {theirs / seconds:.2f} times ours", "above 1"


def rival_quantizers(x: Tensor) -> dict[str, Callable[[Tensor], object]]:
    def reference(x: Tensor) -> object:
        return vars(quantize(x, "nvfp4", backend="torch"))

    rivals = {"The reference": reference, "torch.compile of the reference": torch.compile(reference)}
    if find_spec("torchao") is None:
        print("torchao is not installed, and is left out.", file=sys.stderr)
        return rivals
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

    # It is handed its outer scale, which ours has to find.
    theirs = partial(nvfp4_quantize, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max()))
    return rivals | {"torchao": theirs, "torch.compile of torchao": torch.compile(theirs)}


def matmul_figures() -> Iterator[Figure]:
    for name, (outputs, inputs) in LAYERS.items():
        times = [time_matmul(rows, outputs, inputs) for rows in FEW_ROWS]
        yield f"{name} ({outputs}x{inputs}), 1 to 16 rows", _compare(times), "above 1"
    for rows in MANY_ROWS:
        yield f"4096x4096, {rows} rows", _compare([time_matmul(rows, 4096, 4096)]), ""


def _compare(times: list[MatmulTimes]) -> str:
    """The row count that is least in our favour."""
    worst = min(times, key=lambda each: each.bf16_s / each.packed_s)
    return (
        f"{worst.packed_s * 1e6:.1f} µs against cuBLAS's {worst.bf16_s * 1e6:.1f}: "
        f"{worst.bf16_s / worst.packed_s:.2f} times as fast, "
        f"or {min(each.bf16_s / each.with_quantizing_s for each in times):.2f} with quantizing the rows"
    )


def expert_figures() -> Iterator[Figure]:
    """Each graph takes turns with several routings, so that no expert stays in the cache."""
    outputs, inputs = LAYERS["Qwen3-30B-A3B, one expert's gate and up"]
    w = torch.randn(EXPERTS, outputs, inputs, dtype=torch.bfloat16, device="cuda")
    w_packed = quantize(w, "nvfp4", amax=w.abs().amax((1, 2))[:, None])
    for tokens in (1, 16, 256):
        x = torch.randn(tokens * CHOSEN_EXPERTS, inputs, dtype=w.dtype, device=w.device)
        chosen = torch.rand(tokens, EXPERTS, device=w.device).argsort()
        routings = [
            part.flatten().bincount(minlength=EXPERTS) for part in chosen.split(CHOSEN_EXPERTS, dim=1)
        ]
        matmul = partial(grouped_packed_matmul, quantize(x, "nvfp4"), w_packed, dtype=w.dtype)
        ours = seconds_per_call([partial(matmul, counts) for counts in routings])
        measured = f"{ours * 1e6:.1f} µs"
        # Elsewhere, torch loops over the experts on the host, which a graph cannot capture.
        if torch.cuda.get_device_capability()[0] in (9, 10):
            ends = [counts.cumsum(0, dtype=torch.int32) for counts in routings]
            theirs = seconds_per_call([partial(torch._grouped_mm, x, w.mT, each) for each in ends])
            measured += f" against {theirs * 1e6:.1f}: {theirs / ours:.2f} times as fast"
        yield f"{EXPERTS} experts of {outputs}x{inputs}, {tokens} tokens", measured, ""


def main() -> None:
    try:
        device = find_gpu("cuda")
    except SelfcheckError as error:
        sys.exit(str(error))
    if failed := failed_kernels(device):
        sys.exit(
            f"These kernels differ from their references: {', '.join(failed)}. See `halfbyte selfcheck`."
        )
    torch.manual_seed(0)
    print(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n\n| Figure | Measured | Goal |\n|---|---|---|"
    )
    for figure in figures():
        print(f"| {' | '.join(figure)} |", flush=True)


if __name__ == "__main__":
    main()
