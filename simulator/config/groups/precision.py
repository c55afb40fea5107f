"""The number format of each side, and its recipe."""

from functools import partial

from ...catalogue.formats import FORMATS, native_formats
from ...errors import Changes
from .declaration import RunKnob, When
from .step import StepKnobs

SIDES = ("rollout_format", "train_format")

precision = partial(RunKnob, "Precision", search=True, why=True)
number_format = partial(
    precision,
    choices={name: format_.label for name, format_ in FORMATS.items()},
    search=lambda config: native_formats(config.gpu_figures),
    why=False,  # Why tries the two sides' formats in pairs.
)


def on_both_sides(name: str) -> Changes:
    return dict.fromkeys(SIDES, name)


def without_weights_in(name: str) -> When:
    return When(
        lambda config: name not in (config.sampler_precision.weights, config.trainer_precision.weights),
        f"Only {FORMATS[name].label} has this choice.",
        on_both_sides(name),
    )


UNQUANTIZED = When(
    lambda config: not (config.sampler_precision.weights or config.trainer_precision.weights),
    "Every layer has 16 bits already.",
    on_both_sides("nvfp4"),
)
UNQUANTIZED_SAMPLER = When(
    lambda config: not config.sampler_precision.weights,
    "The samplers run in {config.sampler_precision.label}.",
    {"rollout_format": "nvfp4"},
)
UNQUANTIZED_TRAINER = When(
    lambda config: not config.trainer_precision.weights,
    "The trainer runs in {config.trainer_precision.label}.",
    lambda config: on_both_sides(config.rollout_format if config.sampler_precision.weights else "nvfp4"),
)
NO_OUTER_SCALE = When(
    lambda config: (
        "nvfp4" not in (config.sampler_precision.activations, config.trainer_precision.activations)
    ),
    "Only NVFP4 activations have an outer scale.",
    on_both_sides("nvfp4"),
)
ALL_LAYERS_KEPT = When(
    lambda config: config.bf16_share == 1,
    "Every layer is kept in BF16.",
    {"bf16_last_fraction": 0.15, "bf16_layers": "none"},
)


class PrecisionKnobs(StepKnobs):
    rollout_format: str = number_format(
        "Sampler format",
        "The samplers' number format; W4A16 quantizes the weights alone, and W4A8 is MXFP4 times MXFP8.",
    ).field("bf16")
    train_format: str = number_format(
        "Trainer format",
        "The trainer's forward format; sharing the sampler's weights cancels their error.",
    ).field("bf16")
    quantized_layers: str = precision(
        "Quantized layers",
        "The experts alone (a dense model's MLPs), or the attention projections too.",
        choices={"experts": "Experts", "all_linear": "All linear"},
        inactive=[UNQUANTIZED, ALL_LAYERS_KEPT],
    ).field("experts")
    quantize_on: str = precision(
        "Quantize on",
        "The trainer packs weights and sends fewer bytes, or the samplers pause to pack them.",
        choices={"trainer": "Trainer", "sampler": "Sampler"},
        inactive=[UNQUANTIZED_SAMPLER, ALL_LAYERS_KEPT],
    ).field("trainer")
    backward: str = precision(
        "Backward",
        "Dequantized differentiates the forward pass that really ran, BF16 an unquantized one, "
        "and quantized trades noise for faster matmuls.",
        choices={"quantized": "Quantized", "bf16": "BF16", "dequantized": "Dequantized"},
        inactive=[UNQUANTIZED_TRAINER, ALL_LAYERS_KEPT],
    ).field("bf16")
    activation_scale: str = precision(
        "Activation scale",
        "NVFP4's outer scale; per tensor, a token's rounding depends on the rest of its batch.",
        choices={"per_token": "Per token", "per_tensor": "Per tensor"},
        inactive=[NO_OUTER_SCALE, ALL_LAYERS_KEPT],
    ).field("per_token")
    four_over_six: bool = precision(
        "Four Over Six",
        "Scale each NVFP4 block to 4 or to 6, whichever errs less.",
        inactive=[without_weights_in("nvfp4"), ALL_LAYERS_KEPT],
    ).field(False)
