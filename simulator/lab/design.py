"""The study's settings. Within a group, each changes one thing or applies one published remedy."""

from typing import NamedTuple

from ..config.scenarios import NVFP4_RECIPE
from ..errors import Changes

SEEDS = 5


class Setting(NamedTuple):
    group: str
    name: str
    knobs: Changes


UNCORRECTED: Changes = {"off_policy": 0, "importance_correction": "none"}
ALL_LINEAR = UNCORRECTED | {"quantized_layers": "all_linear"}
# Formats get a higher rate, since at the default none of them does much harm.
PRESSED = ALL_LINEAR | {"learning_rate": 5e-4}
# Rounding's bias needs many steps to run away. The larger batch keeps BF16 steady at this rate.
LONG = ALL_LINEAR | {"steps": 600, "batch_size": 16, "learning_rate": 7e-4}
NVFP4_BOTH = ALL_LINEAR | {"rollout_format": "nvfp4", "train_format": "nvfp4"}


def _lags() -> list[Setting]:
    grid = [(lag, rate) for rate in (1e-4, 3e-4, 5e-4) for lag in (0, 4, 16)] + [(8, 3e-4), (32, 3e-4)]
    return [
        Setting("Lag and learning rate", f"lag {lag}, rate {rate:.0e}".replace("e-0", "e-"), knobs)
        for lag, rate in grid
        for knobs in [UNCORRECTED | {"off_policy": lag, "learning_rate": rate}]
    ]


def _corrections() -> list[Setting]:
    found = [
        Setting(
            "Importance corrections", f"lag {lag}, {name}", {"off_policy": lag, "importance_correction": name}
        )
        for lag in (16, 32)
        for name in ("truncated", "masked", "decoupled")
    ]
    replay = UNCORRECTED | {"off_policy": 16, "routing_replay": True}
    return [*found, Setting("Importance corrections", "lag 16, routing replay alone", replay)]


def _formats() -> list[Setting]:
    pairs = [(name, "bf16") for name in ("mxfp8", "nvfp4", "hif4", "mxfp4")]
    pairs += [(name, name) for name in ("nvfp4", "mxfp4")] + [("bf16", "nvfp4"), ("bf16", "mxfp4")]
    return [
        Setting("Formats", f"{sampler} sampler, {trainer} trainer", knobs)
        for sampler, trainer in pairs
        for knobs in [PRESSED | {"rollout_format": sampler, "train_format": trainer}]
    ]


def _backward_modes() -> list[Setting]:
    optimizers: dict[str, Changes] = {
        "adam": {},
        "sgd": {"optimizer": "sgd", "learning_rate": 5e-4},
        "muon": {"optimizer": "muon"},
    }
    modes = [(name, mode) for name in ("adam", "sgd") for mode in ("dequantized", "bf16", "quantized")]
    found = {
        f"nvfp4, {mode} backward, {name}": NVFP4_BOTH | optimizers[name] | {"backward": mode}
        for name, mode in [*modes, ("muon", "bf16")]
    }
    found |= {f"bf16, {name}": UNCORRECTED | optimizers[name] for name in ("sgd", "muon")}
    found["bf16, sgd at rate 1.5e-3"] = UNCORRECTED | {"optimizer": "sgd", "learning_rate": 1.5e-3}
    return [Setting("Backward modes and optimizers", name, knobs) for name, knobs in found.items()]


def _stabilizers() -> list[Setting]:
    on_mxfp4: dict[str, Changes] = {
        "truncated weights": {"importance_correction": "truncated"},
        "routing replay": {"routing_replay": True},
        "QUADS's residual": {"rollout_correction": "quads"},
        "ResQ": {"rollout_correction": "resq"},
        "outlier fallback": {"rollout_correction": "outlier_fallback"},
        "macro-block scaling": {"macro_block_scaling": True},
        "adaptive noise": {"adaptive_noise": True},
        "last layer in BF16": {"bf16_last_fraction": 0.5},
        "shared experts in BF16": {"bf16_shared_experts": True},
        "experts only": {"quantized_layers": "experts"},
    }
    found = {
        f"mxfp4 sampler, {name}": {"rollout_format": "mxfp4", **change} for name, change in on_mxfp4.items()
    }
    found["nvfp4 sampler, Four Over Six"] = {"rollout_format": "nvfp4", "four_over_six": True}
    return [Setting("Stabilizers", name, PRESSED | change) for name, change in found.items()]


def _long_runs() -> list[Setting]:
    mxfp4: Changes = {"rollout_format": "mxfp4"}
    nvfp4: Changes = {"rollout_format": "nvfp4"}
    found: dict[str, Changes] = {
        "bf16": {},
        "mxfp4 sampler": mxfp4,
        "mxfp4 sampler, ResQ": mxfp4 | {"rollout_correction": "resq"},
        "mxfp4 on both sides": mxfp4 | {"train_format": "mxfp4"},
        "nvfp4 sampler": nvfp4,
        "mxfp4 sampler, truncated weights": mxfp4 | {"importance_correction": "truncated"},
        "mxfp4 sampler, experts only": mxfp4 | {"quantized_layers": "experts"},
        "nvfp4 on both sides": nvfp4 | {"train_format": "nvfp4"},
        "nvfp4 sampler, QUADS": nvfp4 | {"rollout_correction": "quads", "train_format": "nvfp4_w4a16"},
        "nvfp4 recipe": NVFP4_RECIPE,
    }
    return [Setting("Long runs", f"long, {name}", LONG | change) for name, change in found.items()]


SETTINGS = [*_lags(), *_corrections(), *_formats(), *_backward_modes(), *_stabilizers(), *_long_runs()]
