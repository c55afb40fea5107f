"""Moving weights off the grid of the format that they were released in, as training does.

A BF16 copy of a quantized release rounds to that format without any error, which holds only until RL has
moved it. So such weights get an error of the format's usual size, and every pass measures the result.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from ..formats.blocks import from_blocks, to_blocks
from ..formats.table import FORMATS, SIXTEEN_BITS
from ..recipe import Recipe, round_weight, weight_format
from .anatomy import Layer

RELEASE_FORMATS = [name for name in FORMATS if name not in SIXTEEN_BITS and weight_format(name) == name]
SAMPLE_ROWS, SAMPLE_COLUMNS = 128, 512  # Whole tiles and blocks of every format.
# Weights are on a grid if their squared error differs from a scrambled copy's by more than this factor. It is
# larger where that grid falls between the format's points, as per-tensor FP8's may between MXFP8's.
ON_GRID_FACTOR = 1.4
# The move, in rounding errors. Cells differ in width, so a move of just one leaves too many values near a point.
MOVE = 1.3
# Scrambling noise, over the median magnitude in a block: about one step of a 4-bit grid.
SCRAMBLE_SIGMA, SCRAMBLE_BLOCK = 0.4, 32
SCRAMBLE_SEED = zlib.crc32(b"scramble")  # Not a usual one, whose draws may be a random model's weights.


class Grid(NamedTuple):
    format: str
    transposed: bool  # Whether blocks run down the parameter's columns.

    def orient(self, matrix: Tensor) -> Tensor:
        return matrix.T if self.transposed else matrix

    def error(self, oriented: Tensor) -> Tensor:
        return round_weight(oriented, Recipe(self.format)) - oriented


def find_grids(layer: Layer) -> dict[str, Grid]:
    """By parameter, for those that lie on one. A stack is judged by its first matrix."""
    firsts = {role.name: _matrices(layer.module.get_parameter(role.name))[0] for role in layer.roles}
    return {name: grid for name, matrix in firsts.items() if (grid := find_grid(matrix))}


def find_grid(matrix: Tensor) -> Grid | None:
    """The coarsest one, since a finer grid may contain it, as MXFP8's does MXFP4's."""
    oddness, coarseness = {}, {}
    for transposed in (False, True):
        sample = (matrix.T if transposed else matrix)[:SAMPLE_ROWS, :SAMPLE_COLUMNS].float().contiguous()
        scrambled = _scramble(sample, torch.Generator(matrix.device).manual_seed(SCRAMBLE_SEED))
        for grid in (Grid(format, transposed) for format in RELEASE_FORMATS):
            actual, usual = (grid.error(values).square().sum(1) for values in (sample, scrambled))
            # The median row, so that the luck of a few outliers doesn't decide.
            if (odd := float((actual / usual).nanmedian().log().abs())) > math.log(ON_GRID_FACTOR):
                oddness[grid] = odd
                coarseness[grid.format] = float((usual / scrambled.square().sum(1)).nanmedian())
    return max(oddness, key=lambda grid: (coarseness[grid.format], oddness[grid]), default=None)


@contextmanager
def off_grid(layer: Layer, index: int, grids: dict[str, Grid]) -> Iterator[None]:
    """The layer holds moved copies meanwhile, and the same ones each time."""
    parameters = {name: layer.module.get_parameter(name) for name in grids}
    released = {name: parameter.data for name, parameter in parameters.items()}
    try:
        for name, parameter in parameters.items():
            parameter.data = move_off(released[name], grids[name], zlib.crc32(f"{index}.{name}".encode()))
        yield
    finally:
        for name, parameter in parameters.items():
            parameter.data = released[name]


def move_off(weight: Tensor, grid: Grid, seed: int) -> Tensor:
    generator = torch.Generator(weight.device).manual_seed(seed)
    moved = weight.clone(memory_format=torch.contiguous_format)
    for matrix in map(grid.orient, _matrices(moved)):
        matrix.sub_(grid.error(_scramble(matrix.float(), generator)), alpha=MOVE)
    return moved


def _scramble(matrix: Tensor, generator: torch.Generator) -> Tensor:
    """Much the same magnitudes, on no grid."""
    blocks = to_blocks(matrix, SCRAMBLE_BLOCK)
    sigma = SCRAMBLE_SIGMA * blocks.abs().median(-1, keepdim=True).values
    noise = torch.randn(blocks.shape, generator=generator, device=matrix.device)
    return from_blocks(blocks + sigma * noise, matrix.shape[-1])


def _matrices(weight: Tensor) -> Tensor:
    return weight.reshape(-1, *weight.shape[-2:])
