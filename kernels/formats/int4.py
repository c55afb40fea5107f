"""INT4: integers from -7 to 7, with a float32 scale for each 32 of them."""

import torch
from torch import Tensor

from .block_codec import BlockCodec, BlockKernels, float_steps
from .blocks import Blocks, divide
from .elements import Element
from .triton_parts.elements import as_bits
from .triton_parts.jit import jit, tl


class OffsetInteger(Element):
    """An integer, rounded with ties to even, and stored with half of the codes' range added."""

    def round(self, magnitude: Tensor) -> Tensor:
        return magnitude.clamp_(max=self.largest).round_()

    def encode(self, magnitude: Tensor, sign_of: Tensor) -> Tensor:
        return self.round(magnitude).copysign_(sign_of).sub_(self.value(0)).int().to(torch.uint8)

    def value(self, code: int) -> float:
        return code - (1 << (self.bits - 1))

    def apply_sign(self, magnitude: Tensor, sign_of: Tensor) -> None:
        magnitude.copysign_(sign_of).add_(0.0)  # There is no code for -0.


INT4 = OffsetInteger(bits=4, largest=7.0)


class Int4(BlockCodec):
    """Symmetric groups of 32, as in Miles's quantization-aware training."""

    block = 32

    def normalize(self, blocks: Blocks) -> Tensor:
        scales = divide(blocks.amax, self.element.largest).clamp_(min=1e-5)
        blocks.magnitude /= scales[..., None]
        return scales

    def kernels(self) -> BlockKernels:
        return BlockKernels(_normalize, float_steps, _encode, _decode)


@jit
def _normalize(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    scales = tl.maximum(tl.div_rn(amax, LARGEST), 1e-5)
    return tl.div_rn(magnitude, scales[:, :, None]), scales


@jit
def _encode(magnitude: tl.tensor, sign_of: tl.tensor) -> tl.tensor:
    # The last place of 2^23 is 1, so the sum's low bits hold the nearest integer, ties to even.
    steps = as_bits(tl.minimum(magnitude, 7.0) + 2.0**23) & 0xF
    return tl.where(as_bits(sign_of) < 0, 8 - steps, 8 + steps)


@jit
def _decode(codes: tl.tensor) -> tl.tensor:
    return (codes - 8).to(tl.float32)
