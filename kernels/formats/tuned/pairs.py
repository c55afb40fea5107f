"""Loading, comparing and packing pairs. Tensors are (runs, pairs), and a run stays in one thread's registers."""

import triton
import triton.language as tl

from ..triton_parts.elements import as_bits, as_float
from .ptx import larger, pick_bytes


@triton.jit
def load_pairs(first, inside, PAIRS: tl.constexpr):
    """In loads of 16 bytes: a longer one would be spread over several threads."""
    if PAIRS == 4:
        pairs = tl.load(first[:, None] + tl.arange(0, 4)[None, :], inside[:, None], other=0)
    else:
        left, right = (
            load_pairs(first, inside, PAIRS // 2),
            load_pairs(first + PAIRS // 2, inside, PAIRS // 2),
        )
        pairs = tl.reshape(tl.permute(tl.join(left, right), (0, 2, 1)), (first.shape[0], PAIRS))
    return pairs


@triton.jit
def store_words(data, run, words, finite, inside):
    """A run's codes, or zeros if it is not finite. Likewise 16 bytes at a time."""
    first, words = data + run[:, None] * words.shape[1], tl.where(finite[:, None], words, 0)
    if words.shape[1] == 8:
        left, right = halves(words)
        tl.store(first + tl.arange(0, 4)[None, :], left, inside[:, None])
        tl.store(first + tl.arange(4, 8)[None, :], right, inside[:, None])
    else:
        tl.store(first + tl.arange(0, words.shape[1])[None, :], words, inside[:, None])


@triton.jit
def halves(x):
    return tl.split(tl.permute(tl.reshape(x, (x.shape[0], 2, x.shape[1] // 2)), (0, 2, 1)))


@triton.jit
def alternate(x):
    """The even columns, and the odd ones."""
    return tl.split(tl.reshape(x, (x.shape[0], x.shape[1] // 2, 2)))


@triton.jit
def widen(pairs):
    """The even values and the odd ones: a BF16 is the high half of a float32."""
    return as_float(pairs << 16), as_float(pairs & -0x10000)


@triton.jit
def largest(pairs, PARTS: tl.constexpr):
    """The largest magnitude in each of a run's equal parts, in float32, with NaN on top."""
    if pairs.shape[1] == PARTS:
        result = as_float(larger(pairs, pairs << 16) & 0x7FFF0000)
    else:
        even, odd = alternate(pairs)
        result = largest(larger(even, odd), PARTS)
    return result


@triton.jit
def run_amax(pairs):
    return tl.reshape(largest(pairs, 1), (pairs.shape[0],))


@triton.jit
def shared_amax(amax, RUNS: tl.constexpr):
    """Give each RUNS neighbouring runs their largest. Magnitudes order as their bits do."""
    bits = tl.reshape(as_bits(amax), (amax.shape[0] // RUNS, RUNS))
    return as_float(tl.reshape(tl.broadcast_to(tl.max(bits, axis=1, keep_dims=True), bits.shape), amax.shape))


@triton.jit
def locate_runs(height, runs, ROWS: tl.constexpr, RUNS: tl.constexpr):
    """For a tile of RUNS runs from each of ROWS rows: their rows, their places there, and which exist."""
    index = tl.arange(0, ROWS * RUNS)
    row, place = tl.program_id(0) * ROWS + index // RUNS, tl.program_id(1) * RUNS + index % RUNS
    return row, place, (row < height) & (place < runs)


@triton.jit
def load_by_row(column, row, height, ROWS: tl.constexpr):
    """Each run's entry. From a scalar, what depends on it is computed once for each thread."""
    if ROWS == 1:
        entries = tl.broadcast_to(tl.load(column + tl.program_id(0)), row.shape)
    else:
        entries = tl.load(column + row, row < height, other=0)
    return entries


@triton.jit
def low_bytes(x):
    """The low bytes of each four columns, as one word."""
    a, b = alternate(x)
    a, b = alternate(pick_bytes(a, b, 0x40))
    return pick_bytes(a, b, 0x5410)


@triton.jit
def nibbles(even, odd):
    """Two floats whose low bytes are 4-bit codes make a word whose low byte holds both."""
    return as_bits(even) + (as_bits(odd) << 4)


@triton.jit
def sign_nibbles(pairs):
    """The signs of each eight values, as the top bits of a word's nibbles."""
    a, b = alternate(pairs)
    a, b = alternate(pick_bytes(a, b, 0x7351))
    even, odd = pick_bytes(a, b, 0x5410), pick_bytes(a, b, 0x7632)
    return ((even >> 4) & 0x08080808) | (odd & (0x80808080 - 2**32))
