"""Finding a transformers model's layers, and the part that each of their weights plays."""

import re
from dataclasses import dataclass, replace

from torch import nn
from transformers import PreTrainedModel

from .errors import CalibrationError

# transformers has no marker for these roles, so they go by a parameter's path and its block's class.
EXPERT_PATH = re.compile(r"mlp|feed_?forward|ffn|moe|expert|^(fc\d|intermediate|output)\.")
EXPERT_CLASS = re.compile(r"(MLP|Mlp|FeedForward|FFN)$")
ATTENTION = re.compile(r"attn|attention")
ROUTER = re.compile(r"router|\bgate\b|expert_gate\b")
# No matmul takes these, except for the weights of hyper-connections, which are kept in float32.
NEVER_QUANTIZED = re.compile(r"bias|conv\w*\.weight|A_log|_hc\.")
ROUTED = re.compile(r"\bexperts\.")
NUMBERED_EXPERT = re.compile(r"\bexperts\.(?:expert_)?(\d+)\.")
# Samplers fuse each of these pairs into one matrix, which then has one outer scale.
PARTNERS = {"gate_proj": "up_proj", "up_proj": "gate_proj", "w1": "w3", "w3": "w1"}


@dataclass(frozen=True)
class Role:
    """A parameter that a recipe may quantize: one matrix, or a stack of them."""

    name: str  # Within its layer.
    matrices: int
    is_expert: bool
    is_routed: bool
    partner: str | None
    is_shared: bool = False  # An expert that every token passes, beside routed ones.


@dataclass(frozen=True)
class Layer:
    module: nn.Module
    roles: list[Role]
    routed_experts: int
    fused: list[nn.Module]  # Those that follow transformers' experts interface.


@dataclass(frozen=True)
class Anatomy:
    """What the decoder layers hold, apart from routers and norms."""

    path: str
    layers: list[Layer]
    vocabulary: int
    hidden: int

    @property
    def routed_experts(self) -> int:
        return max(layer.routed_experts for layer in self.layers)

    @property
    def sparse_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.routed_experts]

    @property
    def has_shared_experts(self) -> bool:
        return any(role.is_shared for layer in self.layers for role in layer.roles)

    @property
    def hides_tokens(self) -> bool:
        """Whether the model dispatches tokens by code of its own, so that a matmul's rows are anonymous."""
        return any(not layer.fused for layer in self.sparse_layers)

    @property
    def expert_matrices(self) -> int:
        return sum(role.matrices for layer in self.layers for role in layer.roles if role.is_expert)


def dissect(model: PreTrainedModel) -> Anatomy:
    """Also works on the meta device, so a model can be refused before its weights are fetched."""
    stacks = {path: stack for path, stack in model.named_modules() if isinstance(stack, nn.ModuleList)}
    # A vision tower has a stack too.
    decoder = set(model.get_decoder().modules())  # type: ignore[no-untyped-call]
    stacks = {path: stack for path, stack in stacks.items() if stack in decoder} or stacks
    path = max(stacks, key=lambda path: sum(p.numel() for p in stacks[path].parameters()), default="")
    layers = [_dissect_layer(module) for module in stacks.get(path, [])]
    roles = [role for layer in layers for role in layer.roles]
    if not roles:
        raise CalibrationError(
            f"Found nothing to quantize in {type(model).__name__}: it has no stack of layers with matrices. "
            "Choose another architecture, such as Llama, Qwen or Granite."
        )
    if not any(role.is_expert for role in roles):  # As in Mamba, whose projections do an MLP's work.
        layers = [replace(one, roles=[replace(r, is_expert=True) for r in one.roles]) for one in layers]
    config = model.config.get_text_config()
    rows, width = next(model.get_input_embeddings().parameters()).shape
    return Anatomy(path, layers, getattr(config, "vocab_size", rows), getattr(config, "hidden_size", width))


def _dissect_layer(layer: nn.Module) -> Layer:
    modules = dict(layer.named_modules())
    matrices = {
        name: parameter
        for name, parameter in layer.named_parameters()
        if parameter.ndim > 1 and not NEVER_QUANTIZED.search(name)
    }
    roles, routed_experts = [], 0
    for name, parameter in matrices.items():
        owner = name.rpartition(".")[0]
        block, _, projection = owner.rpartition(".")
        is_named_expert = EXPERT_PATH.search(name) and not ATTENTION.search(name)
        is_expert = bool(is_named_expert or EXPERT_CLASS.search(type(modules[block]).__name__))
        stacked = len(parameter) if parameter.ndim == 3 else 1
        is_routed = is_expert and "shared" not in name and bool(stacked > 1 or ROUTED.search(name))
        if is_routed:
            number = NUMBERED_EXPERT.search(name)
            count = int(number[1]) + 1 if number else getattr(modules[block], "num_experts", 1)
            routed_experts = max(routed_experts, stacked if stacked > 1 else count)
        partner = f"{block}.{PARTNERS.get(projection)}.weight"
        roles.append(Role(name, stacked, is_expert, is_routed, partner if partner in matrices else None))
    if routed_experts:
        roles = [role for role in roles if not ROUTER.search(role.name)]
        roles = [replace(role, is_shared=role.is_expert and not role.is_routed) for role in roles]
    return Layer(layer, roles, routed_experts, [module for module in modules.values() if _is_fused(module)])


def _is_fused(module: nn.Module) -> bool:
    """transformers' experts interface sets this attribute."""
    return hasattr(module, "is_transposed") and isinstance(getattr(module, "down_proj", None), nn.Parameter)
