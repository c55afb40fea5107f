"""Low-precision number formats: Triton kernels on CUDA, and PyTorch twins with the same bits elsewhere."""

from .base import Quantized
from .table import quantize

__all__ = ["Quantized", "quantize"]
