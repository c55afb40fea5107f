"""Block-scaled FP8: E4M3 values, with a float32 scale for each 128 of them or for each 128x128 tile."""

from dataclasses import dataclass

from torch import Tensor

from .block_codec import BlockCodec, BlockKernels, float_steps
from .blocks import Blocks, divide
from .triton_parts.elements import CODERS
from .triton_parts.jit import jit, tl


@dataclass(frozen=True)
class FP8(BlockCodec):
    """DeepSeek-V3's layout, 1x128 blocks or 128x128 tiles, in torchao's order of operations."""

    tiled: bool = False

    block = 128

    @property
    def tile_rows(self) -> int:
        return self.block if self.tiled else 1

    def normalize(self, blocks: Blocks) -> Tensor:
        gain = divide(self.element.largest, blocks.amax.clamp(min=1e-12))
        blocks.magnitude *= gain[..., None]
        return divide(1, gain)

    def kernels(self) -> BlockKernels:
        return BlockKernels(_normalize, float_steps, *CODERS[self.element])


@jit
def _normalize(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    gain = tl.div_rn(LARGEST, tl.maximum(amax, 1e-12))
    return magnitude * gain[:, :, None], tl.div_rn(1.0, gain)
