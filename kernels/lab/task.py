"""The task: sort a few digits. A completion is rewarded only if all of it is right."""

import torch
from torch import Tensor

DIGITS = 8
VALUES = 10
SEPARATOR = VALUES
PROMPT_TOKENS = DIGITS + 1
POSITIONS = PROMPT_TOKENS + DIGITS - 1  # The last digit is never an input.


def draw_prompts(count: int, generator: torch.Generator) -> Tensor:
    digits = torch.randint(VALUES, (count, DIGITS), generator=generator)
    return torch.cat([digits, torch.full((count, 1), SEPARATOR)], dim=1)


def answers(prompts: Tensor) -> Tensor:
    return prompts[:, :DIGITS].sort(dim=1).values


def rewards(prompts: Tensor, completions: Tensor) -> Tensor:
    return (completions == answers(prompts)).all(dim=1).float()


def inputs_of(prompts: Tensor, completions: Tensor) -> Tensor:
    return torch.cat([prompts, completions[:, :-1]], dim=1)
