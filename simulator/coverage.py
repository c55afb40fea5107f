"""Which weights a format covers, under the knobs that exempt some."""

from .config import Config
from .formats import BF16_BYTES, Format
from .models import MODELS, Matrices


def bf16_last_share(config: Config) -> float:
    """`bf16_last_fraction`, rounded to whole layers."""
    layers = MODELS[config.model].layers
    return round(config.bf16_last_fraction * layers) / layers


def quantized_share(config: Config, format_: Format, matrices: Matrices) -> float:
    if format_.weights is None or matrices.kind == "head":
        return 0.0
    if matrices.kind == "shared" and config.bf16_shared_experts:
        return 0.0
    experts = ("routed", "shared") if MODELS[config.model].experts else ("mlp",)
    if config.quantized_layers == "experts" and matrices.kind not in experts:
        return 0.0
    return 1 - bf16_last_share(config)


def quantized_parameters(config: Config, format_: Format) -> float:
    all_matrices = MODELS[config.model].matrices
    return sum(matrices.parameters * quantized_share(config, format_, matrices) for matrices in all_matrices)


def weight_bytes(config: Config, format_: Format) -> float:
    saved_bytes = quantized_parameters(config, format_) * (BF16_BYTES - format_.bytes_per_weight)
    return MODELS[config.model].parameters * BF16_BYTES - saved_bytes
