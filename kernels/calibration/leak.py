"""How later tokens change earlier ones in a trainer, through an activation scale that they share."""

from typing import get_args

import torch

from ..formats.base import Scale
from ..linear import Recipe
from .harness import Harness
from .precision import Pass, Precision
from .rollouts import Rollouts

EARLIER_POSITIONS = 32
LATER_POSITIONS = 32


@torch.no_grad()
def measure_leak(harness: Harness, rollouts: Rollouts) -> dict[str, list[float]]:
    """The change in each earlier token's log-probability, when the text goes on in another way."""
    text = rollouts.ids.flatten()
    length = EARLIER_POSITIONS + 1 + LATER_POSITIONS
    endings = text[EARLIER_POSITIONS + 1 : length], text[-LATER_POSITIONS:]
    is_scored = torch.zeros(1, length, dtype=torch.bool, device=text.device)
    is_scored[:, 1 : EARLIER_POSITIONS + 1] = True
    versions = [Rollouts(torch.cat([text[: EARLIER_POSITIONS + 1], end])[None], is_scored) for end in endings]

    leak = {}
    for scale in get_args(Scale):
        # Later tokens also change how many rows an expert has, and with that the order of a float32 sum.
        run = Pass("trainer", Precision(activations=Recipe("nvfp4", activation_scale=scale)), exact=True)
        first, second = (
            logits.float().log_softmax(-1).gather(1, versions[0].sampled_ids[:, None])
            for logits in harness.score(versions, run)
        )
        leak[scale] = (first - second).abs().flatten().tolist()
    return leak
