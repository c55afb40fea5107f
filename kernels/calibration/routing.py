"""Recording and replaying a mixture's expert choices."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class TopKTape(TorchFunctionMode):
    """Records the indices of every `topk` call, or replays those of an earlier pass.

    Routers differ in how they score, group and normalize, but they choose with `topk`. Replaying at that
    call fixes the choice and leaves the gate weights to the pass's own scores, as routing replay does.
    """

    def __init__(self, replay: Sequence[Tensor] | None = None) -> None:
        super().__init__()
        self.replay = replay
        self.indices: list[Tensor] = []

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func is not torch.topk and func is not Tensor.topk:
            return result
        if self.replay is not None:
            indices = self.replay[len(self.indices)]
            scores = args[0] if args else kwargs["input"]
            dim = args[2] if len(args) > 2 else kwargs.get("dim", -1)
            result = torch.return_types.topk((scores.gather(dim, indices), indices))
        self.indices.append(result.indices)
        return result


def flips(choices: Tensor, others: Tensor) -> Tensor:
    """For (layers, tokens, k) choices: each token's share of layers in which its set of experts differs."""
    return (choices.sort().values != others.sort().values).any(-1).float().mean(0)
