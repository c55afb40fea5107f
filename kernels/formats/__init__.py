"""Low-precision number formats: Triton kernels on CUDA, and PyTorch references with the same bits elsewhere."""

from . import operators  # noqa: F401 (registers them)
from .base import Quantized
from .table import fake_quantize, quantize

__all__ = ["Quantized", "fake_quantize", "quantize"]
