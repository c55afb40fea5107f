"""What a step takes on the trainer."""

from ..catalogue.formats import FORMATS
from ..config import Config
from ..config.coverage import quantized_parameters, quantized_share
from .constants import TIME, TimeConstants
from .layout import Layout
from .roofline import Roofline, quantizer_passes, search_passes

# The log-probability pass, the forward pass and its recomputation; then both gradients.
FORWARD_PASSES = 3
BACKWARD_PASSES = 2
PASSES = FORWARD_PASSES + BACKWARD_PASSES
# Quantizer passes over a matmul's inputs that a backward mode adds.
BACKWARD_QUANTIZATIONS = {"bf16": 0, "dequantized": 1, "quantized": 3}


class Trainer(Roofline):
    def __init__(self, config: Config, layout: Layout, constants: TimeConstants = TIME) -> None:
        super().__init__(config, constants.bandwidth_share, constants.compute_share)
        self.gpus, self.constants, self.trainer = layout.trainer_gpus, constants, config.trainer_precision
        self.moe_layers = (
            self.model.layers - self.model.experts.dense_first_layers if self.model.experts else 0
        )

    def train_s_per_pair(self) -> float:
        return PASSES * self.attention_s_per_pair() / self.gpus

    def train_s_per_token(self) -> float:
        """A format speeds up the matmuls alone. The traffic around them stays, and quantizing adds to it."""
        config, constants = self.config, self.constants
        backward = self.trainer if config.backward == "quantized" else FORMATS["bf16"]
        quantizations = FORWARD_PASSES + BACKWARD_QUANTIZATIONS[config.backward]
        quantize_bytes = quantizer_passes(self.config, self.trainer) * (
            constants.quantize_traffic_bytes
            + constants.outer_scale_traffic_bytes * (self.trainer.activations == "nvfp4")
        )
        matmuls_s = traffic_bytes = 0.0
        for matrices in self.model.matrices:
            matmuls_s += FORWARD_PASSES * self.matmul_s_per_token(matrices, self.trainer)
            matmuls_s += BACKWARD_PASSES * self.matmul_s_per_token(matrices, backward)
            dispatch_bytes = constants.dispatch_traffic_bytes * (matrices.kind == "routed")
            traffic_bytes += matrices.inputs_per_token * (
                PASSES * (constants.traffic_bytes + dispatch_bytes)
                + quantizations * quantized_share(config, self.trainer, matrices) * quantize_bytes
            )
        routing_s = self.moe_layers * constants.routing_host_s
        return (matmuls_s + traffic_bytes / self.bytes_per_s + routing_s) / self.gpus

    def update_s(self) -> float:
        """Each update quantizes the weights afresh, and a dequantized backward expands them again."""
        passes = (1 + (self.config.backward != "bf16")) * search_passes(self.config, self.trainer.weights)
        traffic_bytes = (
            quantized_parameters(self.config, self.trainer) * self.constants.quantize_traffic_bytes
        )
        quantize_s = passes * traffic_bytes / self.bytes_per_s / self.gpus
        return self.moe_layers * self.constants.expert_update_s + quantize_s

    def switch_s(self) -> float:
        if self.config.placement != "colocated":
            return 0.0
        return self.constants.switch_s + self.model.parameters * self.constants.switch_s_per_parameter
