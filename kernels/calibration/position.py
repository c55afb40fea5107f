"""How mismatch grows with a token's position.

Samples are scored alone, and again joined into one long sequence. So the same tokens are compared near and far,
and a small model needn't be forced past its answer, where it repeats itself.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .estimates import Estimate, ratio
from .harness import Harness
from .plan import whole
from .precision import Pass, Precision
from .rollouts import Rollouts, Sample
from .scoring import divergence

CAUSES = {"position.rounding_growth": whole("nvfp4"), "position.kv_growth": Precision(kv_fp8=True)}
MIN_SAMPLES = 4

Curves = dict[str, list[list[float]]]


@torch.no_grad()
def measure_position(harness: Harness, samples: Sequence[Sample]) -> Curves:
    """For each cause and sample: its mean position alone and joined, and its KL joined over its KL alone."""
    if len(samples) < MIN_SAMPLES:
        return {}
    layouts = [lay_out(samples, harness.device) for lay_out in (Rollouts.side_by_side, Rollouts.end_to_end)]

    def by_sample(values: Tensor) -> Tensor:
        return layouts[0].sum_by_sequence(values) / torch.tensor(layouts[0].lengths)

    positions = [by_sample(each.is_sampled.nonzero()[:, 1]) for each in layouts]
    # Both sides take the sampler's fused attention, whose memory doesn't grow with the square of the length.
    references = harness.score(layouts, Pass("sampler"))
    curves = {}
    for term, precision in CAUSES.items():
        pairs = zip(harness.score(layouts, Pass("sampler", precision)), references, strict=True)
        alone, joined = (by_sample(divergence(*pair, layouts[0].sampled_ids)[0]) for pair in pairs)
        if alone.all() and joined.all():
            curves[term] = torch.stack([*positions, joined / alone], 1).tolist()
    return curves


def growth_per_doubling(curve: list[list[float]]) -> Estimate:
    """The factor on KL each time that the position doubles, by least squares in logarithms."""
    near, far, growth = torch.tensor(curve).T
    doublings = (far / near).log2()
    return Estimate(*map(math.exp, ratio(doublings * growth.log(), doublings.square())))
