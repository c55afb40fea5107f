"""How far a step time may be off, as draws that two settings can share.

Sampling, training, sync, overhead and the schedule each have an error in two parts. One belongs to the stack and is
the same for every setting, so it cancels in a comparison. The other is drawn again whenever that work changes.
"""

import zlib
from functools import cache, lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config import STABILITY_KNOBS, Config
from ..data import TUNED_TIME
from ..profile import Profile
from ..throughput.fitted_run import is_near
from ..throughput.timing import Timing
from ..throughput.trainer.choice import LAYOUT_KNOBS

Vector = NDArray[np.float64]

SOURCES = ("sampling", "training", "push", "overhead_s", "schedule")  # The first four as a fit names them.
DRAWS = 1000
OVERLAP_POWER = 4  # How sharply the slower side of an asynchronous run sets its pace.
# Assumed, in logarithms, since no published run measures them. They add to the stack's spread.
TURNS_SPREAD, UNCOVERED_SPREAD = 0.4, 0.3


class Spreads(NamedTuple):
    """Standard deviations in logarithms, for each of `SOURCES`."""

    stack: Vector
    setting: Vector


class Exposure(NamedTuple):
    """For each of `SOURCES`: the step's share that goes with it, and what tells one setting of it from another."""

    shares: Vector
    settings: tuple[int, ...]


def find_exposure(config: Config, timing: Timing) -> Exposure:
    summary, costs = timing.summary, timing.recording.costs
    sampling_s, trainer_s = summary["generation_s"], summary["train_s"] + costs.overhead_s
    if config.off_policy and config.placement == "split":
        paced = 1 / (1 + (sampling_s / trainer_s) ** OVERLAP_POWER)
        sampling_s, trainer_s = (1 - paced) * summary["step_time_s"], paced * summary["step_time_s"]
    training = summary["train_s"] / (summary["train_s"] + costs.overhead_s)
    seconds = [
        sampling_s,
        training * trainer_s,
        summary["sync_s"] / config.sync_interval,
        (1 - training) * trainer_s,
    ]
    parts = (
        (
            costs.decode_s[1],
            costs.decode_s_per_pair,
            config.gpus,
            config.sampler_gpus,
            config.mean_response_tokens,
        ),
        (costs.train_fixed_s, costs.train_s_per_pair),
        summary["sync_s"],
        costs.overhead_s,
    )
    # The layout counts through its costs, so that it makes no difference whether it was set or chosen.
    schedule = (parts, config.model_dump(exclude={*STABILITY_KNOBS, *LAYOUT_KNOBS, "sampler_tp"}))
    return Exposure(
        np.append(np.array(seconds) / max(sum(seconds), summary["step_time_s"]), 1),
        tuple(zlib.crc32(repr(each).encode()) for each in (*parts, schedule)),
    )


def draw_errors(exposure: Exposure, spreads: Spreads) -> Vector:
    """The logarithm of the real step time over ours."""
    sources = range(len(SOURCES))
    stack = np.array([_scores(0, source) for source in sources])
    setting = np.array([_scores(1, source, exposure.settings[source]) for source in sources])
    return np.asarray(
        (exposure.shares * spreads.stack) @ stack + (exposure.shares * spreads.setting) @ setting
    )


def shipped_spreads(framework: str) -> Spreads:
    spreads = TUNED_TIME["spreads"]
    stack = spreads["stack"].get(framework, spreads["stack"]["generic"])
    return Spreads(*(np.array([each[source] for source in SOURCES]) for each in (stack, spreads["setting"])))


def find_spreads(config: Config, profile: Profile, *, is_covered: bool) -> Spreads:
    stack, setting = shipped_spreads(config.framework)
    run = profile.fitted_run
    if run and is_near(
        config, run
    ):  # The log has measured the stack, to within the error of its own setting.
        is_measured = [source not in run.undetermined for source in SOURCES]
        return Spreads(np.where(is_measured, np.minimum(stack, setting) / 2, stack), setting)
    stack[0] = np.hypot(stack[0], TURNS_SPREAD * (config.turns > 1))
    stack[-1] = np.hypot(stack[-1], UNCOVERED_SPREAD * (not is_covered))
    return Spreads(stack, setting)


def is_length_unknown(config: Config, profile: Profile) -> bool:
    is_logged = profile.fitted_run and is_near(config, profile.fitted_run)
    return config.has_guessed_length and not is_logged


@cache
def draw_lengths() -> Vector:
    """The logarithm of the real mean length over half the horizon, as it lies in the published runs."""
    deciles = np.log(TUNED_TIME["length_deciles"])
    shares = _scores(2).argsort().argsort() / (DRAWS - 1)
    return np.asarray(np.interp(shares, np.linspace(0, 1, len(deciles)), deciles))


@lru_cache(maxsize=512)
def _scores(*seed: int) -> Vector:
    return np.random.default_rng(seed).permutation(_quantiles())


@cache
def _quantiles() -> Vector:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / DRAWS) for rank in range(DRAWS)])
