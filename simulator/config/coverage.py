"""Which weights a format covers, under the knobs that exempt some."""

from ..catalogue.formats import BF16_BYTES, Format
from ..catalogue.models import Matrices
from .config import Config


def quantized_share(config: Config, format_: Format, matrices: Matrices) -> float:
    if format_.weights is None or matrices.kind == "head":
        return 0.0
    if matrices.kind == "shared" and config.bf16_shared_experts:
        return 0.0
    experts = ("routed", "shared") if config.model_shape.experts else ("mlp",)
    if config.quantized_layers == "experts" and matrices.kind not in experts:
        return 0.0
    return 1 - config.bf16_share


def quantized_parameters(config: Config, format_: Format) -> float:
    all_matrices = config.model_shape.matrices
    return sum(matrices.parameters * quantized_share(config, format_, matrices) for matrices in all_matrices)


def weight_bytes(config: Config, format_: Format) -> float:
    saved_bytes = quantized_parameters(config, format_) * (BF16_BYTES - format_.bytes_per_weight)
    return config.model_shape.parameters * BF16_BYTES - saved_bytes
