"""The GPUs on offer. docs/accuracy.md gives the sources."""

from typing import NamedTuple

GIB = 2**30
# Of a datasheet's peaks, what a large copy and a large matmul attain.
BANDWIDTH_SHARE, COMPUTE_SHARE = 0.8, 0.75


class Gpu(NamedTuple):
    label: str
    memory_gib: float
    memory_tb_per_s: float
    bf16_tflops: float  # Dense, like the next two: vendors' sheets double them with sparsity.
    fp8_tflops: float | None
    fp4_tflops: float | None  # A GPU that has FP4 also has the block-scaled formats, MXFP8 among them.
    nvlink_gb_per_s: float  # One direction, like the network.
    network_gb_per_s: float
    nvlink_domain_gpus: int
    node_gpus: int = 8
    announced_only: bool = False

    @property
    def memory_bytes(self) -> float:
        return self.memory_gib * GIB

    def tflops(self, compute: str) -> float | None:
        """The peak rate of one kind of tensor core, or None if the GPU lacks it."""
        return {
            "BF16": self.bf16_tflops,
            "FP8": self.fp8_tflops,
            "INT8": self.fp8_tflops or 2 * self.bf16_tflops,  # Ampere has it too.
            "block-scaled FP8": self.fp8_tflops if self.fp4_tflops else None,
            "FP4": self.fp4_tflops,
        }.get(compute)


GPUS = {
    "a100": Gpu("A100", 80, 2.04, 312, None, None, 300, 25, 8),
    "a800": Gpu("A800", 80, 2.04, 312, None, None, 200, 25, 8),
    "h100": Gpu("H100", 80, 3.35, 989, 1979, None, 450, 50, 8),
    "h200": Gpu("H200", 141, 4.8, 989, 1979, None, 450, 50, 8),
    "h800": Gpu("H800", 80, 3.35, 989, 1979, None, 200, 50, 8),
    "h20": Gpu("H20", 96, 4.0, 148, 296, None, 450, 25, 8),
    "b200": Gpu("B200", 180, 7.7, 2250, 4500, 9000, 900, 50, 8),
    "gb200": Gpu("GB200", 186, 8.0, 2500, 5000, 10000, 900, 50, 72, node_gpus=4),
    "b300": Gpu("B300", 269, 7.75, 2250, 4500, 13500, 900, 100, 8),
    "gb300": Gpu("GB300", 278, 8.0, 2500, 5000, 15000, 900, 100, 72, node_gpus=4),
    "rubin": Gpu("Rubin", 269, 22.0, 4000, 17500, 35000, 1800, 200, 8, announced_only=True),
}
