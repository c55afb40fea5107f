"""The tokens to measure on: how many follow each prompt, and sampling them."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList, PreTrainedModel

COMPLETION_TOKENS = 128
# Confidence intervals come from the spread between sequences.
MIN_SEQUENCES = 8
MAX_TOKENS_PER_BATCH = 2048
MAX_POSITIONS_PER_BATCH = 4096
MIN_PROMPTS_DRAWN = 1024  # Enough for later rounds too.


class Sample(NamedTuple):
    prompt: list[int]
    completion: list[int]


@dataclass(frozen=True)
class Batch:
    """Prompts, and how many tokens to sample after each."""

    prompts: list[list[int]]
    tokens: list[int]

    @property
    def positions(self) -> int:
        return len(self.prompts) * (max(map(len, self.prompts)) + max(self.tokens))


@dataclass(frozen=True, eq=False)
class Rollouts:
    """Sequences that all start at position 0. Short ones are filled up with tokens that are never scored."""

    ids: Tensor
    is_sampled: Tensor

    @classmethod
    def side_by_side(cls, samples: Sequence[Sample], device: torch.device) -> "Rollouts":
        """Repeating a completion as filler keeps activations at their usual size, which a pad token may not."""
        width = max(len(prompt) + len(new) for prompt, new in samples)
        rows = [prompt + list(islice(cycle(new), width - len(prompt))) for prompt, new in samples]
        marks = [[0 <= at - len(prompt) < len(new) for at in range(width)] for prompt, new in samples]
        return cls(torch.tensor(rows, device=device), torch.tensor(marks, device=device))

    @classmethod
    def end_to_end(cls, samples: Sequence[Sample], device: torch.device) -> "Rollouts":
        """One long sequence, like a conversation of many turns."""
        row = [token for prompt, new in samples for token in prompt + new]
        marks = [mark for prompt, new in samples for mark in [False] * len(prompt) + [True] * len(new)]
        return cls(torch.tensor([row], device=device), torch.tensor([marks], device=device))

    @property
    def samples(self) -> list[Sample]:
        rows = zip(self.ids, self.is_sampled, strict=True)
        return [Sample(ids[: marks.int().argmax()].tolist(), ids[marks].tolist()) for ids, marks in rows]

    @property
    def inputs(self) -> Tensor:
        return self.ids[:, :-1]

    @property
    def is_scored(self) -> Tensor:
        """Which inputs are followed by a sampled token."""
        return self.is_sampled[:, 1:]

    @property
    def sampled_ids(self) -> Tensor:
        return self.ids[self.is_sampled]

    @property
    def decode_steps(self) -> Tensor:
        """For each input, the call in which a sampler meets it: 0 for prompts, then one for each position."""
        is_decoded = self.is_sampled[:, :-1]
        steps = is_decoded.cumsum(1)
        return steps.masked_fill((steps > 0) & ~is_decoded, self.ids.shape[1])

    def crop(self, sequences: slice, tokens: int) -> "Rollouts":
        """Some sequences, up to `tokens` past their longest prompt."""
        end = int(self.is_sampled[sequences].int().argmax(1).max()) + tokens
        return Rollouts(self.ids[sequences, :end], self.is_sampled[sequences, :end])

    def sum_by_sequence(self, values: Tensor) -> Tensor:
        """From one value for each scored token."""
        return torch.stack([part.sum() for part in torch.split(values.double().cpu(), self.lengths)])

    @property
    def lengths(self) -> list[int]:
        return self.is_sampled.sum(1).tolist()


def count_sequences(tokens: int) -> int:
    return max(MIN_SEQUENCES, math.ceil(tokens / COMPLETION_TOKENS))


def draw_prompts(available: int, tokens: int, seed: int) -> list[int]:
    """Which prompts to use, in order. They are drawn at random, since files are often sorted by topic."""
    wanted = max(MIN_PROMPTS_DRAWN, count_sequences(tokens))
    return random.Random(seed).sample(range(available), min(available, wanted))


def plan_batches(prompts: list[list[int]], tokens: int, round_: int = 0) -> list[Batch]:
    """Spread `tokens` evenly over sequences, and those over batches that each fit in memory."""
    sequences = count_sequences(tokens)
    batches = [Batch([], [])]
    in_turn = islice(cycle(prompts), round_ * sequences, (round_ + 1) * sequences)
    for index, prompt in enumerate(sorted(in_turn, key=len)):
        length, rows = (tokens + index) // sequences, len(batches[-1].prompts) + 1
        if rows * length > MAX_TOKENS_PER_BATCH or rows * (len(prompt) + length) > MAX_POSITIONS_PER_BATCH:
            batches.append(Batch([], []))
        batches[-1].prompts.append(prompt)
        batches[-1].tokens.append(length)
    return batches


def sample(model: PreTrainedModel, batch: Batch, seed: int, device: torch.device) -> Rollouts:
    """Sample at temperature 1 from the whole vocabulary, except for the tokens that end a completion."""
    longest, steps = max(map(len, batch.prompts)), max(batch.tokens)
    start = torch.tensor([[0] * (longest - len(prompt)) + prompt for prompt in batch.prompts], device=device)
    lengths = torch.tensor([[len(prompt)] for prompt in batch.prompts], device=device)
    mask = torch.arange(longest, device=device) >= longest - lengths

    shipped = model.generation_config
    choose = LogitsProcessorList([_Chooser(shipped.eos_token_id, seed)])
    # The checkpoint's own settings would add penalties, and stop sequences early.
    model.generation_config = GenerationConfig(max_new_tokens=steps, do_sample=False)  # type: ignore[no-untyped-call]
    try:
        ids = model.generate(start, attention_mask=mask.long(), logits_processor=choose)  # type: ignore[operator]
    finally:
        model.generation_config = shipped

    drawn = zip(batch.prompts, ids[:, -steps:].tolist(), batch.tokens, strict=True)
    return Rollouts.side_by_side([Sample(prompt, new[:count]) for prompt, new, count in drawn], device)


class _Chooser(LogitsProcessor):
    """Leaves greedy decoding one choice in each row, sampled with a generator of our own."""

    def __init__(self, end_ids: int | list[int] | None, seed: int) -> None:
        self.end_ids = [end_ids] if isinstance(end_ids, int) else end_ids or []
        self.generator = torch.Generator().manual_seed(seed)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        logits = scores.to("cpu", torch.float32, copy=True)
        if logits.isnan().any() or logits.isposinf().any():
            raise FloatingPointError("The logits are not finite.")
        logits[:, [end for end in self.end_ids if 0 <= end < logits.shape[1]]] = -math.inf
        chosen = torch.multinomial(logits.softmax(-1), 1, generator=self.generator)
        return torch.full_like(scores, -math.inf).scatter_(1, chosen.to(scores.device), 0.0)
