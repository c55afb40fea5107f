"""How the matmul is cut into programs. The unpacking tiles were chosen by timing on an H100."""

from typing import NamedTuple

# The compute capabilities for which Triton 3.6 and later emit FP4 instructions. The rest unpack to BF16.
NATIVE = (100, 103, 120)
HOPPER = 90
FEWEST_BLOCKS = 8  # Triton 3.6 can't lay out a shorter sum for Hopper's large tiles.


class Tile(NamedTuple):
    tokens: int
    outputs: int
    splits: int  # Warps that each sum a part of the inputs, where whole tiles would not fill the GPU.
    step: int  # Blocks of 16 inputs that each split takes at a time.
    warps: int
    stages: int = 3


def choose_tile(capability: int, tokens: int, outputs: int, blocks: int) -> Tile:
    """`tokens` is the mean for one matrix, and `outputs` the total over the matrices in use."""
    if capability in NATIVE:
        # Datacentre Blackwell multiplies no fewer than 128 rows at once.
        return Tile(16, 32, 1, 16, 4) if capability == 120 and tokens <= 16 else Tile(128, 128, 1, 16, 8)
    if tokens <= 16:
        return Tile(16, 16 if outputs <= 6144 else 32, 4, 8, 4)
    if tokens <= 32 or blocks < FEWEST_BLOCKS:
        return Tile(32, 32, 4, 8, 4)
    if tokens <= 64:
        return Tile(32, 64, 1, 16, 4)
    if capability == HOPPER and tokens * outputs >= 2**22:
        return Tile(128, 256, 1, 8, 8)
    return Tile(64, 64, 1, 8, 4)
