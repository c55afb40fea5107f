"""The simulator's knobs that act on a real run, and the recipe that they give each matrix."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..formats.base import Scale
from ..formats.table import CORRECTABLE, FORMATS, SIXTEEN_BITS
from ..recipe import Backward, Correction, Recipe, is_mxfp4

LAYERS = 2


class LayerRecipes(NamedTuple):
    attention: Recipe
    routed: Recipe
    shared: Recipe


class FullStack(NamedTuple):
    """Which of Full-Stack FP4's modules the trainer uses. The simulator has no knobs for them."""

    lora_svd: bool = False
    fp4_adam: bool = False
    fp4_muon: bool = False
    fp4_attention: bool = False


@dataclass(frozen=True)
class Settings:
    batch_size: int = 8
    group_size: int = 8
    minibatches: int = 1
    seed: int = 0
    kv_format: str = "bf16"
    sync_mode: str = "in_flight"
    rollout_format: str = "bf16"
    train_format: str = "bf16"
    quantized_layers: str = "experts"
    quantize_on: str = "trainer"
    backward: Backward = "bf16"
    activation_scale: Scale = "per_token"
    four_over_six: bool = False
    bf16_last_fraction: float = 0.0
    bf16_shared_experts: bool = False
    rollout_correction: Correction = "none"
    macro_block_scaling: bool = False
    adaptive_noise: bool = False
    routing_replay: bool = False
    importance_correction: str = "truncated"
    optimizer: str = "adam"
    learning_rate: float = 3e-4
    full_stack: FullStack = FullStack()  # noqa: RUF009

    def trainer_recipes(self) -> list[LayerRecipes]:
        return self._by_layer(self._recipe(self.train_format))

    def sampler_recipes(self) -> list[LayerRecipes]:
        recipe = self._recipe(self.rollout_format)
        if self.rollout_format != self.train_format:
            recipe = replace(recipe, backward="bf16")  # Otherwise it takes the trainer's weight blocks too.
        if self.rollout_format in CORRECTABLE:
            recipe = replace(recipe, correction=self.rollout_correction)
        return self._by_layer(recipe)

    def _recipe(self, format: str) -> Recipe:
        """As in the simulator, an option that a format lacks does nothing to it."""
        if format in SIXTEEN_BITS:
            return Recipe(format)
        entry = FORMATS[format]
        return Recipe(
            format,
            self.backward,
            self.activation_scale if entry.takes("scale") and not entry.weights_only else "per_token",
            self.four_over_six and entry.takes("four_over_six"),
            macro_block_scaling=self.macro_block_scaling and is_mxfp4(format),
        )

    def _by_layer(self, recipe: Recipe) -> list[LayerRecipes]:
        plain = Recipe("fp16" if recipe.format == "fp16" else "bf16")
        covered = LayerRecipes(
            attention=recipe if self.quantized_layers == "all_linear" else plain,
            routed=recipe,
            shared=plain if self.bf16_shared_experts else recipe,
        )
        spared = math.ceil(self.bf16_last_fraction * LAYERS)  # Up, or 15% of so few layers would be none.
        return [covered] * (LAYERS - spared) + [LayerRecipes(plain, plain, plain)] * spared
