"""What holds the mismatch down, or the drift that it causes."""

import re
from functools import partial

from ...errors import InputError, quote
from .declaration import RunKnob, When
from .precision import ALL_LAYERS_KEPT, UNQUANTIZED, PrecisionKnobs, on_both_sides, without_weights_in

stabilizer = partial(RunKnob, "Stabilizers", search=True, why=True)
optimization = partial(RunKnob, "Stabilizers", affects_timing=False)  # Neither search nor Why moves these.

DENSE = When(
    lambda config: not config.model_shape.experts,
    "{config.model_shape.label} has no router.",
    {"model": "qwen3-30b-a3b"},
)
NO_SHARED_EXPERTS = When(
    lambda config: not config.model_shape.has_shared_experts,
    "{config.model_shape.label} has no shared experts.",
    {"model": "deepseek-v3"},
)
NO_4_BIT_ACTIVATIONS = When(
    lambda config: config.sampler_precision.activation_bits != 4,
    "It corrects a sampler's 4-bit activations.",
    {"rollout_format": "nvfp4"},
)
NO_SAMPLER_ERROR = When(
    lambda config: not config.sampler_precision.weights and config.kv_format == "bf16",
    "It offsets a quantized sampler's error.",
    on_both_sides("mxfp4"),
)


def read_layers(value: object) -> str:
    """In one spelling: ascending, with commas."""
    text = ",".join(map(quote, value)) if isinstance(value, list | tuple) else str(value)
    layers = re.findall(r"[^\s,;\[\]']+", "" if text.lower() == "none" else text)
    if not all(re.fullmatch(r"[0-9]{1,4}", layer) for layer in layers):
        raise InputError(
            f"bf16_layers can't be {quote(value)}. List layers from 0, as in 11,20,28,29.", knob="bf16_layers"
        )
    return ",".join(map(str, sorted(set(map(int, layers)))))


class StabilizerKnobs(PrecisionKnobs):
    bf16_last_fraction: float = stabilizer(
        "Last layers in BF16",
        "Share of the last layers left unquantized, on both sides.",
        bounds=(0, 1),
        is_share=True,
        stops=[twentieths / 20 for twentieths in range(21)],
        inactive=[UNQUANTIZED],
        search=lambda _: (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.8),
        strides=(1, 3),
        why=lambda _: (0.0, 0.15, 0.3),
    ).field(0.0)
    bf16_layers: str = stabilizer(
        "Layers in BF16",
        "More layers left unquantized, counted from 0, such as 11,20,28,29. Calibration ranks them.",
        build=read_layers,
        inactive=[UNQUANTIZED],
        search=False,
        why=False,
    ).field("")
    bf16_shared_experts: bool = stabilizer(
        "BF16 shared experts",
        "Spare the experts that every token passes; the gain is published, or your profile's.",
        inactive=[NO_SHARED_EXPERTS, UNQUANTIZED, ALL_LAYERS_KEPT],
    ).field(False)
    rollout_correction: str = stabilizer(
        "Rollout correction",
        "A second matmul on the sampler's rounding residual: half the channels (QUADS), two values in four "
        "(ResQ) or a quarter of the blocks. Each is our reading of a paper's abstract.",
        choices={"none": "None", "quads": "QUADS", "resq": "ResQ", "outlier_fallback": "Outlier fallback"},
        inactive=[NO_4_BIT_ACTIVATIONS, ALL_LAYERS_KEPT],
    ).field("none")
    macro_block_scaling: bool = stabilizer(
        "Macro-block scaling",
        "A finer scale around MXFP4's powers of two, against their bias; our reading of a second-hand account.",
        inactive=[without_weights_in("mxfp4"), ALL_LAYERS_KEPT],
    ).field(False)
    adaptive_noise: bool = stabilizer(
        "Adaptive noise",
        "Decaying noise on the sampler's norms, to steer entropy; our reading, with an effect that rests "
        "on two published studies.",
        inactive=[NO_SAMPLER_ERROR],
        affects_timing=False,
    ).field(False)
    routing_replay: bool = stabilizer(
        "Routing replay",
        "The trainer reuses the sampler's expert choices, so small errors flip no routes.",
        inactive=[DENSE],
    ).field(False)
    importance_correction: str = stabilizer(
        "Importance correction",
        "Reweights tokens by the trainer-to-sampler ratio, which tolerates more mismatch but learns slower.",
        choices={"none": "None", "truncated": "Truncated", "masked": "Masked", "decoupled": "Decoupled"},
        affects_timing=False,
    ).field("truncated")
    optimizer: str = optimization(
        "Optimizer",
        "The published runs can't tell SGD or Muon from Adam, so these widen the risk more than they move it.",
        choices={"adam": "Adam", "sgd": "SGD", "muon": "Muon"},
        affects_timing=True,  # Its state takes memory, and so bears on the trainer's layout.
    ).field("adam")
    learning_rate: float = optimization(
        "Learning rate",
        "Step size on Adam's scale: higher learns faster, but ages rollouts and drifts more.",
        bounds=(1e-9, 1),
        stops=(1e-7, 2e-7, 3e-7, 5e-7, 7e-7, 1e-6, 1.5e-6, 2e-6, 3e-6, 5e-6, 1e-5, 2e-5, 5e-5),
    ).field(1e-6)
