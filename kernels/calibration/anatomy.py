"""Finding the matrices that a recipe quantizes in a transformers model."""

import re
from dataclasses import dataclass, field

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from .errors import CalibrationError

# transformers has no marker for these roles, so they go by a module's path and its parent's class.
EXPERT_PATH = re.compile(r"mlp|feed_?forward|ffn|moe|expert|^fc\d")
EXPERT_CLASS = re.compile(r"(MLP|Mlp|FeedForward|FFN)$")
ROUTER = re.compile(r"router|\bgate\b|expert_gate\b")
SEPARATE_EXPERT = re.compile(r"experts\.(expert_)?\d+\.")
# Samplers fuse each of these pairs into one matrix, which then has one outer scale.
GATE_AND_UP = ({"gate_proj", "up_proj"}, {"w1", "w3"})


@dataclass(frozen=True, eq=False)
class Matrix:
    """One product's weight, as (outputs, inputs). The tensors are views of the model's parameters."""

    weight: Tensor
    bias: Tensor | None
    layer: int
    is_expert: bool
    fused_with: tuple[Tensor, ...] = ()


@dataclass(frozen=True)
class RoutedExperts:
    """A layer's routed experts, each with a matrix into its activation and one out of it."""

    up: list[Matrix]
    down: list[Matrix]


@dataclass
class Anatomy:
    """What the decoder layers hold, apart from routers, norms and embeddings."""

    layers: int
    linears: dict[nn.Module, Matrix] = field(default_factory=dict)
    routed: dict[nn.Module, RoutedExperts] = field(default_factory=dict)

    @property
    def matrices(self) -> list[Matrix]:
        routed = (matrix for experts in self.routed.values() for matrix in experts.up + experts.down)
        return [*self.linears.values(), *routed]

    @property
    def routed_experts(self) -> int:
        return max((len(experts.up) for experts in self.routed.values()), default=0)

    @property
    def has_shared_experts(self) -> bool:
        sparse_layers = {experts.up[0].layer for experts in self.routed.values()}
        return any(matrix.is_expert and matrix.layer in sparse_layers for matrix in self.linears.values())


def dissect(model: PreTrainedModel) -> Anatomy:
    """Also works on the meta device, so a model can be refused before its weights are fetched."""
    layers = _decoder_layers(model)
    anatomy = Anatomy(len(layers))
    for index, layer in enumerate(layers):
        _add_layer(anatomy, layer, index)
    if not any(matrix.is_expert for matrix in anatomy.matrices):
        raise CalibrationError(
            f"Found nothing to quantize in {type(model).__name__}: its layers have no experts and no MLPs. "
            "Choose a transformer, such as a Llama, Qwen or Granite model."
        )
    return anatomy


def _decoder_layers(model: PreTrainedModel) -> nn.ModuleList:
    stacks = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    return max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()), default=nn.ModuleList())


def _add_layer(anatomy: Anatomy, layer: nn.Module, index: int) -> None:
    modules = dict(layer.named_modules())
    routed = {module: _routed_experts(module, index) for module in modules.values() if _is_fused(module)}
    anatomy.routed.update(routed)
    for path, module in modules.items():
        holds_stacks = any(parameter.ndim == 3 for parameter in module.parameters(recurse=False))
        if SEPARATE_EXPERT.search(path) or (holds_stacks and "expert" in path and module not in routed):
            raise CalibrationError(
                f"The experts of {type(layer).__name__} are in a layout that calibration does not support. "
                "Choose a dense model, or a mixture with transformers' usual fused experts, such as "
                "Qwen3-MoE, Mixtral, DeepSeek-V3 or Granite."
            )
        if not isinstance(module, nn.Linear | Conv1D) or (routed and ROUTER.search(path)):
            continue
        parent_path, _, name = path.rpartition(".")
        parent = modules[parent_path]
        partners = {partner for pair in GATE_AND_UP if name in pair for partner in pair - {name}}
        anatomy.linears[module] = Matrix(
            weight=module.weight.detach().T if isinstance(module, Conv1D) else module.weight.detach(),
            bias=module.bias,
            layer=index,
            is_expert=bool(EXPERT_PATH.search(path) or EXPERT_CLASS.search(type(parent).__name__)),
            fused_with=tuple(getattr(parent, other).weight for other in partners if hasattr(parent, other)),
        )


def _is_fused(module: nn.Module) -> bool:
    """Whether the module follows transformers' experts interface, which sets this attribute."""
    return hasattr(module, "is_transposed") and isinstance(getattr(module, "down_proj", None), nn.Parameter)


def _routed_experts(module: nn.Module, layer: int) -> RoutedExperts:
    def matrices(name: str) -> list[Matrix]:
        weights = module.get_parameter(name).detach()
        weights = weights.mT if module.is_transposed else weights
        biases = getattr(module, f"{name}_bias") if module.has_bias else [None] * len(weights)
        return [Matrix(w, bias, layer, is_expert=True) for w, bias in zip(weights, biases, strict=True)]

    up = "gate_up_proj" if hasattr(module, "gate_up_proj") else "up_proj"
    return RoutedExperts(matrices(up), matrices("down_proj"))
