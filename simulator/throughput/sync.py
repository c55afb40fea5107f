"""What it takes to bring new weights to the samplers. The constants are tuned to data/sync.json alone."""

import math
from dataclasses import dataclass

from ..catalogue.constants import constant, tuned
from ..catalogue.formats import BF16_BYTES
from ..config import Config
from ..config.coverage import quantized_parameters, weight_bytes
from ..data import tuned_part
from .replica import sampling_gpus
from .roofline import search_passes
from .trainer.job import trained_share

TENSORS_PER_LAYER = 12  # Projections, norms and biases, without routed experts.


@dataclass(frozen=True)
class SyncConstants:
    pause_s: float = tuned(0.5, 2, "Fixed time to pause the samplers, meet at barriers and resume")
    wake_s: float = tuned(1, 2, "Fixed time for a colocated engine to take its memory back")
    tensor_s: float = tuned(1e-4, 3, "Host time to name, convert and load one tensor")
    load_bytes_per_s: float = tuned(
        5e10, 2, "The rate at which an engine takes in whole tensors, near PCIe's"
    )
    link_share: float = tuned(0.8, 1.3, "A bucketed transfer's share of one GPU's link rate")
    fan_out_share: float = tuned(0.05, 2, "What each doubling of the receivers adds to a broadcast")
    fsdp_link_share: float = tuned(
        0.2, 3, "The link share of a broadcast from FSDP, which fetches and gathers one tensor at a time"
    )
    compare_bytes_per_s: float = tuned(
        2e9, 3, "The rate at which a trainer GPU compares its shard with a host copy"
    )
    delta_share: float = constant(
        0.03, "assumed", "A delta's size, with its indices, over that of the weights"
    )
    pack_s_per_byte: float = constant(
        3.3e-10,
        "published",
        "One GPU's time to quantize a BF16 byte; NeMo RL's NVFP4 sync takes 17 s more for 51 GB",
    )


SYNC = SyncConstants(**tuned_part("sync")["constants"])


class Sync:
    def __init__(self, config: Config, tp: int, backend: str, constants: SyncConstants = SYNC) -> None:
        self.config, self.tp, self.backend, self.constants = config, tp, backend, constants
        self.colocated = config.placement == "colocated"
        self.receivers = sampling_gpus(config) // tp * tp
        self.fan_out = 1 + constants.fan_out_share * math.log2(self.receivers)
        self.senders = config.gpus if self.colocated else config.gpus - config.sampler_gpus

        model, gpu = config.model_shape, config.gpu_figures
        packed = config.quantize_on == "trainer" and not config.lora_rank
        # Under LoRA, only the adapters travel.
        self.full_bytes = trained_share(config) * model.parameters * BF16_BYTES
        self.sent_bytes = weight_bytes(config, config.sampler_precision) if packed else self.full_bytes
        in_one_domain = config.gpus <= gpu.nvlink_domain_gpus
        self.link_bytes_per_s = 1e9 * (gpu.nvlink_gb_per_s if in_one_domain else gpu.network_gb_per_s)

    def pack_s(self) -> float:
        return self._quantize_s("trainer") / self.senders

    def unpack_s(self) -> float:
        return self._quantize_s("sampler") / self.tp

    def transfer_s(self) -> float:
        transports = {"broadcast": self._broadcast_s, "p2p": self._p2p_s, "delta": self._delta_s}
        move_s = self._reshard_s if self.colocated else transports[self.config.sync_transport]
        return self.constants.pause_s + move_s()

    def load_s(self) -> float:
        """Every rank of an engine is handed each whole tensor, and keeps its slice."""
        return self.sent_bytes / self.constants.load_bytes_per_s

    def _reshard_s(self) -> float:
        """The same GPUs gather and load, so nothing overlaps."""
        return self.constants.wake_s + self._host_s() + self._wire_s(self.full_bytes) + self.load_s()

    def _broadcast_s(self) -> float:
        """Buckets move through a pipeline, whose slowest stage sets the pace."""
        return self.fan_out * max(self._stream_s(self.sent_bytes), self._host_s(), self.load_s())

    def _p2p_s(self) -> float:
        """Each trainer GPU writes its shard to every replica, and each sampler GPU gets only its own."""
        replicas = self.receivers / self.tp
        return self._host_s() + self._wire_s(self.sent_bytes * max(replicas / self.senders, 1 / self.tp))

    def _delta_s(self) -> float:
        compare_s = self.full_bytes / self.senders / self.constants.compare_bytes_per_s
        stream_s = self._stream_s(self.sent_bytes * self.constants.delta_share)
        return compare_s + self._host_s() + self.fan_out * stream_s

    def _stream_s(self, size_bytes: float) -> float:
        constants = self.constants
        share = constants.fsdp_link_share if self.backend == "fsdp" else constants.link_share
        return size_bytes / (share * self.link_bytes_per_s)

    def _wire_s(self, size_bytes: float) -> float:
        return size_bytes / (self.constants.link_share * self.link_bytes_per_s)

    def _host_s(self) -> float:
        """Checkpoints name each expert's matrices apart, so an MoE has tens of thousands."""
        model = self.config.model_shape
        routed = model.moe_layers * model.experts.routed * model.mlp_matrices if model.experts else 0
        return (model.layers * TENSORS_PER_LAYER + routed) * self.constants.tensor_s

    def _quantize_s(self, side: str) -> float:
        """One GPU's time to quantize the weights of a sync, if that is this side's job."""
        config, format_ = self.config, self.config.sampler_precision
        if config.quantize_on != side or config.lora_rank:
            return 0.0
        read_bytes = quantized_parameters(config, format_) * BF16_BYTES
        return read_bytes * search_passes(config, format_.weights) * self.constants.pack_s_per_byte
