"""Adam, SGD and Muon, each with its learning rate on Adam's scale, as in the simulator."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, Muon, Optimizer

from .fullstack import Fp4AdamW, Fp4Muon
from .model import Policy
from .settings import Settings

MOMENTUM = 0.9
# SGD puts its step into the few most sensitive weights, so one as long as Adam's learns about this much faster.
SGD_PACE = 5


def make_optimizers(settings: Settings, policy: Policy, gradient_rms: float) -> list[Optimizer]:
    """`gradient_rms` is the size of a typical gradient entry, which only SGD needs to be told."""
    rate, modules = settings.learning_rate, settings.full_stack
    if settings.optimizer == "sgd":
        # Adam with its second moment frozen at one number.
        rate = rate / SGD_PACE / gradient_rms
        return [SGD(policy.parameters(), rate, MOMENTUM, dampening=MOMENTUM, foreach=True)]
    matrices, others = split_parameters(policy)
    for_adam = [*matrices, *others] if settings.optimizer == "adam" else others
    adam = Fp4AdamW(for_adam, rate) if modules.fp4_adam else Adam(for_adam, rate, fused=True)
    if settings.optimizer == "adam":
        return [adam]
    if modules.fp4_muon:
        return [Fp4Muon(matrices, rate, MOMENTUM), adam]
    return [Muon(matrices, rate, 0, MOMENTUM, adjust_lr_fn="match_rms_adamw"), adam]


def split_parameters(policy: Policy) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
    """The layers' matrices, which Muon suits, and the rest: embeddings, norms and the head."""
    matrices = dict.fromkeys(each for each in policy.layers.parameters() if each.ndim == 2)
    return list(matrices), [each for each in policy.parameters() if each not in matrices]


def gradient_norm(parameters: Sequence[Tensor]) -> float:
    return float(torch.nn.utils.get_total_norm([each.grad for each in parameters if each.grad is not None]))
