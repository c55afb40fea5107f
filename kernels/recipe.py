"""How a layer is quantized, and what that does to each operand of its matmuls."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Unpack

from torch import Tensor

from .corrections import RESIDUAL_CORRECTIONS, macro_block_scaled
from .formats.base import Scale, as_rows
from .formats.hadamard import hadamard
from .formats.table import FORMATS, Options, check_choice, check_input, fake_quantize, look_up

Backward = Literal["quantized", "bf16", "dequantized"]
Correction = Literal["none", "quads", "resq", "outlier_fallback"]


@dataclass(frozen=True)
class Recipe:
    """The names are the simulator's knobs. `weights_only` leaves activations alone under any format."""

    format: str
    backward: Backward = "bf16"
    activation_scale: Scale = "per_token"
    four_over_six: bool = False
    correction: Correction = "none"
    macro_block_scaling: bool = False
    weights_only: bool = False

    def __post_init__(self) -> None:
        look_up(self.format, scale=self.activation_scale, four_over_six=self.four_over_six)
        check_choice("backward mode", self.backward, Backward)
        check_choice("correction", self.correction, Correction)
        if self.correction != "none" and self.activation_format is None:
            raise ValueError(
                f"{self.correction} corrects quantized activations, and this {self.format} recipe has none. "
                "Leave it out, or use a format such as nvfp4."
            )
        if self.macro_block_scaling and not is_mxfp4(self.format):
            raise ValueError(f"{self.format} has no macro_block_scaling. Leave it out, or use mxfp4 or w4a8.")

    @property
    def activation_format(self) -> str | None:
        return None if self.weights_only else FORMATS[self.format].activations

    @property
    def quantizes_gradients(self) -> bool:
        """Without quantized activations there is no low-precision matmul, so `quantized` is `dequantized`."""
        return self.backward == "quantized" and self.activation_format is not None

    @property
    def pretraining(self) -> bool:
        """Whether this is TransformerEngine's NVFP4 pretraining recipe.

        That has 16x16 weight blocks in both passes, stochastic rounding of gradients, and the Hadamard
        transform in the weight gradient.
        """
        return self.quantizes_gradients and self.format == "nvfp4"

    @property
    def weight_options(self) -> Options:
        return {
            "scale": _one_outer_scale(self.format),
            "four_over_six": self.four_over_six,
            "tiled": FORMATS[self.format].tiled_weights or self.pretraining,
        }

    @property
    def effect_on_weights(self) -> object:
        """Hashable, and equal for recipes that give the same weights, such as `mxfp4` and `w4a8`."""
        return look_up(self.format, **self.weight_options), self.macro_block_scaling

    def in_trainer(self) -> "Recipe":
        """The trainer's half of a sampler's recipe: no residual term, and under QUADS only the weights."""
        return replace(self, correction="none", weights_only=self.weights_only or self.correction == "quads")


def round_weight(weight: Tensor, recipe: Recipe, amax: Tensor | None = None) -> Tensor:
    """`Q(W)`. NVFP4 has one outer scale for the matrix, from `amax` if given; other formats ignore that."""
    options = recipe.weight_options | {"amax": amax if FORMATS[recipe.format].takes("amax") else None}
    return _round(weight, recipe.format, recipe, is_weight=True, **options)


def round_activations(x: Tensor, recipe: Recipe, amax: Tensor | None = None) -> Tensor:
    """`Q(X)` plus the correction's residual term, or `X` under a weights-only recipe."""
    format = recipe.activation_format
    if format is None:
        return x.detach()
    if not FORMATS[format].takes("amax"):
        amax = None
    round = partial(
        _round,
        format=format,
        recipe=recipe,
        scale=recipe.activation_scale,
        four_over_six=recipe.four_over_six,
    )
    if recipe.correction == "none" or x.numel() == 0:
        return round(x, amax=amax)
    wide = check_input(x).float()
    correct = RESIDUAL_CORRECTIONS[recipe.correction]
    corrected = correct(as_rows(wide), as_rows(round(wide, amax=amax)), round, FORMATS[format].codec.block)
    return corrected.to(x.dtype).reshape(x.shape)


def input_gradient_operands(dy: Tensor, weight: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """`Q(dY)` and `Q(W)`, in blocks along the output features."""
    return _round_gradient(dy, recipe, recipe.activation_scale), round_weight(weight.T, recipe).T


def weight_gradient_operands(dy: Tensor, x: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """`Q(dY^T)` and `Q(X)`, in blocks along the tokens. A per-token scale could not leave this sum."""
    format = recipe.activation_format
    assert format is not None
    gradient, inputs = (hadamard(dy.T), hadamard(x.T)) if recipe.pretraining else (dy.T, x.T)
    scale = _one_outer_scale(format)
    # As in TransformerEngine, Four Over Six applies neither to gradients nor after the Hadamard transform.
    inputs = _round(inputs, format, recipe, scale=scale)
    return _round_gradient(gradient, recipe, scale).to(x.dtype), inputs.to(x.dtype).T


def _round_gradient(dy: Tensor, recipe: Recipe, scale: Scale | None) -> Tensor:
    assert recipe.activation_format is not None
    return _round(dy, recipe.activation_format, recipe, scale=scale, stochastic=recipe.pretraining)


def _round(
    x: Tensor, format: str, recipe: Recipe, is_weight: bool = False, **options: Unpack[Options]
) -> Tensor:
    if recipe.macro_block_scaling and is_mxfp4(format):
        return macro_block_scaled(
            check_input(x), partial(fake_quantize, format=format), tiled=is_weight, dtype=x.dtype
        )
    return fake_quantize(x.detach(), format, **options)  # The recipe's backward mode makes the gradient.


def weight_format(format: str) -> str:
    """The first format that gives the same weights, such as `mxfp4` for `w4a8`."""
    effect = Recipe(format).effect_on_weights
    return next(name for name in FORMATS if Recipe(name).effect_on_weights == effect)


def _one_outer_scale(format: str) -> Scale | None:
    return "per_tensor" if FORMATS[format].takes("scale") else None


def is_mxfp4(format: str) -> bool:
    return FORMATS[format].codec == FORMATS["mxfp4"].codec
