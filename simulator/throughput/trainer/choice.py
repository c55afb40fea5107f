"""The trainer's layout: the user's knobs where they can run, and for the rest the fastest that fits."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...config import Config
from .constants import TRAINER
from .costs import FormatCosts, Trainer, forward_passes
from .job import BACKENDS, RECOMPUTES, Column, Job, Sharding, Shardings, describe_job, usable_gpus
from .memory import Memory, count_memory

LAYOUT_KNOBS = (*Sharding._fields, "offload")
POWERS = (1, 2, 4, 8, 16, 32, 64)
STAGES = (1, 2, 3, 4, 6, 8, 12, 16, 32)
LEAST_SPLIT_TOKENS = 2048  # Nobody cuts the longest sequence finer than this.
# A layout has to be this much faster to be worth idle GPUs, or one more kind of parallelism.
IDLE_HANDICAP, DEGREE_HANDICAP = 1.25, 1.03
RESIDENT, OFFLOADED, STREAMED, TOO_LARGE = range(4)


class TrainerLayout(NamedTuple):
    job: Job
    sharding: Sharding
    offload: bool
    streams: bool  # The optimizer's state doesn't fit even during an update, and passes through in pieces.
    fits: bool
    peak_bytes: float
    working_gpus: int  # The rest are left over by the degrees, or get no sequence.

    @property
    def knobs(self) -> dict[str, Any]:
        return self.sharding._asdict() | {"offload": self.offload}

    @property
    def shardings(self) -> Shardings:
        return Shardings.of(self.job, self.sharding)

    @property
    def passes(self) -> float:
        """Through the model for each token of a step, with a backward pass as one."""
        return forward_passes(self.job, self.shardings).item() + self.job.models

    def peak_parts(self) -> dict[str, float]:
        memory = count_memory(self.job, self.shardings)
        weights = memory.weights if self.offload else self.job.models * memory.weights + memory.reference
        weights_bytes, activation_bytes = weights.item(), memory.activations.item()
        return {
            "weights": weights_bytes,
            "optimizer": self.peak_bytes - weights_bytes - activation_bytes,
            "activations": activation_bytes,
        }

    def step_costs(self, format_: FormatCosts) -> tuple[float, float, float]:
        """In seconds: fixed, per token and per pair of tokens. Together they are exact for the mean batch."""
        job, shardings = self.job, self.shardings
        trainer = Trainer(job, shardings, format_)
        fixed_s = job.updates * job.models * trainer.optimizer_s()
        if self.offload:
            fixed_s += trainer.offload_s(count_memory(job, shardings), streams=self.streams)
        tokens, attention_s = job.updates * job.tokens, trainer.attention_part_s().item()
        token_s = (trainer.passes_s().item() - attention_s) / tokens
        return fixed_s.item(), token_s, attention_s / (tokens * job.pairs_per_token)


def plan_trainer(config: Config, gpus: int) -> TrainerLayout:
    # While colocated samplers run, a trainer that doesn't offload has only what they leave.
    spare_share = 1 - config.kv_memory_fraction if config.placement == "colocated" else 1
    wanted = tuple(getattr(config, name) for name in Sharding._fields)
    return choose_layout(describe_job(config, gpus), wanted, config.offload, spare_share)


@lru_cache(maxsize=1024)
def choose_layout(
    job: Job, wanted: tuple[Any, ...], offload: bool | None, spare_share: float
) -> TrainerLayout:
    """`wanted` is a `Sharding`, with None for what is left out."""
    shardings = Shardings(job, _candidates(job, wanted))
    memory, trainer = count_memory(job, shardings), Trainer(job, shardings)
    modes = _memory_modes(job, memory, offload, spare_share)
    # Moving state between phases costs only time. Streaming it is a last resort.
    ranks = np.maximum(modes, OFFLOADED)
    if ranks.min() == TOO_LARGE:
        merit = memory.peak(job, offload=offload is not False, streams=True)
    else:
        merit = trainer.passes_s() + job.updates * job.models * trainer.optimizer_s()
        merit += (modes != RESIDENT) * trainer.offload_s(memory, streams=ranks.min() == STREAMED)
        merit *= np.where(shardings.gpus < job.gpus, IDLE_HANDICAP, 1)
        merit *= DEGREE_HANDICAP ** (shardings.rows[:, 1:5] > 1).sum(axis=1)
    best = int(np.where(ranks == ranks.min(), merit, np.inf).argmin())
    offloads = bool(modes[best] != RESIDENT) and offload is not False
    streams = offloads and bool(modes[best] >= STREAMED)
    busy_share = min(1, np.ceil(job.sequences) / shardings.dp[best])
    return TrainerLayout(
        job=job,
        sharding=shardings[best],
        offload=offloads,
        streams=streams,
        fits=bool(modes[best] != TOO_LARGE),
        peak_bytes=float(memory.peak(job, offload=offloads, streams=streams)[best]),
        working_gpus=round(shardings.gpus[best] * busy_share),
    )


def _memory_modes(job: Job, memory: Memory, offload: bool | None, spare_share: float) -> Column:
    """For each sharding, the least offloading under which it fits."""
    room_bytes = job.gpu.memory_bytes
    at_rest_bytes = memory.state(job) - job.models * memory.gradients
    may_offload = (offload is not False) & (at_rest_bytes <= TRAINER.host_bytes)
    may_stay = (offload is not True) & (at_rest_bytes <= spare_share * room_bytes)
    fits = [
        may_stay & (memory.peak(job, offload=False) <= room_bytes),
        may_offload & (memory.peak(job, offload=True) <= room_bytes),
        may_offload & (memory.peak(job, offload=True, streams=True) <= room_bytes),
    ]
    return np.select(fits, [RESIDENT, OFFLOADED, STREAMED], TOO_LARGE)


def _candidates(job: Job, wanted: tuple[Any, ...]) -> Column:
    """The rows that can run and are nearest to what is wanted: most often, exactly that."""
    backend, *degrees, recompute = wanted
    # FSDP is used with context parallelism alone, and with full recomputation, unless the user says otherwise.
    tp, pp, _, ep = degrees
    backends = [backend] if backend else BACKENDS[max(tp or 1, pp or 1, ep or 1) > 1 :]
    grids = []
    for name in backends:
        recomputes = [recompute] if recompute else ["full"] if name == "fsdp" else RECOMPUTES
        options = _degree_options(job, degrees, name)
        axes = [[BACKENDS.index(name)], *options, [RECOMPUTES.index(each) for each in recomputes]]
        grids.append(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes)))
    rows = np.concatenate(grids).astype(np.float64)
    rows = rows[usable_gpus(job.gpus, rows) > 0]
    distances = np.zeros(len(rows))
    for column, degree in enumerate(degrees, 1):
        if degree:
            distances += np.abs(np.log(rows[:, column] / degree))
    return np.asarray(rows[distances <= distances.min() + 1e-9])


def _degree_options(job: Job, degrees: list[int | None], backend: str) -> list[list[int]]:
    model = job.model
    routed = model.experts.routed if model.experts else 1
    splits = [cp for cp in POWERS if cp == 1 or job.most_tokens / cp >= LEAST_SPLIT_TOKENS]
    usual = (POWERS[:4], STAGES, splits, POWERS) if backend == "megatron" else ((1,), (1,), splits, (1,))
    is_allowed: tuple[Callable[[int], bool], ...] = (
        lambda tp: model.heads % tp == 0,
        lambda pp: pp <= model.layers,
        lambda cp: True,
        lambda ep: routed % ep == 0,
    )
    return [
        [
            each
            for each in sorted({degree, *POWERS} if degree else sizes)
            if each <= job.gpus and allowed(each)
        ]
        for degree, sizes, allowed in zip(degrees, usual, is_allowed, strict=True)
    ]
