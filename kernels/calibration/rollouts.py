"""The tokens to measure on: how many follow each prompt, and sampling them."""

import math
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList, PreTrainedModel

COMPLETION_TOKENS = 128
# Telling a gradient's bias from its variance takes several independent sequences.
MIN_SEQUENCES = 4
MAX_SEQUENCES_PER_BATCH = 16


@dataclass(frozen=True)
class Batch:
    """Prompts, and how many tokens to sample after them in all."""

    prompts: list[list[int]]
    tokens: int


@dataclass(frozen=True)
class Rollouts:
    """Sequences of one length, so that nothing is padding. A shorter prompt has a longer completion."""

    ids: Tensor
    is_sampled: Tensor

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

    def crop(self, sequences: int, tokens: int) -> "Rollouts":
        """The first sequences, up to `tokens` past their longest prompt."""
        end = int(self.is_sampled[:sequences].int().argmax(1).max()) + tokens
        return Rollouts(self.ids[:sequences, :end], self.is_sampled[:sequences, :end])


def plan_batches(prompts: list[list[int]], tokens: int) -> list[Batch]:
    """Spread `tokens` evenly over batches that each fit in memory."""
    batches = math.ceil(tokens / (COMPLETION_TOKENS * MAX_SEQUENCES_PER_BATCH))
    sequences = max(MIN_SEQUENCES, math.ceil(tokens / (COMPLETION_TOKENS * batches)))
    supply = cycle(prompts)
    return [Batch(list(islice(supply, sequences)), (tokens + index) // batches) for index in range(batches)]


def sample(model: PreTrainedModel, batch: Batch, seed: int) -> Rollouts:
    """Sample at temperature 1 from the whole vocabulary, except for the tokens that end a completion."""
    lengths = torch.tensor([len(prompt) for prompt in batch.prompts])
    after_prompt = torch.arange(int(lengths.max()) + batch.tokens) >= lengths[:, None]
    # Take positions in the order of decoding until there are enough.
    rank = after_prompt.T.flatten().cumsum(0).view(-1, len(lengths)).T
    is_sampled = after_prompt & (rank <= batch.tokens)
    length = int(is_sampled.nonzero()[:, 1].max()) + 1

    shortest = int(lengths.min())
    start = torch.tensor([prompt[:shortest] for prompt in batch.prompts], device=model.device)
    shipped = model.generation_config
    choose = _Chooser(batch.prompts, shipped.eos_token_id, seed)
    # The checkpoint's own settings would add penalties, and stop sequences early.
    model.generation_config = GenerationConfig(max_new_tokens=length - shortest, do_sample=False)  # type: ignore[no-untyped-call]
    try:
        ids = model.generate(  # type: ignore[operator]
            start, attention_mask=torch.ones_like(start), logits_processor=LogitsProcessorList([choose])
        )
    finally:
        model.generation_config = shipped
    return Rollouts(ids, is_sampled[:, :length].to(model.device))


class _Chooser(LogitsProcessor):
    """Leaves greedy decoding one choice in each row: the prompt's next token, or else a sampled one."""

    def __init__(self, prompts: list[list[int]], end_ids: int | list[int] | None, seed: int) -> None:
        self.prompts = prompts
        self.end_ids = [end_ids] if isinstance(end_ids, int) else end_ids or []
        self.generator = torch.Generator().manual_seed(seed)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        logits = scores.to("cpu", torch.float32, copy=True)
        if logits.isnan().any() or logits.isposinf().any():
            raise FloatingPointError("The logits are not finite.")
        logits[:, [end for end in self.end_ids if 0 <= end < logits.shape[1]]] = -math.inf
        chosen = torch.multinomial(logits.softmax(-1), 1, generator=self.generator)
        position = input_ids.shape[1]
        for row, prompt in enumerate(self.prompts):
            if position < len(prompt):
                chosen[row] = prompt[position]
        return torch.full_like(scores, -math.inf).scatter_(1, chosen.to(scores.device), 0.0)
