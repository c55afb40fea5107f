"""The policy as the trainer runs it: whole sequences at once, with a float32 residual stream."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..linear import QuantizedLinear, Recipe
from .settings import LAYERS, LayerRecipes
from .task import DIGITS, POSITIONS, VALUES

WIDTH = 64
HEADS = 4
EXPERT_WIDTH = 64
ROUTED_EXPERTS = 4
TOP_K = 2

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
Linear = type[QuantizedLinear]


def causal_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(queries, keys, values, is_causal=True)


def split_heads(fused: Tensor) -> tuple[Tensor, ...]:
    """Queries, keys and values, each by sequence, head and position."""
    return torch.unflatten(fused, -1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()


def gated(fused: Tensor) -> Tensor:
    gate, up = fused.chunk(2, dim=-1)
    return F.silu(gate) * up


class Expert(nn.Module):
    def __init__(self, recipe: Recipe, linear: Linear) -> None:
        super().__init__()
        self.gate_up = linear(WIDTH, 2 * EXPERT_WIDTH, bias=False, recipe=recipe)
        self.down = linear(EXPERT_WIDTH, WIDTH, bias=False, recipe=recipe)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down(gated(self.gate_up(x)))
        return y


class Layer(nn.Module):
    def __init__(self, recipes: LayerRecipes, attend: Attend, linear: Linear) -> None:
        super().__init__()
        self.attend = attend
        self.attention_norm, self.experts_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv = linear(WIDTH, 3 * WIDTH, bias=False, recipe=recipes.attention)
        self.out = linear(WIDTH, WIDTH, bias=False, recipe=recipes.attention)
        self.router = nn.Linear(WIDTH, ROUTED_EXPERTS, bias=False)
        self.routed = nn.ModuleList(Expert(recipes.routed, linear) for _ in range(ROUTED_EXPERTS))
        self.shared = Expert(recipes.shared, linear)

    def forward(self, x: Tensor, routes: Tensor | None, positions: int) -> Tensor:
        """Only the last `positions` go on to the experts."""
        attended = self.attend(*split_heads(self.qkv(self.attention_norm(x))))
        update: Tensor = self.out(attended[:, :, -positions:].transpose(1, 2).flatten(2))
        x = x[:, -positions:] + update
        tokens = self.experts_norm(x).flatten(0, 1)
        replayed = None if routes is None else routes[:, -positions:].flatten(0, 1)
        return x + self._experts(tokens, replayed).view_as(x)

    def _experts(self, tokens: Tensor, routes: Tensor | None) -> Tensor:
        scores = self.router(tokens)
        routes = scores.topk(TOP_K).indices if routes is None else routes
        gates = scores.gather(1, routes).softmax(1).flatten()
        order = routes.flatten().argsort(stable=True)
        counts = routes.flatten().bincount(minlength=ROUTED_EXPERTS).tolist()
        parts = torch.split(tokens.index_select(0, order // TOP_K), counts)
        outputs = torch.cat([expert(part) for expert, part in zip(self.routed, parts, strict=True)])
        y: Tensor = self.shared(tokens)
        return y.index_add(0, order // TOP_K, outputs * gates[order, None])


class Policy(nn.Module):
    def __init__(
        self, recipes: list[LayerRecipes], attend: Attend = causal_attention, linear: Linear = QuantizedLinear
    ) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.3 * torch.randn(VALUES + 1, WIDTH))
        self.positions = nn.Parameter(0.3 * torch.randn(POSITIONS, WIDTH))
        self.layers = nn.ModuleList(Layer(each, attend, linear) for each in recipes)
        self.norm = nn.RMSNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VALUES, bias=False)

    def forward(self, inputs: Tensor, routes: Tensor | None = None) -> Tensor:
        """Log-probabilities of each digit of the answer. `routes` is by sequence, layer and position."""
        x = F.embedding(inputs, self.tokens) + self.positions
        for index, layer in enumerate(self.layers):
            needed = DIGITS if index == LAYERS - 1 else POSITIONS
            x = layer(x, None if routes is None else routes[:, index], needed)
        return F.log_softmax(self.head(self.norm(x)), dim=-1)
