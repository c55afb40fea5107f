"""Recording and replaying a mixture's expert choices."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class Routing:
    """One layer's choices in one pass.

    Routers differ in how they score, group and normalize, but they choose with `topk`. Replaying at that
    call fixes the choice and leaves the gate weights to the pass's own scores, as routing replay does.
    """

    def __init__(self, replay: "Routing | None" = None) -> None:
        self._replay: Sequence[Tensor] | None = replay.top_k_indices if replay else None
        self.top_k_indices: list[Tensor] = []
        self.dispatched: Tensor | None = None

    def topk(
        self, input: Tensor, k: int, dim: int = -1, *options: Any, **named: Any
    ) -> tuple[Tensor, Tensor]:
        if self._replay is None:
            result = torch.topk(input, k, dim, *options, **named)
        else:
            indices = self._replay[len(self.top_k_indices)]
            result = torch.return_types.topk((input.gather(dim, indices), indices))
        self.top_k_indices.append(result.indices)
        return result

    @property
    def experts(self) -> Tensor | None:
        """(tokens, k): what fused experts were given, or else the layer's last choice."""
        if self.dispatched is not None:
            return self.dispatched
        return self.top_k_indices[-1].flatten(0, -2) if self.top_k_indices else None


def flips(choices: Tensor, others: Tensor) -> Tensor:
    """For (tokens, k) choices: whether each token's set of experts differs."""
    return (choices.sort().values != others.sort().values).any(-1)
