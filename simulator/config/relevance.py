"""Knobs that can't matter in a configuration: why not, and the setting in which they would."""

from collections.abc import Mapping
from typing import TypedDict

from ..catalogue.formats import FORMATS
from ..errors import Changes, Value
from .config import Config
from .corrections import CORRECTABLE
from .coverage import bf16_last_share


class Inactive(TypedDict):
    reason: str
    fix: dict[str, Value | None]  # None leaves a knob out.


def inactive_knobs(config: Config) -> dict[str, Inactive]:
    """A knob gets the first reason that applies, and a fix that clears every one."""
    model = config.model_shape
    sampler, trainer = FORMATS[config.rollout_format], FORMATS[config.train_format]
    nvfp4: Changes = {"rollout_format": "nvfp4", "train_format": "nvfp4"}
    found: dict[str, Inactive] = {}

    def mark(applies: bool, knobs: str, reason: str, fix: Mapping[str, Value | None]) -> None:
        for knob in knobs.split() if applies else ():
            entry = found.setdefault(knob, {"reason": reason, "fix": {}})
            entry["fix"].update(fix)

    mark(
        config.response_lengths is not None,
        "length_spread",
        "The measured lengths set the spread.",
        {"response_lengths": None},
    )
    mark(config.turns == 1, "turn_wait_s", "One turn has no waits.", {"turns": 4})
    mark(
        config.placement == "colocated", "sampler_gpus", "Colocated GPUs all sample.", {"placement": "split"}
    )
    mark(
        config.off_policy == 0 and config.staleness_rule == "admit",
        "sync_mode",
        "No rollout runs during a synchronous weight sync.",
        {"off_policy": 1},
    )
    mark(model.experts is None, "routing_replay", f"{model.label} has no router.", {"model": "qwen3-30b-a3b"})
    mark(
        not model.has_shared_experts,
        "bf16_shared_experts",
        f"{model.label} has no shared experts.",
        {"model": "deepseek-v3"},
    )
    mark(
        sampler.weights is None and trainer.weights is None,
        "quantized_layers bf16_last_fraction bf16_shared_experts",
        "Every layer has 16 bits already.",
        nvfp4,
    )
    mark(
        trainer.weights is None,
        "backward",
        f"The trainer runs in {trainer.label}.",
        nvfp4 | _match_sampler(config),
    )
    mark(
        sampler.weights is None,
        "quantize_on",
        f"The samplers run in {sampler.label}.",
        {"rollout_format": "nvfp4"},
    )
    mark(
        "nvfp4" not in (sampler.weights, trainer.weights),
        "four_over_six",
        "Only NVFP4 has this choice.",
        nvfp4,
    )
    mark(
        "nvfp4" not in (sampler.activations, trainer.activations),
        "activation_scale",
        "Only NVFP4 activations have an outer scale.",
        nvfp4,
    )
    mark(
        sampler.activations not in CORRECTABLE,
        "rollout_correction",
        "It corrects a sampler's 4-bit activations.",
        {"rollout_format": "nvfp4"},
    )
    mark(
        "mxfp4" not in (sampler.weights, trainer.weights),
        "macro_block_scaling",
        "Only MXFP4 has this choice.",
        {"rollout_format": "mxfp4", "train_format": "mxfp4"},
    )
    mark(
        sampler.weights is None and config.kv_format == "bf16",
        "adaptive_noise",
        "It offsets a quantized sampler's error.",
        {"rollout_format": "mxfp4", "train_format": "mxfp4"},
    )
    mark(
        bf16_last_share(config) == 1,
        "quantized_layers quantize_on backward activation_scale four_over_six bf16_shared_experts "
        "rollout_correction macro_block_scaling",
        "Every layer is kept in BF16.",
        {"bf16_last_fraction": 0.15},
    )
    return found


def _match_sampler(config: Config) -> Changes:
    """Where the sampler has a format already, the trainer takes that one."""
    name = config.rollout_format
    return {} if FORMATS[name].weights is None else {"rollout_format": name, "train_format": name}
