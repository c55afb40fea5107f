"""GRPO's loss, and the ways of correcting it for a sampler that differs from the trainer."""

import torch
from torch import Tensor

CLIP = 0.2
WEIGHT_CAP = 2.0


def advantages(rewards: Tensor, group_size: int) -> Tensor:
    groups = rewards.view(-1, group_size)
    spread = groups.std(dim=1, correction=0, keepdim=True)
    return ((groups - groups.mean(dim=1, keepdim=True)) / (spread + 1e-6)).flatten()


def importance_weights(correction: str, trainer_log_probs: Tensor, sampler_log_probs: Tensor) -> Tensor:
    """By token. The trainer's probabilities are those before the step's first update."""
    ratios = (trainer_log_probs - sampler_log_probs).exp()
    return {
        "none": torch.ones_like(ratios),
        "truncated": ratios.clamp(max=WEIGHT_CAP),
        "masked": ratios.where((ratios >= 1 / WEIGHT_CAP) & (ratios <= WEIGHT_CAP), 0),
        "decoupled": ratios,
    }[correction]


def clipped_loss(log_probs: Tensor, old_log_probs: Tensor, advantage: Tensor, weights: Tensor) -> Tensor:
    ratios, advantage = (log_probs - old_log_probs).exp(), advantage[:, None]
    return -(weights * torch.minimum(ratios * advantage, ratios.clamp(1 - CLIP, 1 + CLIP) * advantage)).mean()
