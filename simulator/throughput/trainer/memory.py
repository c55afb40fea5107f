"""What fills one GPU of the trainer at its peak: the backward pass of a micro-batch with the longest sequence."""

from typing import NamedTuple

import numpy as np

from ...catalogue.formats import BF16_BYTES
from .constants import TRAINER
from .job import Column, Job, Shardings

FP32_BYTES = 4


class Memory(NamedTuple):
    """In bytes. The first three are for each trained model."""

    weights: Column
    gradients: Column
    optimizer: Column
    reference: Column
    activations: Column  # With the workspace.

    def state(self, job: Job) -> Column:
        return job.models * (self.weights + self.gradients + self.optimizer) + self.reference

    def peak(self, job: Job, *, offload: bool, streams: bool = False) -> Column:
        """Offloaded, only the model at work is on the GPU. Its optimizer can also stream through, in pieces."""
        if not offload:
            return self.state(job) + self.activations
        return self.weights + self.gradients + (0 if streams else self.optimizer) + self.activations


def count_memory(job: Job, shardings: Shardings) -> Memory:
    shard = job.model.parameters * shardings.stage_share * shardings.pp / shardings.gpus
    held = np.where(shardings.is_fsdp, shard, shardings.parameters)
    # FSDP holds the layer at work and the next one whole.
    gathered = shardings.is_fsdp * np.minimum(2 / shardings.stage_layers, 1 - 1 / shardings.gpus)
    return Memory(
        weights=BF16_BYTES * (held + gathered * shardings.parameters),
        gradients=np.where(shardings.is_fsdp, BF16_BYTES, FP32_BYTES) * held * job.trained_share,
        optimizer=job.optimizer_bytes * shard * job.trained_share,
        # Under LoRA, the reference is the policy without its adapters.
        reference=BF16_BYTES * held * (job.has_reference and job.trained_share == 1),
        activations=_activation_bytes(job, shardings) + TRAINER.workspace_bytes,
    )


def micro_batch_capacity(job: Job, shardings: Shardings) -> Column:
    """In tokens. It has to hold the longest sequence, and FSDP wants as few as memory allows."""
    gpus = shardings.cp * np.where(shardings.is_fsdp, shardings.tp, 1) if job.is_packed else 1
    return np.asarray(np.maximum(job.most_tokens, TRAINER.micro_batch_tokens * gpus))


def _activation_bytes(job: Job, shardings: Shardings) -> Column:
    model = job.model
    rank_sequences = np.ceil(job.sequences / shardings.dp)
    tokens = np.minimum(micro_batch_capacity(job, shardings), rank_sequences * job.most_tokens)
    layer_bytes = (
        TRAINER.activation_bytes * job.matmul_inputs + BF16_BYTES * job.routed_values
    ) / model.layers
    kept_bytes = np.where(
        shardings.is_full,
        BF16_BYTES * model.hidden,
        layer_bytes * np.where(shardings.is_selective, TRAINER.selective_share, 1),
    )
    # The first stage has a micro-batch under way for every stage. The last has the logits and their gradient.
    first_bytes = np.minimum(shardings.pp, rank_sequences) * shardings.stage_layers * kept_bytes
    last_bytes = shardings.stage_layers * kept_bytes + 2 * BF16_BYTES * model.vocabulary
    return np.asarray(
        tokens / (shardings.tp * shardings.cp) * (np.maximum(first_bytes, last_bytes) + layer_bytes)
    )
