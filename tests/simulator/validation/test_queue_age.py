"""Rollout age under `queue`, against the closed form of appliedcompute.com/research/staleness-in-fully-async-rl.

It assumes a fixed number of rollouts in flight, a speed per token that doesn't depend on them, and instant pushes.
"""

import numpy as np
import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.throughput.engine.inputs import Costs
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.timing import time_with_costs
from halfbyte.simulator.throughput.workload import draw_workload

GROUP, MEAN_TOKENS, TOKEN_S = 8, 1000, 0.01


def closed_form(concurrent, batch, batches, rho, tail):
    if rho < 1:
        return concurrent * tail / batch + rho
    return concurrent * tail / (rho * batch) + (2 * batches + rho - 1) / (2 * rho)


def ages(concurrent, batch, batches, rho):
    config = Config(
        model="qwen3-8b",
        sampler_gpus=1,
        max_concurrent=concurrent,
        batch_size=batch // GROUP,
        mean_response_tokens=MEAN_TOKENS,
        length_spread=0.42,  # So that a group's longest is 1.43 times its mean, as in the published runs.
        staleness_rule="queue",
        off_policy=batches,
    )
    train_s = rho * batch * MEAN_TOKENS * TOKEN_S / concurrent
    costs = Costs(np.full(concurrent + 1, TOKEN_S), 0.0, 0.0, 0.0, train_s, 0.0, 0.0, 0.0, 0.0, 0.0)
    lengths = draw_workload(config).relative_lengths.reshape(-1, GROUP)
    expected = closed_form(concurrent, batch, batches, rho, lengths.max(axis=1).mean() / lengths.mean())
    return time_with_costs(config, plan_layout(config), costs).summary["mean_rollout_age"], expected


@pytest.mark.parametrize(
    ("concurrent", "batch", "batches", "rho", "measured"),
    [
        (120, 240, 2, 0.63, 1.26),
        (240, 120, 2, 0.92, 3.59),
        (128, 128, 2, 1.07, 3.09),
        (240, 120, 1, 0.86, 3.40),
        (120, 120, 1, 0.67, 1.92),
        (128, 128, 1, 1.14, 2.01),
    ],
)
def test_the_six_published_runs(concurrent, batch, batches, rho, measured):
    simulated, expected = ages(concurrent, batch, batches, rho)
    assert simulated == pytest.approx(expected, rel=0.1)
    assert simulated == pytest.approx(measured, rel=0.15)


@pytest.mark.parametrize("rho", [0.3, 2, 4])
@pytest.mark.parametrize("batches", [2, 6])
def test_far_from_balance(rho, batches):
    simulated, expected = ages(256, 128, batches, rho)
    assert simulated == pytest.approx(expected, rel=0.1)
