"""Time on the current GPU. Calls are replayed from a CUDA graph, so Python's launch time counts for no one."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..formats import Quantized, quantize
from ..products import packed_matmul
from .quantizers import stored_tensors

REPLAYS = 9
CACHE_MULTIPLE = 3  # This many times the L2 cache passes between two reads of the same weights.


class MatmulTimes(NamedTuple):
    bf16_s: float
    packed_s: float
    with_quantizing_s: float  # Of the activations.


def seconds_per_call(calls: Sequence[Callable[[], object]]) -> float:
    """The median over several replays of all the calls in turn."""
    graph, stream = torch.cuda.CUDAGraph(), _capturing_stream(torch.cuda.current_device())
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        calls[0]()  # Compiles.
    with torch.cuda.graph(graph, stream=stream):
        for call in calls:
            call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]  # type: ignore[no-untyped-call]
    for event in events:  # The first replay is not timed.
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    replays_ms: list[float] = [start.elapsed_time(end) for start, end in pairwise(events)]
    return statistics.median(replays_ms) / 1e3 / len(calls)


def large_input() -> Tensor:
    """Activations of 235 MB, more than any L2 cache holds."""
    return torch.randn(16384, 7168, dtype=torch.bfloat16, device="cuda")


def copy_bytes_per_s(x: Tensor) -> float:
    """Bytes read plus bytes written, as in every rate here."""
    return 2 * x.nbytes / seconds_per_call([partial(torch.empty_like(x).copy_, x)] * 4)


def time_quantizer(x: Tensor, call: Callable[[Tensor], Quantized]) -> tuple[float, float]:
    """Seconds, and bytes a second. The input counts once, however often it is read."""
    seconds = seconds_per_call([partial(call, x)] * 4)
    return seconds, (x.nbytes + sum(part.nbytes for part in stored_tensors(call(x)).values())) / seconds


def time_matmul(tokens: int, outputs: int, inputs: int) -> MatmulTimes:
    """cuBLAS and the packed matmul, both with BF16 results, and with weights that come from memory."""
    x, w = (torch.randn(rows, inputs, dtype=torch.bfloat16, device="cuda") for rows in (tokens, outputs))
    x_packed, w_packed = quantize(x, "nvfp4"), quantize(w, "nvfp4", scale="per_tensor")

    def packed(w: Quantized, quantizing: bool) -> Tensor:
        return packed_matmul(quantize(x, "nvfp4") if quantizing else x_packed, w, dtype=x.dtype)

    bf16_s = seconds_per_call([partial(torch.mm, x, w.clone().T) for _ in range(_copies_for(w))])
    clones = [_clone(w_packed) for _ in range(_copies_for(w_packed.data))]
    times = (
        seconds_per_call([partial(packed, w, quantizing) for w in clones]) for quantizing in (False, True)
    )
    return MatmulTimes(bf16_s, *times)


@cache
def _capturing_stream(device: int) -> torch.cuda.Stream:
    """Always the same one, since cuBLAS keeps a workspace for each stream that it meets."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _copies_for(weights: Tensor) -> int:
    cache_bytes: int = torch.cuda.get_device_properties(weights.device).L2_cache_size
    return 1 + math.ceil(CACHE_MULTIPLE * cache_bytes / weights.nbytes)


def _clone(quantized: Quantized) -> Quantized:
    return replace(quantized, **{name: part.clone() for name, part in stored_tensors(quantized).items()})
