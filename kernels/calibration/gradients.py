"""The profile's gradient terms: how far each backward mode is from two reference gradients."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..recipe import Backward, Recipe
from .estimates import Estimate, jackknife, ratio
from .harness import START, Harness, State
from .precision import Pass, Precision
from .rollouts import Rollouts
from .weights import Matrix

SEQUENCES = 4
TOKENS_PER_SEQUENCE = 32
PROBED_MATRICES = 96
VALUES_PER_MATRIX = 2**16
MODES: tuple[Backward, ...] = ("dequantized", "bf16", "quantized")
MEASURES = ("error", "bias", "variance")

Gradient = dict[str, Tensor]  # By matrix: a row for each sequence. A matrix that no token reached is absent.


def plan_backwards(formats: Sequence[str]) -> list[list[Recipe]]:
    """Groups of recipes that round the weights alike, and so walk together."""
    groups: dict[object, list[Recipe]] = defaultdict(list)
    for recipe in (Recipe(name, mode) for name in formats if name != "fp16" for mode in MODES):
        groups[recipe.effect_on_weights].append(recipe)
    return list(groups.values())


def gradient_terms(*recipes: Recipe) -> list[str]:
    return [f"{each.format}.backward_{each.backward}.{measure}" for each in recipes for measure in MEASURES]


def measure_gradients(
    harness: Harness, rollouts: Rollouts, recipes: Sequence[Recipe], unquantized: Gradient
) -> dict[str, Estimate]:
    precisions = {recipe: _precision(recipe) for recipe in recipes}
    wanted = list(dict.fromkeys([*precisions.values(), *map(_straight_through, precisions.values())]))
    gradients = dict(zip(wanted, sequence_gradients(harness, rollouts, wanted), strict=True))
    estimates: dict[str, Estimate] = {}
    for recipe, precision in precisions.items():
        gradient, straight_through = gradients[precision], gradients[_straight_through(precision)]
        error = ratio(_gram(gradient, straight_through).diagonal(), _gram(straight_through, {}).diagonal())
        estimates |= zip(
            gradient_terms(recipe), (error, *bias_and_variance(gradient, unquantized)), strict=True
        )
    return estimates


def bias_and_variance(gradient: Gradient, reference: Gradient) -> tuple[Estimate, Estimate]:
    """Split the squared error into what sequences share and what averages out, over the squared reference.

    For independent sequences, the mean product of two different rows' errors is an unbiased estimate of
    the squared mean error. The square of the rows' mean is not: it keeps a share of the variance.
    """
    errors, norms = _gram(gradient, reference), _gram(reference, {}).diagonal()

    def bias(kept: Tensor) -> Tensor:
        products = errors[kept][:, kept]
        return (products.sum() - products.trace()) / (kept.sum() - 1) / norms[kept].sum()

    def variance(kept: Tensor) -> Tensor:
        return errors.diagonal()[kept].sum() / norms[kept].sum() - bias(kept).clamp(min=0)

    return jackknife(bias, len(norms)), jackknife(variance, len(norms))


def sequence_gradients(
    harness: Harness, rollouts: Rollouts, precisions: Sequence[Precision]
) -> list[Gradient]:
    """Of the sampled tokens' log-probability, for a fixed sample of the experts' weights."""
    rollouts = rollouts.crop(slice(SEQUENCES), TOKENS_PER_SEQUENCE)
    sequences = len(rollouts.ids)
    share = PROBED_MATRICES / harness.anatomy.expert_matrices
    gradients: dict[Precision, Gradient] = {precision: {} for precision in precisions}
    size = 1 if harness.anatomy.hides_tokens else sequences
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(0)  # For stochastic rounding.
        for rows in (range(first, first + size) for first in range(0, sequences, size)):
            probes = {
                Pass("trainer", precision): _Probe(gradient, share, rows, sequences)
                for precision, gradient in gradients.items()
            }
            part = slice(rows.start, rows.stop)
            _differentiate(harness, Rollouts(rollouts.ids[part], rollouts.is_sampled[part]), probes)
    return list(gradients.values())


class _Probe:
    """Gives some matrices a leaf for each sequence, and keeps evenly spaced rows of each leaf's gradient."""

    def __init__(self, gradient: Gradient, share: float, rows: range, sequences: int) -> None:
        self.gradient, self.share, self.rows, self.sequences = gradient, share, rows, sequences

    def __call__(self, matrix: Matrix, x: Tensor) -> list[Tensor] | None:
        if not torch.is_grad_enabled() or matrix.seed >= self.share * 2**32:
            return None
        leaves = [matrix.weight.detach().requires_grad_() for _ in self.rows]
        for row, leaf in zip(self.rows, leaves, strict=True):
            leaf.register_post_accumulate_grad_hook(partial(self._keep, matrix.name, row))  # type: ignore[no-untyped-call]
        return leaves

    def _keep(self, name: str, row: int, leaf: Tensor) -> None:
        assert leaf.grad is not None
        values = leaf.grad[:: math.ceil(leaf.numel() / VALUES_PER_MATRIX)].flatten().cpu()
        self.gradient.setdefault(name, values.new_zeros(self.sequences, len(values)))[row] += values
        leaf.grad = None


def _differentiate(harness: Harness, rollouts: Rollouts, probes: dict[Pass, _Probe]) -> None:
    """Keeps only each layer's input on the way up, and runs the layer again on the way down."""
    # Backward modes that round alike share a forward pass.
    forward = {run: Pass("trainer", _straight_through(run.precision)) for run in probes}
    probe_of = {forward[run]: probe for run, probe in probes.items()}
    states = {run: [START] for run in probe_of}
    layers = range(len(harness.anatomy.layers))
    with torch.no_grad():
        for index in layers:
            with harness.layer(index) as weights:
                for run, path in states.items():
                    path.append(harness.step(weights, rollouts, run, path[-1], probe=probe_of[run]))

    with torch.enable_grad():
        at_top = {}
        for run, path in states.items():
            last = _with_leaves(path[-1])
            logits = harness.logits(rollouts, run, last).float()
            torch.autograd.backward(
                torch.nn.functional.cross_entropy(logits, rollouts.sampled_ids, reduction="sum")
            )
            at_top[run] = [leaf.grad for leaf in _tensors(last)]
        flowing = {run: at_top[forward[run]] for run in probes}
        for index in reversed(layers):
            with harness.layer(index) as weights:
                for run, probe in probes.items():
                    before = _with_leaves(states[forward[run]][index])
                    after = harness.step(weights, rollouts, run, before, probe=probe)
                    pairs = zip(_tensors(after), flowing[run], strict=True)
                    live = [(y, dy) for y, dy in pairs if dy is not None and y.requires_grad]
                    if live:
                        torch.autograd.backward([y for y, _ in live], [dy for _, dy in live])
                    flowing[run] = [leaf.grad for leaf in _tensors(before)]


def _with_leaves(state: State) -> State:
    output = tree_map_only(
        Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), state["output"]
    )
    return State(output=output, shared=state["shared"])


def _tensors(state: State) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(state["output"]) if isinstance(leaf, Tensor)]


def _precision(recipe: Recipe) -> Precision:
    if recipe.backward == "quantized" and not recipe.quantizes_gradients:
        recipe = replace(recipe, backward="dequantized")
    return Precision(recipe, recipe)


def _straight_through(precision: Precision) -> Precision:
    """The same forward pass, differentiated as it ran. The pretraining recipe's has weights of its own."""
    recipe = precision.weights
    if not isinstance(recipe, Recipe):
        return precision
    if recipe.pretraining:
        return replace(precision, straight_through=True)
    return _precision(replace(recipe, backward="dequantized"))


def _gram(gradient: Gradient, reference: Gradient) -> Tensor:
    """The products between the sequences' differences."""
    names = sorted(gradient.keys() | reference.keys())
    zero = torch.zeros(())
    differences = (gradient.get(name, zero).double() - reference.get(name, zero).double() for name in names)
    return torch.stack([difference @ difference.T for difference in differences]).sum(0)
