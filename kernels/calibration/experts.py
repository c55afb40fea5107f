"""The forward of transformers' fused experts interface, by way of a pass's own matmuls."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .matmuls import Dispatch, Matmuls
from .placement import stored


def run_experts(module: Any, matmuls: Matmuls, x: Tensor, chosen: Tensor, gates: Tensor) -> Tensor:
    """For (tokens, hidden) inputs, with (tokens, k) experts and their weights."""
    expert_ids, order = chosen.flatten().sort(stable=True)
    counts = expert_ids.bincount(minlength=len(module.down_proj)).tolist()
    dispatch = Dispatch(order // chosen.shape[1], counts)

    def project(name: str, rows: Tensor, dispatched: bool) -> Iterator[Tensor]:
        stack = stored(module, name)
        outputs = matmuls.grouped(rows, stack.mT if module.is_transposed else stack, dispatch, dispatched)
        if not module.has_bias:
            return outputs
        biases = stored(module, f"{name}_bias").to(x)
        return (y + biases[expert] for expert, y in zip(dispatch.experts, outputs, strict=True))

    is_gated = hasattr(module, "gate_up_proj")
    activate = module._apply_gate if is_gated else module.act_fn
    inner = torch.cat([activate(y) for y in project("gate_up_proj" if is_gated else "up_proj", x, False)])

    total = torch.zeros_like(x, dtype=torch.float32)
    parts = dispatch.split(dispatch.tokens), dispatch.split(gates.flatten()[order, None])
    for expert, tokens, gate, y in zip(
        dispatch.experts, *parts, project("down_proj", inner, True), strict=True
    ):
        if getattr(module, "has_post_expert_norm", False):
            y = module._apply_post_expert_norm(y, torch.full_like(tokens, expert))
        # No token repeats within an expert, so the sum has a fixed order on a GPU too.
        total.index_add_(0, tokens, (y * gate).float())
    return total.to(x.dtype)
