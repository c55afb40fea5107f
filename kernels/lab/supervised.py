"""The starting point of RL: a short fit to answers with some wrong digits, which leaves it room to improve."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from .model import Policy
from .settings import Settings
from .task import VALUES, answers, draw_prompts, inputs_of

STEPS = 250
BATCH = 64
RATE = 3e-3
WRONG_SHARE = 0.1


@cache
def starting_weights(steps: int = STEPS) -> dict[str, Tensor]:
    """The same for every run, as one base model would be. It is made on the CPU, in BF16."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # `torch.manual_seed` would reset the GPUs' too.
        policy = Policy(Settings().trainer_recipes())
    supervise(policy, [Adam(policy.parameters(), RATE, fused=True)], steps)
    return policy.state_dict()


def supervise(
    policy: Policy, optimizers: Sequence[Optimizer], steps: int = STEPS, seed: int = 0
) -> list[float]:
    """Train, with the rate falling to zero, and return each step's loss."""
    generator = torch.Generator().manual_seed(seed)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: 1 - step / steps) for each in optimizers
    ]
    losses = []
    for _ in range(steps):
        loss = batch_loss(policy, generator)
        policy.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        losses.append(loss.item())
    return losses


def batch_loss(policy: Policy, generator: torch.Generator) -> Tensor:
    """The cross-entropy of a fresh batch."""
    prompts, device = draw_prompts(BATCH, generator), policy.tokens.device
    right = answers(prompts)
    wrong = torch.randint(VALUES, right.shape, generator=generator)
    targets = wrong.where(torch.rand(right.shape, generator=generator) < WRONG_SHARE, right)
    log_probs: Tensor = policy(inputs_of(prompts, targets).to(device))
    return -log_probs.gather(2, targets.to(device)[..., None]).mean()
