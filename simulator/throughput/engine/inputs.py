"""All that the engine knows of a model, its GPUs and its rollouts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Costs(NamedTuple):
    """All in seconds. A pair is one token attending to another: a sequence of n tokens has n * n / 2."""

    decode_s: NDArray[np.float64]  # One iteration without attention, by the number of sequences.
    decode_s_per_pair: float
    prefill_s_per_token: float
    prefill_s_per_pair: float
    train_fixed_s: float
    train_s_per_token: float
    train_s_per_pair: float
    pack_s: float  # A weight sync holds up the trainer, then both sides, then the samplers.
    transfer_s: float
    unpack_s: float
    overhead_s: float = 0.0  # After each training: handing over colocated GPUs, or what a log showed.


class Workload(NamedTuple):
    """Rollout i, begun under weights v, generates median_tokens[v] * relative_lengths[i], cut at the horizon."""

    median_tokens: NDArray[np.float64]
    relative_lengths: NDArray[np.float64]
    waits_s: NDArray[np.float64]
