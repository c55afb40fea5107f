"""Matmuls on packed NVFP4 operands: a Triton kernel on CUDA, and a PyTorch reference implementation elsewhere."""

from .matmul import grouped_packed_matmul, packed_matmul

__all__ = ["grouped_packed_matmul", "packed_matmul"]
