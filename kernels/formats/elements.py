"""The element types, in PyTorch. E2M1, E4M3 and E8M0 are from the OCP Microscaling Formats v1.0, section 5."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

FLOAT32_MAX = torch.finfo(torch.float32).max
FLOAT32_MANTISSA_BITS = 23
FLOAT32_BIAS = 127
FLOAT32_EXPONENT_MASK = 0x7F800000
E4M3_NAN = 0x7F
E8M0_NAN = 0xFF


@dataclass(frozen=True)
class Element(ABC):
    """A small number type. `round` and `encode` take float32 magnitudes, saturate, and overwrite them."""

    bits: int
    largest: float

    @abstractmethod
    def round(self, magnitude: Tensor) -> Tensor:
        """The nearest value of this type."""

    @abstractmethod
    def encode(self, magnitude: Tensor, sign_of: Tensor) -> Tensor:
        """The code of the nearest value, one to a byte."""

    @abstractmethod
    def value(self, code: int) -> float: ...

    def apply_sign(self, magnitude: Tensor, sign_of: Tensor) -> None:
        magnitude.copysign_(sign_of)

    def decode(self, packed: Tensor) -> Tensor:
        """The float32 values in bytes of packed codes. The low bits of a byte come first."""
        values = _values_by_byte(self, packed.device).index_select(0, packed.flatten().int())
        return values.view(torch.float32).view(*packed.shape[:-1], packed.shape[-1] * 8 // self.bits)

    def _with_sign_bit(self, codes: Tensor, sign_of: Tensor) -> Tensor:
        integers = sign_of.view(torch.int16 if sign_of.itemsize == 2 else torch.int32)
        sign = (integers >> (8 * sign_of.itemsize - 1)).to(torch.uint8)
        return codes.bitwise_or_(sign.bitwise_and_(1 << (self.bits - 1)))


@dataclass(frozen=True)
class Minifloat(Element):
    """A sign, an exponent and a mantissa, with subnormals and no infinity.

    Rounding uses the float32 adder. Adding a power of two whose last place is this type's step rounds a
    magnitude to that step, ties to even, and leaves the number of steps in the sum's low bits.
    """

    mantissa_bits: int
    min_exponent: int

    def round(self, magnitude: Tensor) -> Tensor:
        magnitude = magnitude.clamp_(max=self.largest)
        carrier = self._carrier(magnitude).view(torch.float32)
        return magnitude.add_(carrier).sub_(carrier)

    def round_stochastically(self, magnitude: Tensor, noise: Tensor) -> Tensor:
        """One of the two neighbours, such that the mean over uniform `noise` in [0, 1) is the magnitude."""
        magnitude = magnitude.clamp_(max=self.largest)
        step = self._carrier(magnitude).view(torch.float32).mul_(2.0**-FLOAT32_MANTISSA_BITS)
        below = magnitude.div_(step).floor()
        return magnitude.sub_(below).gt_(noise).add_(below).mul_(step)

    def encode(self, magnitude: Tensor, sign_of: Tensor | None = None) -> Tensor:
        magnitude = magnitude.clamp_(max=self.largest)
        carrier = self._carrier(magnitude)
        steps = magnitude.add_(carrier.view(torch.float32)).view(torch.int32)
        # Only the low byte survives the cast, so the exponent that `steps` still holds does no harm.
        carrier -= self._smallest_carrier
        carrier >>= FLOAT32_MANTISSA_BITS - self.mantissa_bits
        codes = steps.add_(carrier).to(torch.uint8)
        return codes if sign_of is None else self._with_sign_bit(codes, sign_of)

    def value(self, code: int) -> float:
        negative, rest = divmod(code, 1 << (self.bits - 1))
        exponent, mantissa = divmod(rest, 1 << self.mantissa_bits)
        steps = mantissa + (1 << self.mantissa_bits if exponent else 0)
        magnitude = math.ldexp(steps, max(exponent - 1, 0) + self.min_exponent - self.mantissa_bits)
        if magnitude > self.largest:
            return math.nan
        return -magnitude if negative else magnitude

    def _carrier(self, magnitude: Tensor) -> Tensor:
        """The bits of the power of two that rounds each magnitude."""
        exponent = magnitude.view(torch.int32) & FLOAT32_EXPONENT_MASK
        exponent += (FLOAT32_MANTISSA_BITS - self.mantissa_bits) << FLOAT32_MANTISSA_BITS
        return exponent.clamp_(min=self._smallest_carrier)

    @property
    def _smallest_carrier(self) -> int:
        exponent = self.min_exponent + FLOAT32_MANTISSA_BITS - self.mantissa_bits
        return (exponent + FLOAT32_BIAS) << FLOAT32_MANTISSA_BITS


E2M1 = Minifloat(bits=4, largest=6.0, mantissa_bits=1, min_exponent=0)
E4M3 = Minifloat(bits=8, largest=448.0, mantissa_bits=3, min_exponent=-6)


@cache
def _values_by_byte(element: Element, device: torch.device) -> Tensor:
    """Each byte's values as one integer, since a flat gather is several times faster than one of rows."""
    shifts = range(0, 8, element.bits)
    values = [element.value((byte >> shift) % (1 << element.bits)) for byte in range(256) for shift in shifts]
    table = torch.tensor(values, dtype=torch.float32, device=device)
    return table.view(torch.int64 if element.bits == 4 else torch.int32)


def pack_nibbles(codes: Tensor) -> Tensor:
    """Two 4-bit codes to a byte, the even-indexed one in the low bits."""
    pairs = codes.view(torch.int16)
    return (pairs >> 4).bitwise_or_(pairs).to(torch.uint8)


def e8m0_decode(codes: Tensor) -> Tensor:
    # Code 0 means 2^-127, which is subnormal in float32 and so has a mantissa bit set.
    bits = (codes.int() << FLOAT32_MANTISSA_BITS).clamp_(min=1 << (FLOAT32_MANTISSA_BITS - 1))
    return bits.view(torch.float32).masked_fill_(codes == E8M0_NAN, math.nan)
