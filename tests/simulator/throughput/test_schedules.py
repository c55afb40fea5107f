"""Schedules worked out by hand. In the toy cluster a token takes 1 s, a step 3 s and a push 1 s."""

from halfbyte.simulator.throughput.engine.state import DRAIN, DROP, QUEUE, RECOMPUTE
from tests.simulator.throughput.toy import steps_of


def test_synchronous_steps_take_generation_plus_training_plus_push():
    steps = steps_of([10])
    assert steps["train_start_s"] == [10, 24, 38]
    assert steps["end_s"] == [14, 28, 42]
    assert steps["staleness_sum"] == [0, 0, 0]
    assert steps["total_active_s"] == [10, 20, 30]


def test_a_group_waits_for_its_longest_member():
    steps = steps_of([2, 10], group_size=2, steps=1)
    assert (steps["train_start_s"], steps["tokens"]) == ([10], [12])


def test_attention_grows_with_the_context():
    # Contexts of 2, 3 and 4 tokens, after a prefill of 2 x 0.5 s and 2 pairs x 0.25 s.
    changes = {"decode_s_per_pair": 1.0, "prefill_s_per_token": 0.5, "prefill_s_per_pair": 0.25}
    assert steps_of([3], prompt_tokens=2, steps=1, **changes)["train_start_s"] == [1.5 + 3 + 4 + 5]


def test_a_full_batch_makes_rollouts_wait_and_replicas_share_them():
    assert steps_of([10], batch_groups=4, max_concurrent=2, steps=1)["train_start_s"] == [20]
    assert steps_of([10], batch_groups=4, max_concurrent=2, steps=1, replicas=2)["train_start_s"] == [10]


def test_a_full_cache_preempts_the_younger_rollout_which_then_pays_a_prefill():
    # Both reach 6 tokens at 6 s. The first ends at 10 s; the second prefills 6 tokens and decodes 4.
    steps = steps_of([10], batch_groups=2, kv_capacity_tokens=12, prefill_s_per_token=0.5, steps=1)
    assert steps["train_start_s"] == [10 + 3 + 4]


def test_a_rollout_leaves_the_sampler_idle_between_turns():
    steps = steps_of([9], turns=3, waits_s=[5.0, 7.0], steps=1)
    assert (steps["train_start_s"], steps["total_iterations"]) == ([9 + 5 + 7], [9])


def test_one_step_off_policy_overlaps_sampling_with_training():
    # Rollouts 0 and 1 end at 10 s. Rollout 2 starts under version 1 at 14 s, makes 3 tokens,
    # pauses for the push at 17 s, and makes 7 more under version 2.
    steps = steps_of([10], off_policy=1)
    assert steps["train_start_s"] == [10, 14, 25]
    assert steps["staleness_sum"] == [0, 10, 3]
    assert steps["age_sum"] == [0, 1, 1]


def test_admit_holds_the_trainer_for_a_straggler_that_would_grow_too_old():
    # Rollout 2 is ready at 8 s, but step 1 is the last for rollout 1: 20 tokens and one pause.
    steps = steps_of([2, 20, 2, 2], off_policy=1)
    assert steps["train_start_s"] == [2, 21, 25]
    assert steps["tokens"] == [2, 20, 2]


def test_drain_delays_the_push_until_running_rollouts_end():
    steps = steps_of([2, 20], off_policy=1, sync_mode=DRAIN, steps=1)
    assert (steps["sync_start_s"], steps["end_s"]) == ([20], [21])


def test_recompute_prefills_the_running_context_again():
    # The push at 5 s finds 5 tokens cached, which cost 2.5 s on top of the pause.
    steps = steps_of([2, 20, 50], off_policy=1, sync_mode=RECOMPUTE, prefill_s_per_token=0.5, steps=2)
    assert steps["train_start_s"] == [2, 20 + 1 + 2.5]


def test_pushes_come_every_sync_interval():
    steps = steps_of([10], off_policy=1, sync_interval=2, steps=4)
    assert steps["sync_start_s"] == [0, 16, 0, 33]
    assert steps["max_staleness"] == [0, 1, 0, 1]


def test_packing_holds_the_trainer_and_unpacking_the_samplers():
    assert steps_of([10], pack_s=2.0)["end_s"] == [16, 32, 48]
    assert steps_of([10], unpack_s=2.0)["end_s"] == [14, 30, 46]


def test_overhead_follows_training_and_delays_the_push():
    steps = steps_of([10], overhead_s=2.0, pack_s=1.0, steps=2)
    assert steps["train_end_s"] == [13, 30]
    assert steps["sync_start_s"] == [16, 33]


def test_drop_discards_what_began_under_older_weights():
    # One at a time: rollout 1 begins at 10 s under version 0, and ends at 21 s, too old.
    steps = steps_of([10], staleness_rule=DROP, max_concurrent=1, steps=2)
    assert steps["train_start_s"] == [10, 31]
    assert steps["total_dropped_tokens"] == [0, 10]


def test_queue_keeps_only_the_newest_batch():
    # Rollouts end at 2, 4, 6 and 8 s. The trainer is busy from 2 s to 10 s, and then takes the last of them.
    steps = steps_of([2], staleness_rule=QUEUE, off_policy=1, max_concurrent=1, train_fixed_s=7.0, steps=2)
    assert steps["train_start_s"] == [2, 10]
    assert steps["total_dropped_tokens"][0] == 4


def test_colocated_training_stops_sampling_and_carries_rollouts_over():
    # The samplers stop after the iteration under way. So rollout 1 has 3 tokens by then, and makes
    # the other 17 from 7 s to 24 s, when rollout 2 has one more iteration to end.
    steps = steps_of([2, 20, 50], colocated=True, off_policy=1, steps=2)
    assert steps["train_start_s"] == [3, 25]
    assert steps["staleness_sum"] == [0, 3]


def test_oversampling_waits_for_groups_that_are_filtered_out():
    steps = steps_of([20, 5], oversampling_permille=2000, steps=1)
    assert (steps["train_start_s"], steps["tokens"], steps["total_filtered_tokens"]) == ([20], [5], [20])
