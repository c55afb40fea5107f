"""The engine against the token-by-token SimPy model, step by step."""

import itertools

import numpy as np
import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.profile.factors import Factors
from halfbyte.simulator.throughput.costs import estimate_costs
from halfbyte.simulator.throughput.engine.state import LENGTH_BINS, columns
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.timing import RULES, SYNC_MODES, engine_rules
from halfbyte.simulator.throughput.workload import draw_workload
from tests.simulator.throughput.simpy_model import Cluster
from tests.simulator.throughput.toy import finished_state

SMALL = {
    "model": "qwen2.5-1.5b",
    "gpus": 4,
    "sampler_gpus": 3,
    "batch_size": 3,
    "group_size": 3,
    "horizon": 400,
    "mean_response_tokens": 60,
    "prompt_tokens": 8,
    "max_concurrent": 6,
    "steps": 8,
    "off_policy": 2,
}
SLOW_SAMPLERS = Factors(sampling=5)  # So that a few tokens take as long as a wait.
AGENTS = {"turns": 4, "turn_wait_s": 0.3, "turn_wait_spread": 1.2, "tool_tokens": 4}
VARIANTS = {
    "plain": {},
    "turns": {"turns": 3, "turn_wait_s": 0.4},
    "rare pushes": {"sync_interval": 3, "oversampling": 1.5, "length_growth": 2},
    "own batch": {"framework": "nemo-rl", "oversampling": 1.5},
    "no waiting": {"framework": "areal"},
    "packing": {"rollout_format": "nvfp4", "quantize_on": "sampler"},
    "tight cache": {"turns": 2, "turn_wait_s": 0.2, "rollout_format": "mxfp8"},
    "shared prompts": {"prefix_caching": True, "reward_s": 0.2},
    "sandboxes": AGENTS | {"sandboxes": 7, "rollout_timeout_s": 1.3},
    "tight agents": AGENTS | {"prefix_caching": True, "rollout_timeout_s": 3.1, "max_concurrent": 4},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "mode", "placement", "variant"),
    list(itertools.product(RULES, SYNC_MODES, ["split", "colocated"], VARIANTS)),
)
def test_every_step_agrees(rule, mode, placement, variant):
    config = Config(**SMALL | VARIANTS[variant], staleness_rule=rule, sync_mode=mode, placement=placement)
    layout = plan_layout(config)
    rules, workload = engine_rules(config, layout), draw_workload(config)
    # A trainer about as fast as the samplers, so that each side waits at times.
    costs = estimate_costs(config, layout, SLOW_SAMPLERS)._replace(train_fixed_s=0.3, overhead_s=0.05)
    if "tight" in variant:
        rules = rules._replace(horizon_tokens=120, kv_capacity_tokens=140, headroom_tokens=3)

    oracle = Cluster(rules, costs, workload)
    state = finished_state(rules, costs, workload, bin_tokens=10)
    steps = columns(state.steps)

    assert (oracle.preemptions > 0) == steps["evictions"].any() == ("tight" in variant)
    assert steps["timed_out"].any() == (config.rollout_timeout_s is not None)
    for name in oracle.steps[0]:
        np.testing.assert_allclose(
            steps[name], [step[name] for step in oracle.steps], rtol=1e-9, err_msg=name
        )
    busy_s = rules.replicas * state.ledger.sampler_s[:, 1].sum(axis=1)
    np.testing.assert_allclose(busy_s.cumsum(), oracle.total_busy_s, rtol=1e-9)
    if rule != "admit":
        edges = [*range(1, 10 * LENGTH_BINS, 10), np.inf]
        counts = [
            np.histogram(lengths, edges)[0] for lengths in (oracle.trained_lengths, oracle.dropped_lengths)
        ]
        np.testing.assert_array_equal(state.length_counts, counts)
