"""The whole self-check: find the GPU, compare, time what passed, and put it into words."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch

from ..driver import unusable_gpu
from ..formats import quantize
from ..formats.triton_parts.jit import HAS_TRITON
from .checks import comparisons, problem_of
from .gpu import measure_gpu
from .quantizers import quantizers
from .timing import large_input, time_matmul, time_quantizer

OLDEST_CAPABILITY = (8, 0)
MATMUL_TOKENS, MATMUL_OUTPUTS, MATMUL_INPUTS = (1, 16, 64, 4096), 4096, 14336
WITHOUT_GPU = "Calibration still works here, through the PyTorch reference implementations."


class SelfcheckError(Exception):
    """The check cannot run on this machine. The message says why, and what to do."""


def selfcheck(device: str = "cuda", progress: Callable[[str], None] = lambda label: None) -> dict[str, Any]:
    """The report that `halfbyte selfcheck --json` prints. Nothing is timed unless every kernel passes."""
    gpu = find_gpu(device)
    report: dict[str, Any] = {
        "device": torch.cuda.get_device_name(gpu),
        "versions": {"torch": str(torch.__version__), "triton": import_module("triton").__version__},
        "checks": [],
    }
    try:
        for name, compare in comparisons(gpu, thorough=True).items():
            progress(f"Comparing {name}")
            report["checks"].append({"kernel": name, "problem": problem_of(compare)})
        report["passed"] = not any(check["problem"] for check in report["checks"])
        if report["passed"]:
            progress("Timing")
            with torch.cuda.device(gpu):
                report |= {"gpu": measure_gpu(gpu), "quantizers": _quantizers(), "products": _matmuls()}
    except torch.OutOfMemoryError:
        raise SelfcheckError(
            f"{gpu} ran out of memory, and the self-check needs about 3 GB. Stop what else runs on it, or "
            "choose another GPU with --device."
        ) from None
    return report


def find_gpu(name: str) -> torch.device:
    if problem := unusable_gpu():
        raise SelfcheckError(problem)
    if not torch.cuda.is_available() or torch.version.cuda is None:
        cause = (
            f"torch {torch.__version__} was built without CUDA. On a machine with an NVIDIA GPU, install a CUDA build"
            if torch.version.cuda is None
            else "torch finds none. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        )
        raise SelfcheckError(f"The self-check needs an NVIDIA GPU, and {cause}. {WITHOUT_GPU}")
    if not HAS_TRITON:
        raise SelfcheckError(
            f"The kernels need Triton, which runs on Linux: pip install triton. {WITHOUT_GPU}"
        )
    names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in ("cuda", *names):
        raise SelfcheckError(f"There is no GPU {name!r}. Give --device one of {', '.join(names)}.")
    device = torch.device(names[torch.cuda.current_device()] if name == "cuda" else name)
    if torch.cuda.get_device_capability(device) < OLDEST_CAPABILITY:
        raise SelfcheckError(
            f"{torch.cuda.get_device_name(device)} is older than Ampere, the first that Triton supports. Choose "
            "a newer GPU with --device, or calibrate on the CPU."
        )
    return device


def as_text(report: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in report["versions"].items())
    lines = [f"{report['device']}, with {versions}", ""]
    lines += [
        f"{check['kernel']:<34}{f'FAILED: {problem}' if (problem := check['problem']) else 'ok'}"
        for check in report["checks"]
    ]
    if not report["passed"]:
        advice = "Try the Triton that your torch pins, and please report this output."
        return "\n".join([*lines, "", f"Calibration will refuse the kernels that failed. {advice}"])

    gpu = report["gpu"]
    rates = (
        f"{name.upper()} {rate:,.0f}" for name in ("bf16", "fp8", "fp4") if (rate := gpu[f"{name}_tflops"])
    )
    lines += [
        "",
        f"Copy: {gpu['memory_tb_per_s']:.2f} TB/s. Matmuls, in TFLOP/s: {', '.join(rates)}.",
        "",
    ]
    lines.append(f"{'Quantizing 16384x7168 BF16':<34}{'µs':>9}{'TB/s':>9}{'of copy':>9}")
    lines += [
        f"{row['kernel']:<34}{row['us']:>9,.0f}{row['tb_per_s']:>9.2f}{row['tb_per_s'] / gpu['memory_tb_per_s']:>9.0%}"
        for row in report["quantizers"]
    ]
    lines += [
        "",
        f"{f'Matmul with {MATMUL_OUTPUTS}x{MATMUL_INPUTS}, in µs':<34}{'packed':>9}{'BF16':>9}{'speed-up':>9}",
    ]
    for row in report["products"]:
        label, packed, bf16 = f"rows: {row['tokens']}", row["packed_us"], row["bf16_us"]
        lines.append(f"{label:<34}{packed:>9,.1f}{bf16:>9,.1f}{bf16 / packed:>9.2f}")
    return "\n".join([*lines, "", "Every kernel agrees with its reference implementation."])


def _quantizers() -> list[dict[str, Any]]:
    x, rows = large_input(), []
    for name, (format, options) in quantizers().items():
        seconds, bytes_per_s = time_quantizer(x, partial(quantize, format=format, **options))
        rows.append({"kernel": name, "us": seconds * 1e6, "tb_per_s": bytes_per_s / 1e12})
    return rows


def _matmuls() -> list[dict[str, Any]]:
    shape = {"outputs": MATMUL_OUTPUTS, "inputs": MATMUL_INPUTS}
    times = {tokens: time_matmul(tokens, **shape) for tokens in MATMUL_TOKENS}
    return [
        {"tokens": tokens, **shape, "packed_us": each.packed_s * 1e6, "bf16_us": each.bf16_s * 1e6}
        for tokens, each in times.items()
    ]
