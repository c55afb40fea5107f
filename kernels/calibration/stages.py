"""The measurements in their order. Each is kept in the checkpoint once it is done.

The first round measures every term. Later ones take new tokens for those whose intervals are still too wide.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import Any, NamedTuple, TypeVar

import torch

from ..recipe import Recipe
from . import gradients, position
from .anatomy import Anatomy
from .checkpoint import Checkpoint
from .errors import CalibrationError
from .estimates import Estimate, average
from .harness import Harness
from .leak import measure_leak
from .mismatch import Mismatch
from .plan import Comparison, plan_comparisons, select
from .precision import BF16
from .prompts import shorten
from .request import MAX_TOKENS, Request
from .rollouts import MAX_POSITIONS_PER_BATCH, MIN_SEQUENCES, Batch, Rollouts, Sample, plan_batches
from .scoring import Tally, score_batch
from .split import SPLIT_TERMS, measure_split

T = TypeVar("T")
Progress = Callable[[int, int, str], None]

# Gradients, the split, the leak and the growth with position need several samples at once, so short ones.
SHORT_PROMPT_TOKENS = 128
POSITIONS_PER_TOKEN = 4  # How far the growth with position is followed, for each token of a round.

torch.serialization.add_safe_globals([Estimate, Rollouts])  # For the checkpoint to read them back.


class Measured(NamedTuple):
    tokens: int
    sequences: int
    estimates: dict[str, Estimate]
    ratios: dict[str, Estimate]  # To each term's base.
    exact: dict[str, float]  # The terms without an interval.
    layers: dict[str, list[float]]
    details: dict[str, Any]
    unresolved: set[str]


class Stages:
    def __init__(
        self,
        request: Request,
        anatomy: Anatomy,
        prompts: list[list[int]],
        context: int,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self.request, self.prompts, self.checkpoint, self.progress = request, prompts, checkpoint, progress
        self.deadline = time.monotonic() + 60 * request.minutes
        plan = plan_comparisons(request.formats, request.corrections, anatomy)
        # A layer's share needs all the others, and the simulator needs the noise terms.
        ranked = {each.ranks for each in plan if request.wants(each.term)} - {None}
        required = {each.term for each in plan if each.ranks in ranked or each.base is None}
        self.plan = select(plan, lambda term: term in required or request.wants(term))
        self.backwards = self._groups(gradients.plan_backwards(request.formats), request.wants)
        self.splits = any(map(request.wants, SPLIT_TERMS))
        self.follows = any(map(request.wants, position.CAUSES))
        self.reach = min(POSITIONS_PER_TOKEN * request.tokens, MAX_POSITIONS_PER_BATCH, context)
        if request.only and not any(map(request.wants, self.terms | required)):
            raise CalibrationError(
                f"--only {','.join(request.only)} matches no term of these formats. Give a pattern such as 'nvfp4.*'."
            )
        self.layers = len(anatomy.layers)
        self.done, self.total = 0, 1 + self._count(0, self.backwards) + 2 * self.splits + self.follows
        self._tallies: list[Tally] = []
        self._gradient_rounds: dict[str, list[Estimate]] = defaultdict(list)

    @property
    def terms(self) -> set[str]:
        """All that the run sets out to measure."""
        plan = [each for each in self.plan if not each.ranks]
        compared = (term for one in plan for term in (one.term, one.gap_term, one.flips_term) if term)
        derived = gradients.gradient_terms(*chain(*self.backwards))
        return {*compared, *derived, *SPLIT_TERMS * self.splits, *[*position.CAUSES] * self.follows}

    @property
    def largest_batches(self) -> list[Batch]:
        """For planning memory."""
        joined = Batch([[0]], [self.reach - 1])
        return [*plan_batches([max(self.prompts, key=len)], self.request.tokens), *[joined] * self.follows]

    def batches(self, round_: int) -> list[Batch]:
        return plan_batches(self.prompts, self.request.tokens, round_)

    def report(self, label: str, ahead: int = 0) -> None:
        self.progress(self.done + ahead, self.total, label)

    def measure(self, harness: Harness) -> Measured:
        self.done = 1
        round_s = self._round(harness, 0, self.plan, self.backwards)
        split, details = self._split_and_leak(harness) if self.splits else ({}, {})
        curves = self._position(harness) if self.follows else {}
        for round_ in count(1):
            mismatch = Mismatch(self.plan, self._tallies)
            derived = {term: average(rounds) for term, rounds in self._gradient_rounds.items()}
            unresolved = self._unresolved(mismatch, derived)
            plan = select(self.plan, unresolved.__contains__)
            backwards = self._groups(self.backwards, unresolved.__contains__)
            is_late = time.monotonic() + round_s > self.deadline
            if not unresolved or is_late or (round_ + 1) * self.request.tokens > MAX_TOKENS:
                break
            self.total += self._count(round_, backwards, scores=bool(plan))
            round_s = self._round(harness, round_, plan, backwards)
        growth = {term: position.growth_per_doubling(curve) for term, curve in curves.items()}
        details |= {"by_layer": mismatch.by_layer(), "by_position": curves, "orderings": mismatch.orderings()}
        lengths = [length for tally in self._tallies for length in tally["tokens"]]
        estimates = mismatch.estimates() | derived | growth
        return Measured(
            sum(lengths),
            len(lengths),
            estimates,
            mismatch.ratios,
            split,
            mismatch.layers(),
            details,
            unresolved,
        )

    def _unresolved(self, mismatch: Mismatch, derived: dict[str, Estimate]) -> set[str]:
        """A gradient's bias is left out: it is too near zero for any share of it to be resolved."""
        if (precision := self.request.precision) is None:
            return set()
        wide = {term for term, each in derived.items() if each.margin > precision * each.value}
        compared = mismatch.unresolved(precision) & {comparison.term for comparison in self.plan}
        return {term for term in compared | wide if self.request.wants(term) and not term.endswith(".bias")}

    def _round(
        self, harness: Harness, round_: int, plan: Sequence[Comparison], backwards: list[list[Recipe]]
    ) -> float:
        """Returns the seconds that it took."""
        start, batches = time.monotonic(), self.batches(round_) if plan else []
        for index, batch in enumerate(batches):
            which = f", batch {index + 1} of {len(batches)}" * (len(batches) > 1) + _in_round(round_)
            rollouts = self._rollouts(harness, round_, index, f"Sampling {sum(batch.tokens)} tokens{which}")
            self.done += 1
            self._tallies.append(self._score(harness, rollouts, plan, f"{round_}-{index}", which))
        if backwards:
            self._gradients(harness, round_, backwards)
        return time.monotonic() - start

    def _count(self, round_: int, backwards: list[list[Recipe]], scores: bool = True) -> int:
        """A round's stages: for each batch, sampling, the layers and the logits; and the gradients."""
        return scores * len(self.batches(round_)) * (self.layers + 2) + bool(backwards) + len(backwards)

    def _rollouts(self, harness: Harness, round_: int, index: int, label: str | None = None) -> Rollouts:
        def sample() -> Rollouts:
            if label:
                self.report(label)
            seed = hash((self.request.seed, round_, index)) % 2**32
            return harness.sample(self.batches(round_)[index], seed=seed)

        return self.checkpoint.remember(f"rollouts-{round_}-{index}", sample)

    def _short_samples(self, harness: Harness, first_round: int = 0) -> Iterator[Sample]:
        for round_ in count(first_round):
            for index in range(len(self.batches(round_))):
                for prompt, completion in self._rollouts(harness, round_, index).samples:
                    yield Sample(shorten(prompt, SHORT_PROMPT_TOKENS), completion)

    def _short_rollouts(self, harness: Harness, round_: int) -> Rollouts:
        samples = islice(self._short_samples(harness, round_), MIN_SEQUENCES)
        return Rollouts.side_by_side(list(samples), harness.device)

    def _score(
        self, harness: Harness, rollouts: Rollouts, plan: Sequence[Comparison], name: str, which: str
    ) -> Tally:
        def begin(layer: int) -> None:
            scoring = f"Scoring layer {layer + 1} of {self.layers}"
            self.report((scoring if layer < self.layers else "Comparing the logits") + which, ahead=layer)

        score = partial(score_batch, harness, rollouts, plan, self.checkpoint, f"walk-{name}", begin)
        tally = self.checkpoint.remember(f"tally-{name}", score)
        self.checkpoint.forget(f"walk-{name}")
        self.done += self.layers + 1
        return tally

    def _gradients(self, harness: Harness, round_: int, backwards: list[list[Recipe]]) -> None:
        rollouts = self._short_rollouts(harness, round_)
        label = f"Taking the unquantized gradient{_in_round(round_)}"
        measure = partial(gradients.sequence_gradients, harness, rollouts, [BF16])
        (reference,) = self._once(f"gradient-{round_}", label, measure)
        for index, recipes in enumerate(backwards):
            names = (f"{r.format}'s pretraining recipe" if r.pretraining else r.format for r in recipes)
            label = f"Taking gradients under {' and '.join(dict.fromkeys(names))}{_in_round(round_)}"
            compare = partial(gradients.measure_gradients, harness, rollouts, recipes, reference)
            for term, estimate in self._once(f"gradients-{round_}-{index}", label, compare).items():
                self._gradient_rounds[term].append(estimate)

    def _split_and_leak(self, harness: Harness) -> tuple[dict[str, float], dict[str, Any]]:
        rollouts = self._short_rollouts(harness, 0)
        split = self._once("split", "Splitting MXFP4's error", partial(measure_split, harness, rollouts))
        leak = self._once("leak", "Changing later tokens", partial(measure_leak, harness, rollouts))
        return split, {"leak": leak}

    def _position(self, harness: Harness) -> position.Curves:
        def measure() -> position.Curves:
            samples, room = [], self.reach
            for sample in self._short_samples(harness):
                if (room := room - len(sample.prompt) - len(sample.completion)) < 0:
                    break
                samples.append(sample)
            return position.measure_position(harness, samples)

        return self._once("position", f"Following the mismatch out to position {self.reach:,}", measure)

    def _once(self, name: str, label: str, compute: Callable[[], T]) -> T:
        def announce_and_compute() -> T:
            self.report(label)
            return compute()

        value = self.checkpoint.remember(name, announce_and_compute)
        self.done += 1
        return value

    @staticmethod
    def _groups(groups: list[list[Recipe]], is_wanted: Callable[[str], bool]) -> list[list[Recipe]]:
        """The groups of recipes that give any wanted term."""
        return [group for group in groups if any(map(is_wanted, gradients.gradient_terms(*group)))]


def _in_round(round_: int) -> str:
    return f", round {round_ + 1}" if round_ else ""
