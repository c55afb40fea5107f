"""Matrix products on packed NVFP4 operands: a Triton kernel on CUDA, and a PyTorch twin elsewhere."""

from .matmul import grouped_packed_matmul, packed_matmul

__all__ = ["grouped_packed_matmul", "packed_matmul"]
