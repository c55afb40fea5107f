"""Each side's mean step, split by what the time went to."""

from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..throughput.engine.state import CAUSES, SAMPLING, TRAINING
from ..throughput.timing import Timing

Kind = Literal["working", "thin", "idle"]

LABELS = {
    "sampling": "sampling",
    "training": "training",
    "stragglers": "stragglers",
    "staleness_limit": "the staleness limit",
    "pushes": "weight syncs",
    "tool_waits": "tool waits",
    "kv_cache": "a full KV cache",
    "overhead": "step overhead",
    "sandboxes": "too few sandboxes",
    "scoring": "reward scoring",
}


class Slice(TypedDict):
    cause: str
    label: str
    kind: Kind  # A thin batch is busy time, but the share of it that went to empty batch slots.
    seconds: float
    share: float


class TimeSplit(TypedDict):
    step_time_s: float
    samplers: list[Slice]
    trainer: list[Slice]
    mean_batch_sequences: float


def split_time(timing: Timing) -> TimeSplit:
    usage, step_time_s = timing.usage, timing.summary["step_time_s"]
    idle_s, busy_s = usage.sampler_s

    def slices(seconds: NDArray[np.float64], kind: Kind, work: int | None = None) -> list[Slice]:
        """The side's own work first, then its losses, largest first."""
        order = sorted(np.flatnonzero(seconds).tolist(), key=lambda cause: (cause != work, -seconds[cause]))
        return [
            Slice(
                cause=CAUSES[cause],
                label=LABELS[CAUSES[cause]],
                kind="working" if cause == work else kind,
                seconds=float(seconds[cause]),
                share=float(seconds[cause]) / step_time_s,
            )
            for cause in order
        ]

    return {
        "step_time_s": step_time_s,
        "samplers": slices(busy_s, "thin", SAMPLING) + slices(idle_s, "idle"),
        "trainer": slices(usage.trainer_s, "idle", TRAINING),
        "mean_batch_sequences": usage.mean_batch_sequences,
    }
