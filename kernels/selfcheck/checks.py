"""The list of comparisons."""

from collections.abc import Callable
from functools import partial

import torch

from ..formats.table import default_backend
from .matmuls import compare_matmul
from .quantizers import compare_quantizer, quantizers

Comparison = Callable[[], str | None]


def failed_kernels(device: torch.device | str) -> dict[str, str]:
    """The problem of each kernel that fails a quick comparison. None fail where only the references would run."""
    device = torch.device(device)
    if default_backend(device) != "triton":
        return {}
    quick = comparisons(device, thorough=False)
    return {name: problem for name, compare in quick.items() if (problem := problem_of(compare))}


def comparisons(device: torch.device, thorough: bool) -> dict[str, Comparison]:
    by_name: dict[str, Comparison] = {
        name: partial(compare_quantizer, format, options, device, thorough)
        for name, (format, options) in quantizers().items()
    }
    by_name["packed_matmul"] = partial(compare_matmul, device, False, thorough)
    by_name["grouped_packed_matmul"] = partial(compare_matmul, device, True, thorough)
    return by_name


def problem_of(compare: Comparison) -> str | None:
    try:
        return compare()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # A kernel that does not compile or launch has failed too.
        last_line = str(error).strip().rpartition("\n")[2]
        return f"it did not run: {type(error).__name__}: {last_line}"
