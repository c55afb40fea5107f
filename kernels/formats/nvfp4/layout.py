"""The sizes that NVFP4's reference implementation and its kernels share."""

from ..elements import E2M1, E4M3

BLOCK = 16


def full_range(four_over_six: bool) -> float:
    """What `amax` maps to. Four Over Six stops scales at 256, so that 1.5 times one still fits E4M3."""
    return E2M1.largest * (256.0 if four_over_six else E4M3.largest)
