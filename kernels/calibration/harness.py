"""Running a model one layer at a time, as a sampler or as a trainer, at any precision.

Many passes cross a layer before any goes on to the next. So a layer is fetched once, its weights are rounded
once for each format, and only one layer's rounded copy exists at a time.

To run one layer, the harness calls the model's own forward. The layers before it answer at once with the
output that the pass has reached, and the call ends after it. Masks, positions and whatever else an
architecture hands to its layers thus stay the model's business.
"""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from transformers import PreTrainedModel

from .anatomy import dissect
from .experts import run_experts
from .grids import Grid, find_grids, off_grid
from .interception import Interceptor
from .matmuls import Matmuls, Probe
from .placement import resident
from .precision import Pass
from .rollouts import Batch, Rollouts, sample
from .routing import Routing
from .weights import LayerWeights


class State(TypedDict):
    """Where a pass stands between two layers."""

    output: Any  # The last layer's.
    shared: dict[str, dict[Any, Any]]  # Dictionaries in which layers leave keys and values for later ones.


START = State(output=None, shared={})


def hidden_states(state: State, rollouts: Rollouts) -> Tensor:
    """(sequences, positions, ...). A model with several residual streams may have those first."""
    hidden: Tensor = tree_leaves(state["output"])[0]
    return hidden if hidden.shape[:2] == rollouts.inputs.shape else hidden.movedim(0, -2)


@dataclass
class _Call:
    """The call of the model's forward that is in progress."""

    interceptor: Interceptor
    rollouts: Rollouts | None = None
    state: State | None = None  # Without one, every layer runs.
    layer: int = 0


class _LayerDone(Exception):
    def __init__(self, state: State) -> None:
        self.state = state


class Harness:
    """Takes over a model's layers. The parameters themselves never change."""

    def __init__(self, model: PreTrainedModel, packs: bool = False) -> None:
        """`packs` runs NVFP4 matmuls on packed operands."""
        self.model, self.anatomy, self.packs = model, dissect(model), packs
        self.device = next(model.get_input_embeddings().parameters()).device
        self._grids: dict[int, dict[str, Grid]] = {}
        self._call = _Call(Interceptor(Matmuls(), Routing()))
        for index, layer in enumerate(self.anatomy.layers):
            layer.module.forward = partial(self._visit, index, layer.module.forward)
            for experts in layer.fused:
                experts.forward = partial(self._experts, experts)
        if (head := model.get_output_embeddings()) is not None:  # type: ignore[no-untyped-call]
            head.register_forward_pre_hook(self._keep_scored)

    def sample(self, batch: Batch, seed: int) -> Rollouts:
        """Completions from the BF16 model."""
        with self._begin(Pass("sampler"), Matmuls(), Routing()):
            return sample(self.model, batch, seed, self.device)

    def leave_grids(self) -> list[Grid]:
        """From here on, a visited layer's weights lie on no format's grid. Returns one for each that did."""
        for index, layer in enumerate(self.anatomy.layers):
            with resident(layer.module):
                self._grids[index] = find_grids(layer)
        return [grid for grids in self._grids.values() for grid in grids.values()]

    @contextmanager
    def layer(self, index: int) -> Iterator[LayerWeights]:
        layer = self.anatomy.layers[index]
        with (
            resident(layer.module),
            off_grid(layer, index, self._grids.get(index, {})),
            closing(LayerWeights(layer, index)) as weights,
        ):
            yield weights

    def step(
        self,
        weights: LayerWeights,
        rollouts: Rollouts,
        run: Pass,
        state: State,
        routing: Routing | None = None,
        probe: Probe | None = None,
    ) -> State:
        """Take a pass across the layer that `weights` belong to."""
        # A sampler sees the prompts in one call, then one position in each. A trainer sees all at once.
        calls = rollouts.decode_steps * (run.side == "sampler")
        precision = run.precision.in_layer(weights.index)
        matmuls = Matmuls(weights, precision, calls, probe, self.packs, run.exact, int(rollouts.ids.sum()))
        try:
            self._forward(rollouts, run, matmuls, routing or Routing(), state, weights.index)
        except _LayerDone as done:
            return done.state
        return state  # The model skips its last layer.

    def logits(self, rollouts: Rollouts, run: Pass, state: State | None) -> Tensor:
        """(scored tokens, vocabulary), from the state after the last layer, or else from one whole call."""
        matmuls = Matmuls(precision=run.precision)
        logits = self._forward(rollouts, run, matmuls, Routing(), state, len(self.anatomy.layers))
        return logits[rollouts.is_scored] if logits.shape[:2] == rollouts.inputs.shape else logits[0]

    def walk(self, batches: Sequence[Rollouts], run: Pass, probe: Probe | None = None) -> list[State]:
        """Take one pass across all layers, for each batch."""
        states = dict.fromkeys(batches, START)
        for index in range(len(self.anatomy.layers)):
            with self.layer(index) as weights:
                states = {r: self.step(weights, r, run, state, probe=probe) for r, state in states.items()}
        return list(states.values())

    def score(self, batches: Sequence[Rollouts], run: Pass) -> list[Tensor]:
        """The logits of one pass, for each batch."""
        return [
            self.logits(each, run, state)
            for each, state in zip(batches, self.walk(batches, run), strict=True)
        ]

    def _begin(self, run: Pass, matmuls: Matmuls, routing: Routing) -> Interceptor:
        # Real samplers and trainers run different kernels. On one path, equal formats would agree exactly.
        is_fused, has_sdpa = run.side == "sampler", self.model._supports_sdpa
        self.model.config._attn_implementation = "sdpa" if is_fused and has_sdpa else "eager"
        self._call = _Call(Interceptor(matmuls, routing, fuses_attention=is_fused and not has_sdpa))
        return self._call.interceptor

    def _forward(
        self,
        rollouts: Rollouts,
        run: Pass,
        matmuls: Matmuls,
        routing: Routing,
        state: State | None,
        layer: int,
    ) -> Tensor:
        interceptor = self._begin(run, matmuls, routing)
        # Some models change a layer's output in place, and a resumed run may have left it on another GPU.
        if state is not None:
            output = tree_map_only(Tensor, lambda x: x.to(self.device, copy=True), state["output"])
            state = State(output=output, shared=state["shared"])
        self._call = _Call(interceptor, rollouts, state, layer)
        inputs = rollouts.inputs.contiguous()
        with interceptor:
            logits: Tensor = self.model(input_ids=inputs, use_cache=False).logits
        return logits

    def _visit(self, index: int, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        state, wanted = self._call.state, self._call.layer
        if state is None:
            return forward(*args, **kwargs)
        if index < wanted:
            return state["output"]
        if index > wanted:  # The model skips the wanted layer.
            raise _LayerDone(state)
        shared = {name: value for name, value in kwargs.items() if isinstance(value, MutableMapping)}
        for name, value in shared.items():
            value.update(state["shared"].get(name, {}))
        output = forward(*args, **kwargs)
        raise _LayerDone(State(output=output, shared={name: dict(value) for name, value in shared.items()}))

    def _experts(self, module: nn.Module, /, *args: Tensor, **kwargs: Tensor) -> Tensor:
        interceptor = self._call.interceptor
        x, chosen, gates = *args, *kwargs.values()
        interceptor.routing.dispatched = chosen
        with torch._C.DisableTorchFunction():
            return run_experts(module, interceptor.matmuls, x, chosen, gates)

    def _keep_scored(self, head: nn.Module, args: tuple[Tensor, ...]) -> Tensor | None:
        rollouts = self._call.rollouts
        return None if rollouts is None else args[0][rollouts.is_scored.to(args[0].device)][None]
