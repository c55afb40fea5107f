"""What the formats' Triton kernels share. `jit` and `elements` also load where Triton is not installed."""
