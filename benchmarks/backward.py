"""The three backward modes' gradients on the same RL batch of the lab, in MXFP8 and NVFP4.

python -m benchmarks.backward

Each figure is a squared distance over the reference's squared norm, as a median over batches. The dequantized
backward is by definition the gradient of the forward pass that ran. For scale, the last column is the distance
between the unquantized gradients of two batches.
"""

from statistics import median

import torch
from torch import Tensor

from halfbyte.kernels.lab import Settings
from halfbyte.kernels.lab.objective import advantages
from halfbyte.kernels.lab.sampler import Rollouts, Sampler
from halfbyte.kernels.lab.supervised import starting_weights
from halfbyte.kernels.lab.task import DIGITS, draw_prompts, rewards
from halfbyte.kernels.lab.training import Trainer

BATCHES = 8
PLAIN = Settings(batch_size=32)


def sample(seed: int) -> Rollouts:
    generator = torch.Generator().manual_seed(seed)
    sampler = Sampler(PLAIN, generator)
    weights = sampler.receive(Trainer(PLAIN, starting_weights(), "cpu").policy, 0.0)
    prompts = draw_prompts(PLAIN.batch_size, generator)
    return sampler.sample(prompts, [weights] * DIGITS)


def gradient(settings: Settings, rollouts: Rollouts) -> Tensor:
    policy = Trainer(settings, starting_weights(), "cpu").policy
    log_probs = policy(rollouts.inputs).gather(2, rollouts.completions[..., None]).squeeze(2)
    advantage = advantages(rewards(rollouts.prompts, rollouts.completions), settings.group_size)
    parts = torch.autograd.grad(-(log_probs * advantage[:, None]).mean(), list(policy.parameters()))
    return torch.cat([part.flatten() for part in parts])


def distance(gradients: list[Tensor], references: list[Tensor]) -> float:
    pairs = zip(gradients, references, strict=True)
    return median(float((one - other).square().sum() / other.square().sum()) for one, other in pairs)


if __name__ == "__main__":
    torch.manual_seed(0)
    batches = [sample(seed) for seed in range(BATCHES)]
    exact = [gradient(PLAIN, batch) for batch in batches]
    print("| Format | Backward | From the forward that ran | From the unquantized model | Between batches |")
    print("|---|---|---|---|---|")
    for name in ("mxfp8", "nvfp4"):
        found = {
            mode: [gradient(Settings(train_format=name, backward=mode), batch) for batch in batches]
            for mode in ("dequantized", "bf16", "quantized")
        }
        for mode, gradients in found.items():
            pairs = ((gradients, found["dequantized"]), (gradients, exact), (exact[1:], exact[:-1]))
            print(f"| {name} | {mode} |", " | ".join(f"{distance(*pair):.2g}" for pair in pairs), "|")
