"""Where time goes, on schedules worked out by hand. In the toy cluster a token takes 1 s, a step 3 s and a push 1 s."""

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

from halfbyte.simulator.throughput.engine.state import CAUSES, DRAIN, RECOMPUTE, columns
from tests.simulator.throughput.toy import finished_state, inputs, toy_clusters


def last_step(lengths, steps=1, **changes):
    """Seconds by cause: the trainer's, and the mean replica's while busy and while idle."""
    ledger = finished_state(*inputs(lengths, steps=steps, **changes)).ledger
    rows = ledger.trainer_s[-1], ledger.sampler_s[-1, 1], ledger.sampler_s[-1, 0]
    return [approx({cause: s for cause, s in zip(CAUSES, row, strict=True) if s > 1e-9}) for row in rows]


def test_in_a_synchronous_step_each_side_waits_for_the_other():
    trainer, busy, idle = last_step([10], steps=2)
    assert trainer == {"sampling": 10, "training": 3, "pushes": 1}
    assert busy == {"sampling": 10}
    assert idle == {"staleness_limit": 3, "pushes": 1}


def test_stragglers_cost_what_equal_lengths_would_save():
    trainer, busy, _ = last_step([2, 10], group_size=2)
    assert trainer == {"sampling": 6, "stragglers": 4, "training": 3, "pushes": 1}
    assert busy == {"sampling": 6, "stragglers": 4}
    assert last_step([6, 6], group_size=2)[1] == {"sampling": 6}


def test_a_replica_that_finishes_early_idles_for_the_straggler_on_the_other():
    trainer, busy, idle = last_step([2, 10], group_size=2, replicas=2)
    assert trainer == {"sampling": 6, "stragglers": 4, "training": 3, "pushes": 1}
    assert busy == {"sampling": 6}
    assert idle == {"stragglers": 4, "staleness_limit": 3, "pushes": 1}


def test_a_long_rollout_costs_nothing_while_the_seats_beside_it_are_refilled():
    assert last_step([10, 2, 4, 4], batch_groups=4, max_concurrent=2)[1] == {"sampling": 10}


def test_tool_waits_idle_a_lone_rollout_and_thin_a_batch():
    trainer, _, idle = last_step([9], turns=3, waits_s=[5.0, 7.0])
    assert trainer == {"sampling": 9, "tool_waits": 12, "training": 3, "pushes": 1}
    assert idle == {"tool_waits": 12, "staleness_limit": 3, "pushes": 1}
    # One waits from 2 s to 4 s and ends at 6 s. The other waits from 5 s to 7 s and ends at 12 s.
    _, busy, idle = last_step([4, 10], group_size=2, turns=2, waits_s=[2.0])
    assert busy == {"sampling": 7, "tool_waits": 1.5, "stragglers": 2.5}
    assert idle == {"tool_waits": 0.5, "stragglers": 0.5, "staleness_limit": 3, "pushes": 1}


def test_a_full_cache_empties_the_seat_of_a_preempted_rollout():
    # The younger one is out from 6 s to 10 s, and then runs alone for 4 s.
    trainer, _, _ = last_step([10], batch_groups=2, kv_capacity_tokens=12)
    assert trainer == {"sampling": 10, "kv_cache": 2, "stragglers": 2, "training": 3, "pushes": 1}


def test_a_full_cache_empties_the_seats_of_rollouts_that_cannot_start():
    # Room for one prompt at a time: of 3 seats it keeps 2 empty, then of 2 seats 1.
    _, busy, _ = last_step([6], batch_groups=3, prompt_tokens=10, kv_capacity_tokens=16)
    assert busy == {"sampling": 2 + 3 + 6, "kv_cache": 4 + 3}


def test_the_staleness_limit_holds_a_trainer_that_has_a_batch():
    # Free at 6 s, it has rollout 2 from 8 s, but must train rollout 1 first, which ends at 21 s.
    trainer, _, _ = last_step([2, 20, 2, 2], off_policy=1, steps=2)
    assert trainer == {"sampling": 2, "staleness_limit": 13, "training": 3, "pushes": 1}


def test_packing_unpacking_and_overhead_are_booked_on_both_sides():
    trainer, _, idle = last_step([10], steps=2, pack_s=2.0, unpack_s=4.0, overhead_s=5.0)
    assert trainer == {"sampling": 10, "training": 3, "overhead": 5, "pushes": 7}
    assert idle == {"staleness_limit": 3, "overhead": 5, "pushes": 7}


def test_colocated_samplers_wait_for_training_and_not_for_the_limit():
    _, _, idle = last_step([10], colocated=True, pack_s=2.0, overhead_s=5.0)
    assert idle == {"training": 3, "overhead": 5, "pushes": 3}


def test_draining_and_recomputing_are_costs_of_the_push():
    trainer, busy, _ = last_step([2, 20], off_policy=1, sync_mode=DRAIN)
    assert trainer == {"sampling": 2, "training": 3, "pushes": 15 + 1}
    assert busy == {"sampling": 11, "staleness_limit": 1.5, "pushes": 7.5}
    changes = {"off_policy": 1, "sync_mode": RECOMPUTE, "prefill_s_per_token": 0.5}
    assert last_step([2, 20, 50], steps=2, **changes)[0] == {"sampling": 15, "training": 3, "pushes": 2.5 + 1}


@pytest.mark.slow
@settings(max_examples=400)
@given(toy_clusters())
def test_each_side_adds_up_to_the_wall_time_of_every_step(cluster):
    state = finished_state(*cluster)
    wall_s = np.diff(columns(state.steps)["end_s"], prepend=0)
    np.testing.assert_allclose(state.ledger.trainer_s.sum(axis=1), wall_s, rtol=1e-9)
    np.testing.assert_allclose(state.ledger.sampler_s.sum(axis=(1, 2)), wall_s, rtol=1e-9)
    assert state.ledger.trainer_s.min() >= 0
    assert state.ledger.sampler_s.min() >= 0
