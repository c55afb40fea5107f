"""Running one model as a sampler or as a trainer, at any precision."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..formats.base import as_rows
from ..linear import Recipe, matmul, rounded_product
from .anatomy import Matrix, RoutedExperts, dissect
from .precision import Precision, Side, effect_on_weights, rounded_activations, rounded_weight
from .rollouts import Batch, Rollouts, sample
from .routing import TopKTape

# Real samplers and trainers run different kernels. On one path, equal formats would agree exactly.
ATTENTION: dict[Side, str] = {"sampler": "sdpa", "trainer": "eager"}
UNQUANTIZED = Recipe("bf16")


@dataclass(frozen=True)
class Scores:
    """One pass's view of the sampled tokens."""

    logits: Tensor  # (tokens, vocabulary)
    experts: Tensor | None  # (layers, tokens, k), for a mixture
    top_k_indices: list[Tensor]


@dataclass
class _Pass:
    """The state of the forward pass in progress."""

    precision: Precision = field(default_factory=Precision)
    recipe: Recipe = UNQUANTIZED
    rollouts: Rollouts | None = None
    calls: Tensor | None = None
    probes: dict[Matrix, list[Tensor]] = field(default_factory=dict)
    experts: list[Tensor] = field(default_factory=list)
    last_input: tuple[Tensor, Tensor] | None = None


class Harness:
    """Takes over a model's matrix products. The parameters themselves never change."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.anatomy = dissect(model)
        self._pass = _Pass()
        self._effects: dict[Matrix, object] = {}
        self._rounded_weights: dict[Matrix, Tensor] = {}
        self._noise = torch.Generator(model.device).manual_seed(0)

        for module, matrix in self.anatomy.linears.items():
            _take_over(module, partial(self._linear, matrix))
        for module, experts in self.anatomy.routed.items():
            _take_over(module, partial(self._routed_experts, module, experts))
        head = model.get_output_embeddings()  # type: ignore[no-untyped-call]
        _take_over(head, partial(self._head, head))

    def sample(self, batch: Batch, seed: int) -> Rollouts:
        """Completions from the BF16 model."""
        self.model.set_attn_implementation(ATTENTION["sampler"])
        self._pass = _Pass()
        return sample(self.model, batch, seed)

    @torch.no_grad()
    def score(
        self, rollouts: Rollouts, side: Side, precision: Precision, replay: Scores | None = None
    ) -> Scores:
        # A sampler sees the prompts in one call, then one position in each. A trainer sees all at once.
        is_decoded = rollouts.is_sampled[:, :-1]
        calls = is_decoded * torch.arange(is_decoded.shape[1], device=is_decoded.device)
        self._begin(side, _Pass(precision, rollouts=rollouts, calls=calls if side == "sampler" else None))
        with TopKTape(replay.top_k_indices if replay else None) as tape:
            logits = self.model(rollouts.inputs, use_cache=False).logits[0]
        choices = self._pass.experts
        experts = torch.stack(choices)[:, rollouts.is_scored.flatten()] if choices else None
        return Scores(logits, experts, tape.indices)

    @torch.enable_grad()
    def backward(self, rollouts: Rollouts, recipe: Recipe, probes: dict[Matrix, list[Tensor]]) -> None:
        """Differentiate the sampled tokens' log-probability, as a trainer under `recipe` would.

        `probes` stands in for some matrices with one leaf for each sequence, which gets that sequence's
        gradient.
        """
        precision = Precision() if recipe == UNQUANTIZED else Precision(recipe, recipe)
        self._begin("trainer", _Pass(precision, recipe, rollouts, probes=probes))
        logits = self.model(rollouts.inputs, use_cache=False).logits[0]
        loss = nn.functional.cross_entropy(logits.float(), rollouts.sampled_ids, reduction="sum")
        torch.autograd.backward(loss)

    def _begin(self, side: Side, state: _Pass) -> None:
        self.model.set_attn_implementation(ATTENTION[side])
        self._pass = state
        rounding = state.precision.weights
        if rounding is None:
            return
        # Rounding all weights takes as long as a pass on a CPU, so the latest set is kept. Its memory is
        # taken in one go and reused: interleaved with the quantizers' temporaries, it fragments the heap.
        for matrix in filter(self._covers, self.anatomy.matrices):
            if matrix not in self._rounded_weights:
                self._rounded_weights[matrix] = torch.empty_like(matrix.weight)
        effect = effect_on_weights(rounding)
        for seed, matrix in enumerate(self.anatomy.matrices, start=1):
            if self._covers(matrix) and self._effects.get(matrix) != effect:
                self._rounded_weights[matrix].copy_(rounded_weight(matrix, rounding, seed))
                self._effects[matrix] = effect

    def _covers(self, matrix: Matrix) -> bool:
        return self._pass.precision.covers(matrix, self.anatomy.layers)

    def _linear(self, matrix: Matrix, x: Tensor) -> Tensor:
        rows = as_rows(x)
        tokens = torch.arange(len(rows), device=x.device)
        rounded = rows
        if self._covers(matrix):
            # Projections that share an input, such as gate and up, share its error too.
            if self._pass.last_input is None or self._pass.last_input[0] is not x:
                self._pass.last_input = x, self._round(matrix, rows, tokens)
            rounded = self._pass.last_input[1]
        return self._product(matrix, rows, rounded, tokens).view(*x.shape[:-1], -1)

    def _routed_experts(
        self,
        module: Any,
        experts: RoutedExperts,
        hidden_states: Tensor,
        top_k_index: Tensor,
        top_k_weights: Tensor,
    ) -> Tensor:
        """The forward of transformers' experts interface, with each product's operands rounded."""
        self._pass.experts.append(top_k_index)
        expert_ids, order = top_k_index.flatten().sort(stable=True)
        chosen, counts = (part.tolist() for part in torch.unique_consecutive(expert_ids, return_counts=True))
        tokens = order // top_k_index.shape[1]

        def products(matrices: list[Matrix], x: Tensor, rounded: Tensor) -> Iterator[Tensor]:
            for expert, *operands in zip(
                chosen, *(torch.split(t, counts) for t in (x, rounded, tokens)), strict=True
            ):
                yield self._product(matrices[expert], *operands)

        # Tokens are rounded once, before they are dispatched.
        rounded = self._round(
            experts.up[0], hidden_states, torch.arange(len(top_k_index), device=order.device)
        )
        x = hidden_states.index_select(0, tokens)
        rounded = x if rounded is hidden_states else rounded.index_select(0, tokens)
        activate = module._apply_gate if hasattr(module, "gate_up_proj") else module.act_fn
        inner = torch.cat([activate(y) for y in products(experts.up, x, rounded)])

        outputs = products(experts.down, inner, self._round(experts.down[0], inner, tokens))
        gates = torch.split(top_k_weights.flatten()[order, None], counts)
        total = torch.zeros_like(hidden_states, dtype=torch.float32)
        for expert, rows, gate, y in zip(chosen, torch.split(tokens, counts), gates, outputs, strict=True):
            if getattr(module, "has_post_expert_norm", False):
                y = module._apply_post_expert_norm(y, torch.full_like(rows, expert))
            # No row repeats within an expert, so the sum has a fixed order on a GPU too.
            total.index_add_(0, rows, (y * gate).float())
        return total.to(hidden_states.dtype)

    def _head(self, head: nn.Linear, x: Tensor) -> Tensor:
        if self._pass.rollouts is not None:
            x = x[self._pass.rollouts.is_scored][None]
        logits = matmul(as_rows(x), head.weight.T).view(*x.shape[:-1], -1)
        return logits if head.bias is None else logits + head.bias

    def _round(self, matrix: Matrix, x: Tensor, tokens: Tensor) -> Tensor:
        """`tokens` gives each row's index in the flattened batch."""
        rounding, calls = self._pass.precision.activations, self._pass.calls
        if rounding is None or not self._covers(matrix):
            return x
        return rounded_activations(
            x, rounding, None if calls is None else calls.flatten()[tokens], self._noise
        )

    def _product(self, matrix: Matrix, x: Tensor, x_rounded: Tensor, tokens: Tensor) -> Tensor:
        state = self._pass
        is_rounded = state.precision.weights is not None and self._covers(matrix)
        weight = self._rounded_weights[matrix] if is_rounded else matrix.weight
        recipe = state.recipe if is_rounded else UNQUANTIZED
        if not torch.is_grad_enabled():
            y = matmul(x_rounded, weight.T)
        elif state.rollouts is not None and (leaves := state.probes.get(matrix)):
            sizes = (tokens // state.rollouts.inputs.shape[1]).bincount(minlength=len(leaves)).tolist()
            sequences = zip(torch.split(x, sizes), leaves, torch.split(x_rounded, sizes), strict=True)
            y = torch.cat([rounded_product(*operands, weight, recipe) for operands in sequences])
        else:
            y = rounded_product(x, matrix.weight, x_rounded, weight, recipe)
        return y if matrix.bias is None else y + matrix.bias


def _take_over(module: nn.Module, forward: Callable[..., Tensor]) -> None:
    module.forward = forward
