"""What each of Full-Stack FP4's modules costs in the lab's supervised phase, beside its naive 4-bit form.

python -m benchmarks.fullstack

A seed fixes the first weights and the batches, so that each run has a partner in full precision.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import mean
from typing import NamedTuple

import torch
from torch.optim import Adam, Muon, Optimizer

from benchmarks.naive_fp4 import naive_attention, naive_iteration, naive_second_moment
from halfbyte.kernels.lab import Settings
from halfbyte.kernels.lab.fullstack import Fp4AdamW, Fp4Muon, LoraSvdLinear, mixed_attention
from halfbyte.kernels.lab.model import Attend, Linear, Policy, causal_attention
from halfbyte.kernels.lab.optimizers import MOMENTUM, split_parameters
from halfbyte.kernels.lab.supervised import RATE, batch_loss, supervise
from halfbyte.kernels.linear import QuantizedLinear

SEEDS = range(3)
STEPS = 100
HELD_OUT_SEED = 1000
HELD_OUT_BATCHES = 16
NVFP4 = Settings(train_format="nvfp4", backward="quantized", quantized_layers="all_linear")


class Form(NamedTuple):
    settings: Settings = Settings()
    linear: Linear = QuantizedLinear
    attend: Attend = causal_attention
    adam: Callable[..., Optimizer] = partial(Adam, fused=True)
    muon: Callable[..., Optimizer] | None = None


MODULES = {  # In full precision, naive, and ours.
    "LoRA-SVD": (Form(), Form(NVFP4), Form(NVFP4, LoraSvdLinear)),
    "AdamW's second moment": (
        Form(),
        Form(adam=partial(Fp4AdamW, store=naive_second_moment)),
        Form(adam=Fp4AdamW),
    ),
    "Muon's Newton-Schulz": (
        Form(muon=partial(Muon, weight_decay=0, adjust_lr_fn="match_rms_adamw")),
        Form(muon=partial(Fp4Muon, iterate=naive_iteration)),
        Form(muon=Fp4Muon),
    ),
    "Attention": (Form(), Form(attend=naive_attention), Form(attend=mixed_attention)),
}


@cache
def held_out_loss(form: Form, seed: int) -> float:
    """In the precision that the model was trained in."""
    torch.manual_seed(seed)
    policy = Policy(form.settings.trainer_recipes(), form.attend, form.linear)
    matrices, others = split_parameters(policy)
    if form.muon:
        optimizers = [form.muon(matrices, RATE, momentum=MOMENTUM), form.adam(others, RATE)]
    else:
        optimizers = [form.adam([*matrices, *others], RATE)]
    supervise(policy, optimizers, STEPS, seed)
    generator = torch.Generator().manual_seed(HELD_OUT_SEED)
    with torch.no_grad():
        return mean(float(batch_loss(policy, generator)) for _ in range(HELD_OUT_BATCHES))


def describe_gap(losses: list[float], partners: list[float]) -> str:
    gaps = [loss / partner - 1 for loss, partner in zip(losses, partners, strict=True)]
    average, *by_seed = (f"{gap:+.2%}" if math.isfinite(gap) else "diverged" for gap in [mean(gaps), *gaps])
    return f"{average} ({', '.join(by_seed)})"


def figures() -> Iterator[tuple[str, str, str]]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for name, forms in MODULES.items():
            full, naive, ours = ([held_out_loss(form, seed) for seed in SEEDS] for form in forms)
            yield (
                f"{name}: gap to the held-out loss in full precision, {mean(full):.3f} (and by seed)",
                describe_gap(ours, full),
                f"under the naive form's {describe_gap(naive, full)}",
            )
    finally:
        torch.set_num_threads(threads)


if __name__ == "__main__":
    for row in figures():
        print(*row, sep=" | ", flush=True)
