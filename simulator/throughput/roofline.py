"""What the sampler, the trainer and the weight sync have in common: matmul rates and quantizers' work."""

from ..catalogue.formats import FORMATS, Format
from ..catalogue.models import Matrices
from ..config import Config
from ..config.coverage import quantized_share

# Assumed: quantizer time under Four Over Six, a per-tensor scale or macro-block scaling, over a plain one's.
EXTRA_PASS_FACTOR = 1.5


class Roofline:
    """One GPU that attains the given shares of its datasheet's peaks."""

    def __init__(self, config: Config, bandwidth_share: float, compute_share: float) -> None:
        self.config, self.model, self.gpu = config, config.model_shape, config.gpu_figures
        self.compute_share = compute_share
        self.bytes_per_s = self.gpu.memory_tb_per_s * 1e12 * bandwidth_share
        self.bf16_flops_per_s = self.flops_per_s(FORMATS["bf16"])

    def flops_per_s(self, format_: Format) -> float:
        return format_.tflops(self.gpu) * 1e12 * self.compute_share

    def matmul_s_per_token(self, matrices: Matrices, format_: Format, residual_share: float = 0) -> float:
        share = quantized_share(self.config, format_, matrices)
        flops = 2 * matrices.parameters * matrices.active_share
        return flops * (
            share * (1 + residual_share) / self.flops_per_s(format_) + (1 - share) / self.bf16_flops_per_s
        )

    def attention_s_per_pair(self) -> float:
        return self.model.attention_flops_per_pair(decoding=False) / self.bf16_flops_per_s


def search_passes(config: Config, quantizer: str | None) -> float:
    searches = {"nvfp4": config.four_over_six, "mxfp4": config.macro_block_scaling}.get(quantizer or "")
    return EXTRA_PASS_FACTOR if searches else 1.0


def quantizer_passes(config: Config, format_: Format) -> float:
    """The work of quantizing an activation, where a plain quantizer's is 1."""
    if format_.activations is None:
        return 0.0
    reads_twice = config.activation_scale == "per_tensor" and format_.activations == "nvfp4"
    return search_passes(config, format_.activations) * (EXTRA_PASS_FACTOR if reads_twice else 1.0)
