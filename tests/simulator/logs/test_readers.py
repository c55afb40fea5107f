"""Each kind of log, and the metrics that look alike but aren't."""

import gzip
import json

import pytest

from halfbyte.simulator import InputError
from halfbyte.simulator.frameworks import observe, read_log, read_log_file
from halfbyte.simulator.logs import stream
from tests.simulator.logs.made_up import (
    EXPECTED,
    SAMPLES,
    event_file,
    miles_line,
    nemo_step,
    observed,
    read,
    trainer_state,
    trl_bar,
    trl_console,
    trl_record,
    verl_line,
)

REPORTED = {
    "steps",
    "step_time_s",
    "generation_s",
    "train_s",
    "sync_s",
    "mean_staleness",
    "logprob_gap",
    "kl",
}
NEWEST, OLDEST = (f"training/off_policy/trajectory_staleness{part}/mean" for part in ("", "_worst"))


@pytest.mark.parametrize("name", EXPECTED)
def test_samples_give_their_known_values_and_no_others(name):
    run = observe([read_log_file(SAMPLES / name)])
    figures = {"steps": run.step_count, **run.medians}
    assert {field: figures[field] for field in figures.keys() & REPORTED} == pytest.approx(
        EXPECTED[name], 1e-7
    )
    assert "reward" in figures


def test_look_alikes_are_named_and_not_used():
    line = verl_line(1, {"training/rollout_probs_diff_mean": 0.005, "actor/ppo_kl": 0.1, "timing_s/step": 9})
    run = observe([read(line)])
    assert run.medians == {"step_time_s": 9}
    assert set(run.ignored) == {"training/rollout_probs_diff_mean", "actor/ppo_kl"}
    with pytest.raises(InputError, match="compares probabilities"):
        observed("step,training/rollout_probs_diff_mean\n1,0.005\n")


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, {"generation_s": 4}),
        ({NEWEST: 0, OLDEST: 0}, {"generation_s": 4, "mean_staleness": 0}),
        ({NEWEST: 1, OLDEST: 2}, {"waiting_s": 4, "mean_staleness": 1.5}),
        ({NEWEST: 1}, {"waiting_s": 4}),
        ({NEWEST: 1, "timing_s/switch_wait": 3}, {"waiting_s": 7}),
        ({"fully_async/count/dropped": 0, "timing_s/param_sync": 2}, {"waiting_s": 4, "sync_s": 2}),
        (
            {"timing_s/generate_async": 8, "timing_s/sync_rollout_weights": 1},
            {"generation_s": 8, "waiting_s": 4, "sync_s": 1},
        ),
    ],
)
def test_verls_gen_timer_is_a_wait_when_the_run_is_asynchronous(more, expected):
    log = verl_line(1, {"timing_s/gen": 4, **more, "timing_s/step": 9})
    assert observed(log) == {"steps": 1, "step_time_s": 9, **expected}


def test_verls_signed_kl_stands_in_only_where_the_log_has_no_k3():
    plain = {"rollout_corr/kl": -0.25, "perf/time_per_step": 9}
    assert observed(verl_line(1, plain))["kl"] == -0.25
    with_k3 = [verl_line(step, {"rollout_corr/k3_kl": k3, **plain}) for step, k3 in [(1, 0.5), (2, "nan")]]
    assert observed("".join(with_k3))["kl"] == 0.5


def test_a_missing_timer_is_a_pass_that_did_not_run_in_a_console_and_a_gap_in_an_export():
    steps = [{"timing_s/ref": 2, "timing_s/update_actor": 5}, {"timing_s/update_actor": 5}]
    assert observed("".join(verl_line(*step) for step in enumerate(steps)))["train_s"] == 6
    assert observed("_step,timing_s/ref,timing_s/update_actor\n0,2,5\n1,,5\n")["train_s"] == 7


def test_fully_asynchronous_verl_prints_several_lines_for_each_push():
    lines = [
        verl_line(push, metrics)
        for push in (1, 2)
        for metrics in (
            {"timing_s/step": 400, "timing_s/update_actor": 200},
            {"timing_s/param_sync": 3},
            {"fully_async/x": 1},
        )
    ]
    run = observe([read("".join(lines))]).per_trainer_step(4)
    assert (run.step_count, run.medians) == (2, {"step_time_s": 100, "train_s": 50, "sync_s": 3})


def test_joined_copies_of_a_jsonl_file_with_a_cut_between_them():
    def record(step, time_s, kl=None):
        return json.dumps({"step": step, "data": {"timing_s/step": time_s, "rollout_corr/k3_kl": kl}}) + "\n"

    reading = read(record(1, 10, 0.5) + record(2, 99, 9) + record(3, 99)[:30] + record(2, 20) + record(3, 30))
    assert observe([reading]).medians == {"step_time_s": 20, "kl": 0.5}
    assert (reading.repeated_steps, reading.skipped[0].reason, reading.skipped[0].lines) == (
        1,
        "cut off",
        [3],
    )


def test_records_in_an_array_or_without_a_data_table():
    records = [{"step": 1, "data": {"timing_s/step": 10}}, {"timing_s/step": 20, "step": 2}]
    assert observed(json.dumps(records)) == {"steps": 2, "step_time_s": 15}
    rows = [{"_step": 1, "timing_s/step": 10}, {"_step": 2, "timing_s/step": 20}]
    assert observed(json.dumps(rows, indent=2)) == {"steps": 2, "step_time_s": 15}


def test_synchronous_nemo_counts_a_step_as_its_epoch_and_number():
    timers = {
        "generation": 40,
        "policy_training": 20,
        "policy_and_reference_logprobs": 10,
        "prepare_for_generation/total": 9,
        "prepare_for_generation/transfer_and_update_weights": 5,
    }

    def epoch(number, times_s):
        results = ["Avg Reward: 0.25", "Mean Generation Length: 900.5"]
        steps = [nemo_step(step, time_s, results, timers, of=2) for step, time_s in times_s.items()]
        return f"{'=' * 25} Epoch {number}/3 {'=' * 25}" + "".join(steps)

    log = epoch(1, {1: 80, 2: 81}) + epoch(2, {1: 82, 2: 70}) + epoch(2, {2: 83}) + epoch(3, {1: 84})
    assert observed(log) == {
        **{"steps": 5, "step_time_s": 82, "generation_s": 40, "train_s": 30, "sync_s": 5},
        **{"mean_response_tokens": 900.5, "reward": 0.25},
    }


@pytest.mark.parametrize("indent", [None, 2])
def test_nemos_metrics_json(indent):
    metrics = {
        "train/token_mult_prob_error": {"1": 1.02, "2": 1.03},
        "validation/reward": {"1": 0.9},
        "timing/train/total_step_time": {"1": 80, "2": 90},
        "timing/train/exposed_generation": {"1": 8, "2": 10},
        "train/gen_kl_error": {"1": 1e-03, "2": float("nan")},
        "train/avg_trajectory_age": {"1": 0, "2": 1},
    }
    text = json.dumps(metrics, indent=indent)
    expected = {"steps": 2, "step_time_s": 85, "waiting_s": 9, "kl": 0.001}
    assert observed(text) == observed(f"```json\n{text}\n```\n") == expected | {"mean_staleness": 0.5}
    assert observed(text[: text.index("avg_traj")]) == expected


def miles_step(step, updates, **sampler):
    gaps = [{"train/train_rollout_logprob_abs_diff": (step + 1) * (1 + update)} for update in range(updates)]
    return "".join(
        [
            miles_line("perf", step, {"perf/rollout_time": 50, **sampler}),
            miles_line("rollout", step, {"rollout/rewards": 0.0, "rollout/raw_reward": 0.5}),
            *(2 * miles_line("step", step * updates + update, gap) for update, gap in enumerate(gaps)),
            miles_line(
                "perf", step, {"perf/train_time": 40, "perf/actor_train_time": 30, "perf/step_time": 95}
            ),
        ]
    )


def test_miles_averages_a_steps_updates_even_when_the_log_ends_among_them():
    log = miles_step(0, 3) + miles_step(1, 3) + miles_step(2, 3).rpartition("(Actor")[0]
    expected = {
        "steps": 2,
        "step_time_s": 95,
        "generation_s": 50,
        "train_s": 40,
        "logprob_gap": 3,
        "reward": 0.5,
    }
    assert observed(log) == expected


def test_fully_asynchronous_miles_has_no_generation_time_and_one_more_step_of_lag():
    figures = observed(miles_step(0, 1, **{"rollout/fully_async/avg_staleness": 0.5}))
    assert figures["mean_staleness"] == 1.5
    assert "generation_s" not in figures


def test_a_gap_of_zero_is_no_measurement():
    log = miles_line("step", 0, {"train/train_rollout_logprob_abs_diff": 0.0}) + miles_line(
        "perf", 0, {"perf/step_time": 9}
    )
    assert observed(log) == {"steps": 1, "step_time_s": 9}


MILES_HISTORY = """\
,perf/step_time,_step,train/step,train/train_rollout_kl,rollout/step,perf/rollout_time,_runtime
0,,0,,,0.0,50,1
1,,1,0.0,1,,,2
2,,2,1.0,3,,,3
3,90,3,,,0.0,,4
4,,4,,,1.0,60,5
5,,5,2.0,5,,,6
6,,6,3.0,7,,,7
7,100,7,,,1.0,,8
"""


@pytest.mark.parametrize("history", [MILES_HISTORY, MILES_HISTORY.replace("rollout/step", "other")])
def test_miles_history_spreads_a_step_over_rows(history):
    assert observed(history) == {"steps": 2, "step_time_s": 95, "generation_s": 55, "kl": 4}


def test_miles_charts_on_their_own_axes():
    times = '"rollout/step","a - perf/step_time"\n"0","90"\n"1","100"\n'
    kls = '"train/step","a - train/train_rollout_kl"\n"0","1"\n"1","3"\n"2","5"\n"3","7"\n'
    assert observed(times, kls) == {"steps": 2, "step_time_s": 95, "kl": 4}


def tensorboard(*points):
    return "Wall time,Step,Value\n" + "".join(f"1772442891.2,{step},{value}\n" for step, value in points)


@pytest.mark.parametrize(
    "name", ["run-exp 7-tag-timing_s_step.csv", "out/timing_s-step (1).csv.gz", "exp_timing_s_step.CSV"]
)
def test_tensorboard_files_are_known_by_name(name):
    files = [
        (name, tensorboard((1, 10), (2, 99), (2, 20), (3, 30))),
        ("run-a-tag-timing_s_update_actor.csv", tensorboard((1, 4), (2, 5), (3, 6))),
        ("run-a-tag-actor_ppo_kl.csv", tensorboard((1, 0.5))),
        ("run-a-tag-actor_pg_loss.csv", tensorboard((1, 0.5))),
    ]
    assert observed(*files) == {"steps": 3, "step_time_s": 20, "train_s": 5}


def test_a_tensorboard_file_with_no_tag_in_its_name_says_what_to_do():
    with pytest.raises(InputError, match=r"exp7\.csv .* Name it after its tag"):
        observed(("exp7.csv", tensorboard((1, 10))))


def test_a_plain_table_needs_no_step_column():
    table = "Step time (s),logprob-gap,tokens_per_s,notes\n90,0.01,5000,first\n100,0.03,7000,\n"
    assert observed(table) == {"steps": 2, "step_time_s": 95, "tokens_per_s": 6000, "logprob_gap": 0.02}


@pytest.mark.parametrize(
    "export",
    [
        '"Step","a - 1 - timing_s/step","b - timing_s/step","b - timing_s/step__MIN"\n"1","10","20","5"\n',
        "run,step,step_time_s\na - 1,1,10\nb,1,20\n",
    ],
)
def test_several_runs_in_one_export_are_not_guessed_among(export):
    with pytest.raises(InputError, match="holds 2 runs: 'a - 1', 'b'") as refusal:
        read(export)
    assert refusal.value.as_json()["runs"] == ["a - 1", "b"]
    assert observe([read(export, run="b")]).medians == {"step_time_s": 20}
    with pytest.raises(InputError, match="has no run 'c'"):
        read(export, run="c")


def test_a_restarts_file_wins_in_either_order():
    first, second = (
        "".join(verl_line(step, {"timing_s/step": time_s}) for step in steps)
        for steps, time_s in [((1, 2, 3), 10), ((2, 3), 20)]
    )
    assert observed(first, second) == observed(second, first) == {"steps": 3, "step_time_s": 20}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (("step,step_time_s\n1,10\n2,11\n", "step,step_time_s\n1,20\n2,21\n"), "look like two runs"),
        (("Step,a - timing_s/step\n1,9\n", "Step,b - timing_s/gen\n1,4\n"), "one is of 'a'"),
        ((verl_line(1, {"timing_s/step": 9}), nemo_step(1, 9)), "more than one kind"),
        ((verl_line(1, {"timing_s/step": 9}) + nemo_step(1, 9),), "more than one kind"),
        (("step,kl,kl\n1,2,3\n",), "more than one column for kl"),
    ],
)
def test_files_that_may_be_of_two_runs_are_refused(files, cause):
    with pytest.raises(InputError, match=cause):
        observed(*files)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b'{"content": ["2 + 2"], "rewards": [1.0]}\n', "no metrics of a finished training step"),
        (b"step,step_time_s\n", "no metrics of a finished training step"),
        (b"step,step_time_s\n1,0\n", "Times must be above zero"),
        (b"step,step_time_s,train_s\n1,90,5,40,5\n", "Line 2 was skipped: more cells"),
        (b"PK\x03\x04....", "zip archive or a spreadsheet"),
        (b"\x1f\x8b\x08\x00" + bytes(6) + b"\xff" * 40, "damaged gzip"),
    ],
)
def test_a_useless_file_is_named_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        observed(("mine.txt", content))
    assert "mine.txt" in str(refusal.value)


@pytest.mark.parametrize("prefix", ["timing_s", "timing(s)", "timing"])
def test_verls_timers_of_every_age_give_the_same_parts(prefix):
    timers = {
        "gen": 30,
        "ref": 4,
        "values": 5,
        "adv": 1,
        "update_critic": 20,
        "update_actor": 10,
        "testing": 99,
    }
    timers |= {} if prefix == "timing" else {"step": 70}
    run = observe([read(verl_line(1, {f"{prefix}/{name}": time_s for name, time_s in timers.items()}))])
    assert run.medians == {"step_time_s": 70, "generation_s": 30, "train_s": 39, "eval_s": 99}
    assert run.passes == {"recompute_logprobs": False, "reference_model": True, "critic": True}
    assert run.ignored == {}


@pytest.mark.parametrize(
    ("log", "timer"),
    [
        (verl_line(1, {"timing_s/judge": 7, "timing_s/adv": 1, "timing_s/step": 20}), "timing_s/judge"),
        (nemo_step(1, 20, timers={"judge": 7, "training_prep": 1}), "timing/train/judge"),
        (miles_line("perf", 0, {"perf/judge_time": 7, "perf/step_time": 20}), "perf/judge_time"),
        ("step,timing_s/step,timing_s/judge\n1,20,7\n", "timing_s/judge"),
        (event_file([{"timing_s/step": 20, "timing_s/judge": 7}]), "timing_s/judge"),
    ],
    ids=["verl", "nemo", "miles", "table", "events"],
)
def test_a_timer_that_we_do_not_know_is_reported(log, timer):
    run = observe([read(log)])
    assert (run.unknown_timers, list(run.ignored)) == ({timer: 7}, [timer])


def test_areals_lengths_leave_out_the_prompt_and_a_cut_table_is_no_short_step():
    log = (SAMPLES / "areal_tables.log").read_text(encoding="utf-8")
    first = log.partition("Step 2/")[0]
    assert observed(first)["mean_response_tokens"] == pytest.approx(862.18 - 110)
    assert observed(log.replace("grpo_actor/", "ppo_actor/")) == observed(log)
    for length in range(len(first), log.index("9.8000e-02") + 10, 7):
        assert observed(log[:length]) == observed(first)


def test_trls_steps_and_times_come_from_its_bar_and_its_kl_is_not_ours():
    run = observe([read(trl_console(9, every=3))])
    assert run.series["step_time_s"].tolist() == list(range(11, 20))
    assert run.series["reward"][2::3].tolist() == [0.03, 0.06, 0.09]
    assert ("kl" in run.medians, list(run.ignored), run.total_steps) == (False, ["train/kl"], 40)


def test_trls_dicts_count_when_they_come_late_or_with_no_bar():
    records = "".join(map(trl_record, range(1, 5)))
    for log in (records, "".join(trl_bar(step, 9 * step) for step in range(5)) + records):
        run = observe([read(log)])
        assert (run.steps.tolist(), run.series["reward"].tolist()) == ([1, 2, 3, 4], [0.01, 0.02, 0.03, 0.04])


def test_trls_bare_names_in_a_table_do_not_pass_its_kl_off_as_mismatch():
    assert "kl" not in observed("step,reward,kl,completions/mean_length\n1,0.5,0.04,200\n")
    assert observed("step,reward,kl\n1,0.5,0.04\n")["kl"] == 0.04


@pytest.mark.parametrize("indent", [None, 2])
def test_trls_trainer_state(indent, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_CHARACTERS", 300)
    text = trainer_state(9, indent=indent).encode()
    run = observe([read_log("state", [text[start : start + 99] for start in range(0, len(text), 99)])])
    assert (run.step_count, run.medians) == (9, {"step_time_s": 15, "reward": 0.05})
    assert (run.framework, list(run.ignored), run.total_steps) == ("TRL", ["train/kl"], 40)


def test_trls_steps_are_its_own_and_not_the_loggers_calls():
    run = observe([read("_step,train/global_step,train/step_time\n8,1,10\n17,2,12\n")])
    assert run.steps.tolist() == [1, 2]


@pytest.mark.parametrize("prefix", ["0: ", "[default0]:"])
def test_trls_bar_counts_behind_a_ranks_prefix(prefix):
    assert observed(trl_console(5).replace("\r", "\n" + prefix)) == observed(trl_console(5))


def test_areals_validation_reward_is_not_the_runs():
    log = (SAMPLES / "areal_tables.log").read_text(encoding="utf-8")
    assert observed(log.replace("╘", "│ eval-rollout/reward │  9.9000e-01 │\n╘")) == observed(log)


def test_areals_logger_gets_a_row_for_each_minibatch():
    timers = {"timeperf/rollout": 3, "timeperf/train_step": 20}
    run = observe([read(event_file([timers, *({"ppo_actor/grad_norm": norm} for norm in (1, 3))] * 4, 0))])
    assert (run.steps.tolist(), run.medians["gradient_norm"]) == ([0, 1, 2, 3], 2)


def test_slimes_first_name_for_a_step_and_the_timers_inside_others():
    timers = {"perf/total_train_time": 90, "perf/update_weights_implementation_time": 4}
    run = observe([read(miles_line("step", 0, {"train/entropy_loss": 0.0}) + miles_line("perf", 0, timers))])
    assert (run.medians, run.ignored) == ({"step_time_s": 90}, {})


def test_an_event_file_that_is_cut_or_damaged_gives_what_came_before():
    content = event_file([{"timing_s/step": time_s} for time_s in (10, 20, 60)])
    assert observed(gzip.compress(content)) == observed(content) == {"steps": 3, "step_time_s": 20}
    for end in (content[:-5], content[:-6] + b"\x7f" + content[-5:]):
        assert observed(end) == {"steps": 2, "step_time_s": 15}
    assert "damaged" in read(content + bytes(99)).notes[0]
    assert read_log("log", [bytes([byte]) for byte in content]).lines == 4
