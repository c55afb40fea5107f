"""What it takes to bring new weights to the samplers."""

from dataclasses import dataclass

from ..catalogue.constants import constant, tuned
from ..catalogue.formats import BF16_BYTES, FORMATS
from ..config import Config
from ..config.coverage import quantized_parameters, weight_bytes
from .layout import Layout
from .roofline import search_passes


@dataclass(frozen=True)
class SyncConstants:
    sync_network_share: float = constant(
        0.6, "published", "A broadcast's share of one GPU's network rate; Miles and verl see 15 to 45 GB/s"
    )
    pack_s_per_byte: float = tuned(3e-10, 3, "Time for one GPU to pack and load a BF16 byte in a weight sync")


SYNC = SyncConstants()


class Sync:
    def __init__(self, config: Config, layout: Layout, constants: SyncConstants = SYNC) -> None:
        self.config, self.layout, self.constants = config, layout, constants
        self.gpu, self.sampler = config.gpu_figures, config.sampler_precision

    def pack_s(self) -> float:
        return self.quantize_weights_s("trainer") / self.layout.trainer_gpus

    def unpack_s(self) -> float:
        return self.quantize_weights_s("sampler") / self.layout.tp

    def quantize_weights_s(self, side: str) -> float:
        """One GPU's time to quantize the weights of a sync, if that is this side's job."""
        if self.config.quantize_on != side:
            return 0.0
        read_bytes = quantized_parameters(self.config, self.sampler) * BF16_BYTES
        return read_bytes * search_passes(self.config, self.sampler.weights) * self.constants.pack_s_per_byte

    def transfer_s(self) -> float:
        """A broadcast takes about as long for one receiver as for many."""
        sent = self.sampler if self.config.quantize_on == "trainer" else FORMATS["bf16"]
        link_bytes_per_s = self.gpu.network_gb_per_s * 1e9 * self.constants.sync_network_share
        return weight_bytes(self.config, sent) / link_bytes_per_s
