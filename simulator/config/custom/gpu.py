"""A GPU from its figures, or from what calibration measured on it."""

import re
from functools import partial
from typing import TYPE_CHECKING, Self

from ...catalogue.gpus import BANDWIDTH_SHARE, COMPUTE_SHARE, GPUS, Gpu
from ...parsing.knobs import MAX_NAME_CHARACTERS, Knob
from .table import CustomTable

if TYPE_CHECKING:
    from ...profile import MeasuredGpu

figure = partial(Knob, "GPU")
tflops = partial(figure, bounds=(1e-3, 1e6), unit="TFLOPS")
link = partial(figure, bounds=(0.01, 1e5), unit="GB/s")

# PCIe 4.0 x16, assumed.
PCIE_LINKS = {"nvlink_gb_per_s": 32, "network_gb_per_s": 25, "nvlink_domain_gpus": 8}


class CustomGpu(CustomTable):
    """The defaults belong to link version 1. Those of the links are an H100 node's."""

    owner = "custom_gpu"

    name: str = figure("Name", "What results call it.").field("Custom GPU")
    memory_gib: float = figure("Memory", "As the GPU reports it.", bounds=(1e-3, 1e6), unit="GiB").field()
    memory_tb_per_s: float = figure(
        "Memory bandwidth", "Peak, from the datasheet.", bounds=(1e-3, 500), unit="TB/s"
    ).field()
    bf16_tflops: float = tflops("BF16", "Dense: halve a figure that is quoted with sparsity.").field()
    fp8_tflops: float | None = tflops("FP8", "Dense. Left out, FP8 is emulated.").field(None)
    fp4_tflops: float | None = tflops("FP4", "Dense. Left out, FP4 and MXFP8 are emulated.").field(None)
    nvlink_gb_per_s: float = link("Link in a node", "NVLink or PCIe, in one direction.").field(450.0)
    network_gb_per_s: float = link("Network", "For each GPU, in one direction.").field(50.0)
    nvlink_domain_gpus: int = figure(
        "GPUs on that link", "A larger replica goes over the network.", bounds=(1, 4096)
    ).field(8)
    measured: bool = figure(
        "Measured rates", "The bandwidth and TFLOPS are attained ones, not a datasheet's peaks."
    ).field(False)

    @classmethod
    def from_preset(cls, gpu: Gpu) -> Self:
        return cls(
            name=gpu.label, **{key: value for key, value in gpu._asdict().items() if key in cls.model_fields}
        )

    @classmethod
    def from_measured(cls, measured: "MeasuredGpu") -> Self:
        """One GPU can't measure its links, so they are those of the preset of its name, or else PCIe's."""
        preset = preset_named(measured.name)
        links = {name: getattr(preset, name) for name in PCIE_LINKS} if preset else PCIE_LINKS
        name = "".join(filter(str.isprintable, measured.name))[:MAX_NAME_CHARACTERS]
        rates = measured.model_dump(include=set(cls.model_fields))
        return cls.read(rates | links | {"name": name, "measured": True})

    @property
    def figures(self) -> Gpu:
        """As peaks. The costs take the attainable share of those, which a measured rate includes already."""
        bandwidth, compute = (BANDWIDTH_SHARE, COMPUTE_SHARE) if self.measured else (1, 1)
        return Gpu(
            label=self.name,
            memory_gib=self.memory_gib,
            memory_tb_per_s=self.memory_tb_per_s / bandwidth,
            bf16_tflops=self.bf16_tflops / compute,
            fp8_tflops=self.fp8_tflops and self.fp8_tflops / compute,
            fp4_tflops=self.fp4_tflops and self.fp4_tflops / compute,
            nvlink_gb_per_s=self.nvlink_gb_per_s,
            network_gb_per_s=self.network_gb_per_s,
            nvlink_domain_gpus=self.nvlink_domain_gpus,
        )


def preset_named(gpu_name: str) -> Gpu | None:
    """The presets are SXM parts, so a PCIe or NVL part of the same name is another."""
    words = re.split(r"[^a-z0-9]+", gpu_name.lower())
    if "pcie" in words or "nvl" in words:
        return None
    return next((GPUS[word] for word in words if word in GPUS), None)
