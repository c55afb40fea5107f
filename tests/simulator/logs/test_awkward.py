"""Logs that invite a believable wrong figure. Each gives the right one, or a refusal with the cause."""

import json
from random import Random

import pytest

from halfbyte.simulator import InputError
from halfbyte.simulator.frameworks import observe, read_log_file
from tests.simulator.logs.made_up import SAMPLES, nemo_step, observed, read, verl_jsonl, verl_line


def sample(name, run=None):
    run = observe([read_log_file(SAMPLES / name, run)])
    return {"steps": run.step_count, **run.medians}


@pytest.mark.parametrize(
    ("name", "run", "expected"),
    [
        ("awkward/two_runs.csv", "bf16", {"steps": 8, "step_time_s": 204.5}),
        ("awkward/timing_s_step.csv", None, {"step_time_s": 104.5, "generation_s": 50}),
        ("awkward/hms.csv", None, {"steps": 12, "step_time_s": 126.5}),
        ("awkward/wandb_history.jsonl", None, {"steps": 9, "step_time_s": 90}),
    ],
)
def test_samples(name, run, expected):
    figures = sample(name, run)
    assert {field: figures[field] for field in expected} == pytest.approx(expected)


def test_a_sample_of_two_runs_is_refused():
    with pytest.raises(InputError, match="2 runs: 'bf16', 'fp8'"):
        sample("awkward/two_runs.csv")


def table(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [rows[0], *(row.values() for row in rows)])


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def console(rows):
    return "".join(verl_line(row["step"], {"timing_s/step": row["timing_s/step"]}) for row in rows)


def attempt(first, last, base_s, **labels):
    return [{**labels, "step": step, "timing_s/step": base_s + step} for step in range(first, last + 1)]


def in_turn(rows):
    return sorted(rows, key=lambda row: row["step"])


@pytest.mark.parametrize("write", [table, jsonl])
@pytest.mark.parametrize("order", [list, in_turn])
@pytest.mark.parametrize(("key", "one", "other"), [("run", "a", "b"), ("id", "x1", "y2"), ("seed", 1, 2)])
def test_runs_are_told_apart_by_whichever_label_does_it(write, order, key, one, other):
    text = write(
        order(attempt(1, 8, 200, gpu="h100", **{key: one}) + attempt(1, 5, 100, gpu="h100", **{key: other}))
    )
    with pytest.raises(InputError, match=f"2 runs: '{one}', '{other}'"):
        read(text)
    assert observe([read(text, run=str(one))]).medians == {"step_time_s": 204.5}
    assert observe([read(text, run=str(other))]).medians == {"step_time_s": 103}


@pytest.mark.parametrize("write", [table, jsonl, console])
@pytest.mark.parametrize("order", [list, in_turn])
@pytest.mark.parametrize("last", [3, 8, 12])
def test_runs_without_names_are_not_taken_for_a_restart(write, order, last):
    with pytest.raises(InputError, match="more than one run"):
        read(write(order(attempt(1, 8, 200) + attempt(1, last, 100))))


@pytest.mark.parametrize("write", [table, jsonl, console])
@pytest.mark.parametrize(
    "rows",
    [
        attempt(1, 3, 100, host="a") + attempt(4, 7, 900, host="a") + attempt(4, 9, 100, host="b"),
        attempt(1, 2, 900) + attempt(1, 9, 100),
        attempt(1, 7, 102) + attempt(1, 9, 100),
    ],
)
def test_a_restart_replaces_the_steps_that_it_repeats(write, rows):
    assert observed(write(rows)) == {"steps": 9, "step_time_s": 105}


@pytest.mark.parametrize("write", [table, jsonl])
@pytest.mark.parametrize(
    "columns", [("step", "tag", "value"), ("value", "name", "_step"), ("metric", "run", "global_step", "val")]
)
def test_long_form(write, columns):
    times_s = {"actor/pg_loss": 0, "timing_s/gen": 50, "timing_s/step": 100}
    cells = [
        dict.fromkeys(("step", "_step", "global_step"), step)
        | dict.fromkeys(("tag", "name", "metric"), tag)
        | {"value": time_s + step, "val": time_s + step, "run": "a"}
        for tag, time_s in times_s.items()
        for step in (1, 2, 3)
    ]
    text = write([{column: row[column] for column in columns} for row in cells])
    assert observed(("timing_s_gen.csv", text)) == {"steps": 3, "step_time_s": 102, "generation_s": 52}


@pytest.mark.parametrize(
    "text",
    [
        "tag,value\nstep_time_s,9\ntrain_s,4\nstep_time_s,11\ntrain_s,6\n",
        "what,step,seconds\nstep_time_s,1,9\ntrain_s,1,4\nstep_time_s,2,11\ntrain_s,2,6\n",
    ],
)
def test_long_form_without_steps_or_usual_names(text):
    assert observed(text) == {"steps": 2, "step_time_s": 10, "train_s": 5}


@pytest.mark.parametrize("axis", ["Relative Time (Process)", "response_length/mean"])
def test_a_chart_over_another_axis_is_numbered_by_its_runs_own_steps(axis):
    text = f"{axis},a - _step,a - timing_s/step,b - _step,b - timing_s/step\n5,10,90,,\n6,,,7,50\n9,20,92,,\n"
    run = observe([read(text, run="a")])
    assert (run.steps.tolist(), run.medians) == ([10, 20], {"step_time_s": 91})
    assert "scan_history()" in run.notes[0]
    with pytest.raises(InputError, match="no column of steps"):
        read(f"{axis},a - timing_s/step\n5,90\n")


@pytest.mark.parametrize(
    ("cell", "time_s"),
    [("1:02:03", 3723), ("00:02:01.5", 121.5), ("02:01.5", 121.5), ("0 days 00:02:01", 121)],
)
def test_durations(cell, time_s):
    assert observed(f"step,step_time_s\n1,{cell}\n")["step_time_s"] == time_s


def test_a_duration_that_could_be_read_two_ways_is_refused():
    with pytest.raises(InputError, match="hours and minutes, or minutes and seconds"):
        read("step,step_time_s\n1,2:01\n")


TIMERS = {
    "policy_training": 20,
    "policy_and_reference_logprobs": 10,
    "prepare_for_generation/transfer_and_update_weights": 12.5,
}
ROW = {"kl": 1 / 700, "mean_staleness": 1, "mean_response_tokens": 900, "waiting_s": 5, "train_s": 60}
CONSOLES = {
    **{path.name: path.read_bytes().decode() for path in sorted(SAMPLES.glob("*.log"))},
    "nemo, synchronous": "".join(
        nemo_step(step, 80 + step, ["Avg Reward: 0.4321"], TIMERS) for step in (8, 9, 10)
    ),
    "verl.jsonl": verl_jsonl([ROW | {"step_time_s": 100 + step / 8} for step in range(6)]),
}


def cut(text, width):
    return "\n".join(line[:width] for line in text.split("\n"))


@pytest.mark.slow
@pytest.mark.parametrize("name", CONSOLES)
def test_lines_cut_at_any_width_give_no_wrong_figure(name):
    text = CONSOLES[name]
    whole, widest = observed(text), max(map(len, text.split("\n")))
    wrong = {}
    for width in range(1, widest, 1 + widest // 400):
        try:
            figures = observed(cut(text, width))
        except InputError:
            continue
        # Its lines are all of one width, so a cut between two figures can't be seen.
        expected = {field: whole[field] for field in figures} if name.startswith("verl_2024") else whole
        if figures != pytest.approx(expected, rel=1e-9):
            wrong[width] = figures
    assert not wrong


def test_lines_cut_at_1024_characters_are_refused_with_the_cause():
    with pytest.raises(InputError, match=r"cut off .* at 1,024 characters"):
        read(cut(CONSOLES["verl_console.log"], 1024))


def test_a_number_that_a_crash_cut_in_mid_file_is_not_believed():
    lines = [verl_line(step, {"timing_s/step": 100 + step, "perf/throughput": 9}) for step in range(1, 7)]
    lines[2] = lines[2].partition("03")[0] + "\n"
    assert observe([read("".join(lines))]).series["step_time_s"].tolist() == [101, 102, 104, 105, 106]


@pytest.mark.parametrize("spell", [repr, "{:.3f}".format, "{:.1f}".format])
@pytest.mark.parametrize("ending", ["timing_s/step", "rollout_corr/k3_kl", "perf/throughput"])
@pytest.mark.parametrize("validates_every", [2, 5, 1000])
def test_whole_lines_are_not_taken_for_cut_ones(spell, ending, validates_every):
    random = Random(0)
    typical = {"timing_s/gen": 100, "timing_s/ref": 10, "timing_s/update_actor": 50, "timing_s/step": 170}
    for count in (2, 3, 7, 12, 300):
        lines = []
        for step in range(1, count + 1):
            metrics = typical | {ending: 170} | ({"val-core/acc": 0.5} if step % validates_every == 0 else {})
            lines.append(
                verl_line(
                    step, {key: spell(size * random.uniform(0.9, 1.1)) for key, size in metrics.items()}
                )
            )
        assert observed("".join(lines))["steps"] == count


def test_verls_last_keys_may_change_order_at_a_restart():
    """It takes them from a set."""
    orders = [("gen", "adv", "ref")] * 9 + [("ref", "gen", "adv")] * 3
    log = "".join(
        verl_line(
            step, {"timing_s/step": 99 + step} | {f"timing_per_token_ms/{key}": 1 / step for key in keys}
        )
        for step, keys in enumerate(orders, 1)
    )
    assert observed(log) == {"steps": 12, "step_time_s": 105.5}


def test_the_samples_that_a_console_prints_are_neither_cut_lines_nor_other_runs():
    calls = [{"name": tool, "step": 1, "reward": 0} for tool in ("search", "answer")]
    sample = jsonl(calls) + '{"step": 1, "thought": "' + "so " * 999 + "\n"
    assert observed(5 * sample + console(attempt(1, 3, 100))) == {"steps": 3, "step_time_s": 102}


@pytest.mark.parametrize("count", [1, 2, 7])
def test_narrow_lines_that_lost_the_step_time_are_refused(count):
    lines = CONSOLES["verl_critic.log"].replace("(TaskRunner pid=4101) ", "").splitlines(True)[:count]
    for width in range(1, 100):
        with pytest.raises(InputError):
            observed(cut("".join(lines), width))


def test_a_sampled_history_of_sparse_rows():
    rows = [
        {"_step": 3, "rollout/step": 0, "train/step": None, "perf/step_time": 90, "perf/rollout_time": None},
        {"_step": 20, "rollout/step": 5, "train/step": None, "perf/step_time": None, "perf/rollout_time": 60},
        {
            "_step": 23,
            "rollout/step": 5,
            "train/step": None,
            "perf/step_time": 100,
            "perf/rollout_time": None,
        },
    ]
    assert (
        observed(jsonl(rows)) == observed(table(rows)) == {"steps": 2, "step_time_s": 95, "generation_s": 60}
    )
