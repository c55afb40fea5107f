"""The RL loop: sample from old weights, score, and update."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..linear import QuantizedLinear
from .fullstack import LoraSvdLinear, mixed_attention
from .model import Policy, causal_attention
from .objective import advantages, clipped_loss, importance_weights
from .optimizers import gradient_norm, make_optimizers
from .sampler import Rollouts, Sampler, Weights
from .settings import Settings
from .supervised import starting_weights
from .task import DIGITS, draw_prompts, rewards

# Adaptive quantization noise, with the schedule of QeRL (arXiv 2510.11696).
NOISE_STAGES = 10
FIRST_NOISE, LAST_NOISE = 0.01, 0.0005


class Lag(NamedTuple):
    """How many steps old the weights are that sample a batch's first token, and its last."""

    first: float
    last: float


class Record(NamedTuple):
    reward: float
    logprob_gap: float
    kl: float  # From sampler to trainer, over the whole vocabulary.
    entropy: float  # The sampler's.
    gradient_norm: float
    effective_sample_share: float  # Of whole sequences' importance weights.


def run_lab(
    settings: Settings, lags: Sequence[Lag], device: str = "cpu", start: Weights | None = None
) -> Iterator[Record]:
    """One step for each lag. A batch is sampled when it is needed, from the weights of the steps that it names."""
    torch.manual_seed(settings.seed)  # For stochastic rounding.
    prompts, draws = (torch.Generator().manual_seed(2 * settings.seed + each) for each in (0, 1))
    trainer, sampler = Trainer(settings, start or starting_weights(), device), Sampler(settings, draws)
    versions: dict[int, Weights] = {}
    oldest = math.ceil(max(lag.first for lag in lags))
    for step, lag in enumerate(lags):
        noise = norm_noise(step / len(lags)) if settings.adaptive_noise else 0.0
        versions[step] = sampler.receive(trainer.policy, noise)
        versions.pop(step - oldest - 1, None)
        ages = torch.linspace(lag.first, lag.last, DIGITS).round().clamp(max=step).int().tolist()
        batch = draw_prompts(settings.batch_size, prompts).to(device)
        yield trainer.step(sampler.sample(batch, [versions[step - age] for age in ages]))


def norm_noise(progress: float) -> float:
    stage = int(progress * NOISE_STAGES)
    return (
        FIRST_NOISE * math.pow(LAST_NOISE / FIRST_NOISE, (stage - 1) / (NOISE_STAGES - 2)) if stage else 0.0
    )


class Trainer:
    def __init__(self, settings: Settings, start: Weights, device: str) -> None:
        attend = mixed_attention if settings.full_stack.fp4_attention else causal_attention
        linear = LoraSvdLinear if settings.full_stack.lora_svd else QuantizedLinear
        self.settings, self.policy = settings, Policy(settings.trainer_recipes(), attend, linear).to(device)
        self.policy.load_state_dict(start)
        self.parameters = list(self.policy.parameters())
        self.optimizers: list[Optimizer] = []

    def step(self, rollouts: Rollouts) -> Record:
        settings = self.settings
        earned = rewards(rollouts.prompts, rollouts.completions)
        advantage = advantages(earned, settings.group_size)
        rows = torch.arange(len(earned), device=earned.device).view(-1, settings.group_size)
        minibatches = [part.flatten() for part in rows.tensor_split(settings.minibatches)]
        # With a single update, the training pass gives the old probabilities too.
        with torch.set_grad_enabled(len(minibatches) == 1):
            before = self._forward(rollouts, rows.flatten())
        old = _of_drawn(before.detach(), rollouts.completions)
        sampled = _of_drawn(rollouts.log_probs, rollouts.completions)
        weights = importance_weights(settings.importance_correction, old, sampled)

        norms = []
        for part in minibatches:
            now = before if len(minibatches) == 1 else self._forward(rollouts, part)
            log_probs = _of_drawn(now, rollouts.completions[part])
            norms.append(self._update(clipped_loss(log_probs, old[part], advantage[part], weights[part])))

        probabilities, shares = rollouts.log_probs.exp(), (old - sampled).sum(1).softmax(0)
        return Record(
            reward=float(earned.mean()),
            logprob_gap=float((old - sampled).abs().mean()),
            kl=float((probabilities * (rollouts.log_probs - before.detach())).sum(2).mean().clamp(min=0)),
            entropy=float(-(probabilities * rollouts.log_probs).sum(2).mean()),
            gradient_norm=max(norms),
            effective_sample_share=1 / float(shares.square().sum()) / len(shares),
        )

    def _forward(self, rollouts: Rollouts, rows: Tensor) -> Tensor:
        routes = rollouts.routes[rows] if self.settings.routing_replay else None
        log_probs: Tensor = self.policy(rollouts.inputs[rows], routes)
        return log_probs

    def _update(self, loss: Tensor) -> float:
        """Gradients are not clipped, so that spikes show. Like any framework, it skips one that isn't finite."""
        self.policy.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        norm = gradient_norm(self.parameters)
        if not math.isfinite(norm):
            return 0.0
        if norm and not self.optimizers:
            rms = norm / math.sqrt(sum(each.numel() for each in self.parameters))
            self.optimizers = make_optimizers(self.settings, self.policy, rms)
        for optimizer in self.optimizers:
            optimizer.step()
        return norm


def _of_drawn(log_probs: Tensor, completions: Tensor) -> Tensor:
    return log_probs.gather(2, completions[..., None]).squeeze(2)
