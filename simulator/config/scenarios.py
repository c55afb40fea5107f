"""The page's one-click scenarios. They are only sets of knobs: nothing in the model knows them."""

from typing import NamedTuple

from ..errors import Changes


class Scenario(NamedTuple):
    name: str
    story: str
    config: Changes


NVFP4_RECIPE: Changes = {
    "rollout_format": "nvfp4",
    "train_format": "nvfp4",
    "backward": "dequantized",
    "four_over_six": True,
    "bf16_last_fraction": 0.15,
}

SCENARIOS = [
    Scenario(
        "Synchronous BF16", "Each side waits for the other, and for the longest rollout.", {"off_policy": 0}
    ),
    Scenario(
        "Asynchronous BF16", "Sampling overlaps training, for a little of the margin.", {"off_policy": 2}
    ),
    Scenario(
        "Too stale",
        "More samplers run far ahead of the trainer, and staleness uses up the margin.",
        {"off_policy": 16, "sampler_gpus": 8},
    ),
    Scenario(
        "MXFP8",
        "Eight bits on both sides: faster decoding for a small error.",
        {"off_policy": 2, "rollout_format": "mxfp8", "train_format": "mxfp8"},
    ),
    Scenario(
        "Naive NVFP4",
        "Four-bit samplers under a BF16 trainer: every weight sync restores the same weight error.",
        {"off_policy": 2, "rollout_format": "nvfp4"},
    ),
    Scenario(
        "NVFP4 recipe",
        "Four bits on both sides, dequantized backward, Four Over Six and the last 15% in BF16.",
        {"off_policy": 2, **NVFP4_RECIPE},
    ),
    Scenario(
        "Long multi-turn",
        "Rollouts wait on tools and span dozens of steps; replay, masking and a low rate keep them usable.",
        {
            "gpus": 64,
            "sampler_gpus": 32,
            "batch_size": 8,
            "horizon": 65_536,
            "mean_response_tokens": 16_384,
            "turns": 16,
            "turn_wait_s": 60,
            "off_policy": 48,
            "routing_replay": True,
            "importance_correction": "masked",
            "learning_rate": 5e-7,
        },
    ),
]
