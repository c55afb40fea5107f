"""The page's one-click scenarios and tour. They are only sets of knobs: nothing in the model knows them."""

from typing import NamedTuple

from ..errors import Changes


class Scenario(NamedTuple):
    name: str
    story: str
    config: Changes


class TourStep(NamedTuple):
    title: str
    scenario: str
    story: str
    shows: str  # The figure that it talks about.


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
    Scenario("Asynchronous BF16", "Sampling overlaps training, for almost no added risk.", {"off_policy": 2}),
    Scenario(
        "Too stale",
        "More samplers run far ahead of the trainer, and nothing corrects for their stale tokens.",
        {"off_policy": 64, "sampler_gpus": 12, "importance_correction": "none"},
    ),
    Scenario(
        "MXFP8",
        "Eight bits on both sides: faster decoding for a small error.",
        {"off_policy": 2, "rollout_format": "mxfp8", "train_format": "mxfp8"},
    ),
    Scenario(
        "Naive NVFP4",
        "Four-bit samplers under a BF16 trainer: their weight error doesn't cancel, and the risk grows.",
        {"off_policy": 2, "rollout_format": "nvfp4"},
    ),
    Scenario(
        "Uncorrected NVFP4",
        "The same in every linear layer, and without importance weights: most runs collapse.",
        {
            "off_policy": 2,
            "rollout_format": "nvfp4",
            "quantized_layers": "all_linear",
            "importance_correction": "none",
        },
    ),
    Scenario(
        "NVFP4 recipe",
        "Four bits on both sides, dequantized backward, Four Over Six and the last 15% in BF16.",
        {"off_policy": 2, **NVFP4_RECIPE},
    ),
    Scenario(
        "Long multi-turn",
        "Rollouts wait on tools and span dozens of steps; even with replay, masking and a low rate, that adds risk.",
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

TOUR = [
    TourStep(
        "Synchronous",
        "Synchronous BF16",
        "Samplers and trainer take turns, and each step waits for its longest rollout. Blank space in the "
        "timeline is idle GPUs.",
        "timeline",
    ),
    TourStep(
        "Asynchronous",
        "Asynchronous BF16",
        "The samplers may run ahead, so the gaps close. Their tokens come from older weights, but so short a lag "
        "adds little to the mismatch.",
        "timeline",
    ),
    TourStep(
        "Low precision",
        "MXFP8",
        "With eight bits on both sides, decoding reads fewer bytes. Equal weights round equally, so only the "
        "activations' error is added.",
        "mismatch",
    ),
    TourStep(
        "Collapse",
        "Uncorrected NVFP4",
        "Four-bit samplers under a BF16 trainer get the same weight error with every weight sync, and nothing corrects "
        "for it. Drift runs away, KL climbs with it, and reward follows.",
        "reward",
    ),
    TourStep(
        "Recovery",
        "NVFP4 recipe",
        "Quantize only the experts, round the trainer's weights the same way, and truncate the importance "
        "weights. Those three do most of the work, and the recipe's other choices trim the rest.",
        "tradeoff",
    ),
]
