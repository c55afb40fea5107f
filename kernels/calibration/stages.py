"""The measurements in their order. Each is kept in the checkpoint once it is done."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .anatomy import Anatomy
from .checkpoint import Checkpoint
from .estimates import Estimate
from .gradients import Gradient, gradient_terms, measure_gradients, plan_backwards, sequence_gradients
from .harness import Harness
from .leak import measure_leak
from .mismatch import Mismatch
from .plan import plan_comparisons
from .precision import BF16
from .request import Request
from .rollouts import Batch, Rollouts
from .scoring import Tally, score_batch
from .split import SPLIT_TERMS, measure_split

Progress = Callable[[int, int, str], None]


class Stages:
    def __init__(
        self,
        request: Request,
        anatomy: Anatomy,
        batches: Sequence[Batch],
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self.request, self.batches, self.checkpoint, self.progress = request, batches, checkpoint, progress
        self.plan = plan_comparisons(request.formats, request.corrections, anatomy)
        self.backwards = plan_backwards(request.formats)
        self.layers = len(anatomy.layers)
        self.done = 0
        # Loading; for each batch, sampling, the layers and the logits; the split and the leak; the gradients.
        self.total = 1 + len(batches) * (self.layers + 2) + 2 + 1 + len(self.backwards)

    @property
    def terms(self) -> set[str]:
        """All that the run sets out to measure."""
        compared = (term for one in self.plan for term in (one.term, one.gap_term, one.flips_term) if term)
        gradients = (term for group in self.backwards for recipe in group for term in gradient_terms(recipe))
        return {*compared, *gradients, *SPLIT_TERMS}

    def report(self, label: str, ahead: int = 0) -> None:
        self.progress(self.done + ahead, self.total, label)

    def measure(self, harness: Harness) -> tuple[dict[str, Estimate], dict[str, float], dict[str, Any]]:
        """The terms with intervals, those without, and the details."""
        self.done = 1
        scored = [self._score(harness, index) for index in range(len(self.batches))]
        mismatch, rollouts = Mismatch(self.plan, [tally for _, tally in scored]), scored[0][0]
        split = self._once("split", "Splitting MXFP4's error", partial(measure_split, harness, rollouts))
        leak = self._once("leak", "Changing later tokens", partial(measure_leak, harness, rollouts))
        estimates = mismatch.estimates() | self._gradients(harness, rollouts)
        details = {"by_layer": mismatch.by_layer(), "leak": leak, "orderings": mismatch.orderings()}
        return estimates, split, details

    def _score(self, harness: Harness, index: int) -> tuple[Rollouts, Tally]:
        batch, walk = self.batches[index], f"walk-{index}"
        which = f", batch {index + 1} of {len(self.batches)}" if len(self.batches) > 1 else ""

        def sample() -> dict[str, Any]:
            return vars(harness.sample(batch, seed=index))

        def begin(layer: int) -> None:
            scoring = f"Scoring layer {layer + 1} of {self.layers}"
            self.report((scoring if layer < self.layers else "Comparing the logits") + which, ahead=layer)

        sampling = f"Sampling {sum(batch.tokens)} tokens{which}"
        rollouts = Rollouts(**self._once(f"rollouts-{index}", sampling, sample))
        score = partial(score_batch, harness, rollouts, self.plan, self.checkpoint, walk, begin)
        tally = self.checkpoint.remember(f"tally-{index}", score)
        self.checkpoint.forget(walk)
        self.done += self.layers + 1
        return rollouts, tally

    def _gradients(self, harness: Harness, rollouts: Rollouts) -> dict[str, Estimate]:
        def unquantized() -> Gradient:
            return sequence_gradients(harness, rollouts, [BF16])[BF16] if self.backwards else {}

        def measure(index: int) -> dict[str, tuple[float, ...]]:
            estimates = measure_gradients(harness, rollouts, self.backwards[index], reference)
            return {term: tuple(estimate) for term, estimate in estimates.items()}

        reference: Gradient = self._once("gradient", "Taking the unquantized gradient", unquantized)
        figures: dict[str, tuple[float, float, float]] = {}
        for index, recipes in enumerate(self.backwards):
            names = (f"{r.format}'s pretraining recipe" if r.pretraining else r.format for r in recipes)
            label = f"Taking gradients under {' and '.join(dict.fromkeys(names))}"
            figures |= self._once(f"gradients-{index}", label, partial(measure, index))
        return {term: Estimate(*numbers) for term, numbers in figures.items()}

    def _once(self, name: str, label: str, compute: Callable[[], Any]) -> Any:
        def announce_and_compute() -> Any:
            self.report(label)
            return compute()

        value = self.checkpoint.remember(name, announce_and_compute)
        self.done += 1
        return value
