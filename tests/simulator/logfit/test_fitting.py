"""Factors hidden in a simulated log come back, and those that a log can't show stay as they were."""

import numpy as np
import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.frameworks import observe
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.profile.factors import Factors
from halfbyte.simulator.result.prediction import predict
from tests.simulator.logs.made_up import (
    plain_csv,
    read,
    simulated_steps,
    verl_console,
    verl_line,
    with_factors,
)

SMALL = {"steps": 120, "batch_size": 16}
GENERIC = SMALL | {"framework": "generic", "placement": "split"}  # Whoever's names the made-up log uses.
SCHEDULES = {
    "synchronous": {"off_policy": 0},
    "colocated": {"placement": "colocated"},
    "one step off": {"off_policy": 1},
    "four steps off": {"off_policy": 4},
    "rare weight syncs": {"off_policy": 4, "sync_interval": 4, "sync_mode": "drain"},
    "colocated with a lag": {"placement": "colocated", "off_policy": 2},
}
TIMERS = ["step_time_s", "generation_s", "train_s", "sync_s", "kl"]


def fit(log, config, profile=None):
    return fit_run(observe([read(log)]), config, profile)


def balanced(config, train_share, **others):
    """Factors under which training takes this share of the time that sampling does, whatever the constants."""
    summary = predict(config).summary
    training = train_share * summary["generation_s"] / summary["train_s"]
    return Factors(**{"sampling": 1.3, "training": 1.3 * training, "push": 3, "mismatch": 2} | others)


def hidden_factors(config, train_share=0.4):
    return balanced(config, train_share, overhead_s=0.15 * predict(config).summary["generation_s"])


def assert_recovered(outcome, hidden, names):
    expected = {name: getattr(hidden, name) for name in names}
    assert outcome.profile.fit.model_dump(include=set(names)) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_hidden_factors_are_recovered_from_a_frameworks_log(schedule):
    config = Config(**GENERIC | SCHEDULES[schedule])
    hidden = hidden_factors(config)
    outcome = fit(verl_console(simulated_steps(config, hidden)), config)
    assert_recovered(outcome, hidden, Factors.model_fields)
    assert outcome.report["undetermined"] == []
    assert {finding["topic"] for finding in outcome.report["findings"]} <= {"factor"}


@pytest.mark.parametrize("schedule", ["synchronous", "colocated", "colocated with a lag", "four steps off"])
def test_hidden_factors_are_recovered_from_the_summarys_figures(schedule):
    config = Config(**SMALL, **SCHEDULES[schedule])
    hidden = balanced(config, 2, overhead_s=predict(config).summary["generation_s"])
    outcome = fit(plain_csv(simulated_steps(config, hidden), [*TIMERS, "mean_staleness"]), config)
    assert_recovered(outcome, hidden, Factors.model_fields)


@pytest.mark.parametrize("train_share", [0.8, 1.2, 2])
def test_without_wait_or_staleness_sampling_is_right_or_the_other_explanation_is_given(train_share):
    config = Config(**SMALL, off_policy=4)
    hidden = balanced(config, train_share, overhead_s=predict(config).summary["generation_s"])
    sampling = fit(plain_csv(simulated_steps(config, hidden), TIMERS), config).report["factors"]["sampling"]
    is_right = abs(sampling["value"] - hidden.sampling) < max(sampling["margin"], 0.05 * hidden.sampling)
    assert is_right or "faster samplers would fit as well" in sampling["basis"]


def test_checkpoints_and_a_slow_start_do_not_move_the_fit():
    config = Config(**GENERIC, off_policy=4)
    rows = simulated_steps(config, hidden := hidden_factors(config))
    for row in rows[4::5]:
        row["step_time_s"] += 6 * rows[-1]["generation_s"]
    rows[0] = {field: 5 * value for field, value in rows[0].items()}
    assert_recovered(fit(verl_console(rows), config), hidden, Factors.model_fields)


def test_overhead_that_hides_behind_the_samplers_is_left_alone():
    config = Config(**SMALL, off_policy=8, max_concurrent=16)
    hidden = balanced(config, 0.2, overhead_s=1)
    outcome = fit(plain_csv(simulated_steps(config, hidden), TIMERS), config)
    assert outcome.report["undetermined"] == ["overhead_s"]
    assert outcome.profile.fit.overhead_s == 0
    assert_recovered(outcome, hidden, ["sampling", "training", "push", "mismatch"])


def test_samplers_that_never_hold_the_trainer_up_are_left_alone_or_bounded():
    config = Config(**GENERIC, off_policy=4)
    outcome = fit(verl_console(simulated_steps(config, balanced(config, 6))), config)
    assert (outcome.report["undetermined"], outcome.profile.fit.sampling) == (["sampling"], 1)

    fast = balanced(config, 0.4, sampling=0.1, push=1)
    sampling = fit(verl_console(simulated_steps(config, fast)), config).report["factors"]["sampling"]
    assert sampling["status"] == "at most"
    assert 0.1 < sampling["value"] < 1


def test_what_the_log_lacks_keeps_the_profiles_value():
    earlier = Factors(sampling=2, training=3, push=4, overhead_s=5, mismatch=6)
    profile = with_factors(earlier)
    config = Config(**SMALL)
    outcome = fit(f"train_s\n{predict(config).summary['train_s'] * 1.5}\n", config, profile)
    assert outcome.profile.fit == earlier.model_copy(update={"training": 1.5})
    assert outcome.profile.terms == profile.terms
    assert outcome.report["undetermined"] == ["sampling", "push", "overhead_s", "mismatch"]


@pytest.mark.parametrize("field", ["step_time_s", "tokens_per_s", "tokens_per_s_per_gpu"])
def test_a_step_time_alone_gives_one_factor_for_both_sides(field):
    config = Config(**SMALL)
    slower = Factors(sampling=1.6, training=1.6)
    logged = predict(config, with_factors(slower)).summary[field]
    outcome = fit(f"{field}\n{logged}\n", config)
    assert_recovered(outcome, slower, Factors.model_fields)
    assert outcome.profile.fit.sampling == outcome.profile.fit.training
    assert "share one factor" in outcome.report["warnings"][0]


def test_a_colocated_run_can_have_less_overhead_than_the_model():
    outcome = fit(
        "step_time_s,generation_s,train_s,sync_s\n17,10,5,2\n", Config(**SMALL, placement="colocated")
    )
    assert outcome.report["predicted"]["step_time_s"] == pytest.approx(17, rel=0.02)
    split = Config(**SMALL, off_policy=0)
    summary = predict(split, outcome.profile).summary
    assert summary["step_time_s"] >= 0.99 * (summary["generation_s"] + summary["train_s"] + summary["sync_s"])


def test_the_gap_gives_the_level_where_there_is_no_kl():
    config = Config(**SMALL)
    outcome = fit(f"logprob_gap\n{2 * predict(config).summary['logprob_gap']}\n", config)
    assert outcome.profile.fit.mismatch == pytest.approx(4, rel=1e-3)


def test_the_logs_length_and_schedule_fill_in_only_what_was_not_set():
    config = Config(**GENERIC, off_policy=0, mean_response_tokens=1500)
    log = verl_console(simulated_steps(config, hidden := hidden_factors(config)))
    outcome = fit(log, Config(**GENERIC))
    assert [entry["knob"] for entry in outcome.report["adopted"]] == ["off_policy", "mean_response_tokens"]
    assert outcome.config.mean_response_tokens == pytest.approx(1500, rel=0.03)
    assert_recovered(outcome, hidden, Factors.model_fields)

    told = fit(log, Config(**GENERIC, off_policy=2, mean_response_tokens=3000))
    assert told.report["adopted"] == []
    fixes = [finding["fix"] for finding in told.report["findings"] if finding["fix"]]
    assert fixes == [{"off_policy": 0}, {"mean_response_tokens": pytest.approx(1500, rel=0.03)}]


def test_a_log_of_the_first_steps_of_a_run_whose_lengths_grow():
    config = Config(**SMALL, off_policy=0, length_growth=3, mean_response_tokens=1000)
    rows = simulated_steps(config, hidden := hidden_factors(config))[:60]
    outcome = fit(
        plain_csv(rows, ["generation_s", "mean_response_tokens"]), config.replace(mean_response_tokens=None)
    )
    assert outcome.config.mean_response_tokens == pytest.approx(1000, rel=0.05)
    assert_recovered(outcome, hidden, ["sampling"])


def test_a_factor_far_from_one_is_a_finding():
    config = Config(**SMALL)
    summary = predict(config).summary
    report = fit(f"sync_s,train_s\n{4 * summary['sync_s']},{1.1 * summary['train_s']}\n", config).report
    (warning,) = report["warnings"]
    assert "weight syncs take 4 times the usual" in warning
    assert "doesn't describe the run" in warning


def test_timers_that_no_factors_reproduce_are_a_finding():
    report = fit("step_time_s,generation_s,train_s\n100,95,90\n", Config(**SMALL, off_policy=0)).report
    assert "miss" in [finding["topic"] for finding in report["findings"]]


def test_the_mismatch_level_comes_from_before_a_rise():
    config = Config(**SMALL)
    kl = 2 * predict(config).summary["kl"] * 2 ** (np.maximum(np.arange(150) - 50, 0) / 20)
    kl *= np.random.default_rng(0).lognormal(0, 0.1, 150)
    outcome = fit(plain_csv([{"kl": value} for value in kl]), config)
    assert outcome.report["warnings"][0].startswith("Alarm")
    assert outcome.report["rise_step"] == pytest.approx(50, abs=10)
    assert outcome.profile.fit.mismatch == pytest.approx(2, rel=0.05)


def verl_log(steps, changes=lambda step: {}, outside=()):
    """Synchronous. The step's timer holds every other, and 3 s more, unless that is `outside` it."""
    lines = []
    for step in range(1, steps + 1):
        figures = {
            "gen": 100 + step % 3,
            "old_log_prob": 10,
            "update_actor": 40,
            "update_weights": 5,
        } | changes(step)
        timers = {name: time_s for name, time_s in figures.items() if "/" not in name}
        timers["step"] = 3 + sum(time_s for name, time_s in timers.items() if name not in outside)
        others = {name: value for name, value in figures.items() if "/" in name}
        lines.append(
            verl_line(
                step,
                others | {f"timing_s/{name}": time_s for name, time_s in timers.items() if name != "untimed"},
            )
        )
    return "".join(lines)


def adopted(outcome):
    return {entry["knob"]: entry["value"] for entry in outcome.report["adopted"]}


@pytest.mark.parametrize("outside", [(), ("testing",)])
def test_pauses_and_growing_lengths_count_in_the_duration(outside):
    def changes(step):
        scale = 1 + step / 40
        pauses = {"save_checkpoint": 300} if step % 10 == 0 else {}
        pauses |= {"testing": 120} if step % 5 == 0 else {}
        return {
            "gen": 100 * scale,
            "update_actor": 40 * scale,
            "response_length/mean": 1000 * scale,
            "reward": 8,
        } | pauses

    outcome = fit(verl_log(40, changes, outside), Config(batch_size=16))
    expected = {
        "checkpoint_every": 10,
        "checkpoint_s": 300,
        "eval_every": 5,
        "eval_s": 120,
        "reward_s": 8,
        "steps": 40,
    }
    assert adopted(outcome).items() >= expected.items()
    assert outcome.config.length_growth == pytest.approx(2 / 1.025, rel=0.01)
    true_s = sum(140 * (1 + step / 40) + 26 for step in range(1, 41)) + 4 * 300 + 8 * 120
    assert outcome.report["predicted"]["duration_s"] == pytest.approx(true_s, rel=0.04)


def test_a_regular_pause_without_a_timer_is_kept_and_a_chance_one_is_not():
    regular = fit(verl_log(30, lambda step: {"untimed": 200} if step % 10 == 0 else {}), Config(**SMALL))
    assert (regular.config.checkpoint_every, regular.config.checkpoint_s) == (10, 200)
    chance = fit(verl_log(30, lambda step: {"untimed": 200} if step in (7, 11) else {}), Config(**SMALL))
    assert (chance.config.checkpoint_every, chance.report["steady"]["step_time_s"]) == (
        0,
        pytest.approx(159, abs=1),
    )


def test_an_outlier_in_one_part_takes_its_whole_step_out():
    report = fit(
        verl_log(20, lambda step: {"gen": 900, "update_actor": 44} if step == 9 else {}), Config(**SMALL)
    ).report
    steady = report["steady"]
    assert steady["train_s"] == 50
    assert steady["step_time_s"] == pytest.approx(
        steady["generation_s"] + steady["train_s"] + steady["sync_s"] + 3
    )
    assert "step 9." in report["notes"][-1]


def test_what_the_log_shows_fills_in_what_was_left_out():
    shown = {
        "ref": 9,
        "values": 9,
        "response_length/mean": 9000,
        "response_length/max": 20480,
        "prompt_length/mean": 1500,
    }
    log = verl_log(5, lambda step: shown)
    outcome = fit(log, Config(steps=20, batch_size=16))
    expected = {
        "framework": "verl",
        "critic": True,
        "reference_model": True,
        "horizon": 20480,
        "prompt_tokens": 1500,
    }
    expected |= {"mean_response_tokens": 9000, "off_policy": 0, "placement": "colocated"}
    assert outcome.config.model_dump().items() >= expected.items()
    told = fit(log, Config(steps=20, batch_size=16, critic=False, mean_response_tokens=9000))
    assert [finding["fix"] for finding in told.report["findings"] if finding["fix"]] == [{"critic": True}]


def test_a_sync_that_has_no_timer_does_not_lengthen_the_step():
    log = verl_line(1, {"timing_s/gen": 30, "timing_s/update_actor": 10, "timing_s/step": 40})
    assert fit(log, Config(**SMALL)).report["predicted"]["step_time_s"] == pytest.approx(40, rel=0.02)


def test_a_large_unknown_timer_is_a_warning():
    report = fit(verl_log(3, lambda step: {"judge": 50}), Config(**SMALL)).report
    assert any("timing_s/judge (50 s)" in warning for warning in report["warnings"])


def test_a_collapse_to_empty_responses_changes_no_knob():
    def changes(step):
        length, longest, reward = (3000, 8192, 0.6) if step < 20 else (1, 1, 0)
        return {"response_length/mean": length, "response_length/max": longest, "critic/score/mean": reward}

    outcome = fit(verl_log(60, changes), Config(**SMALL))
    assert (outcome.config.horizon, outcome.config.mean_response_tokens, outcome.config.length_growth) == (
        8192,
        3000,
        1,
    )
    assert "has collapsed" in outcome.report["verdict"]
    (known,) = outcome.profile.known_runs
    assert (known.collapsed, known.steps) == (True, pytest.approx(22, abs=3))
    (known,) = fit(verl_log(19, changes), Config(**SMALL)).profile.known_runs
    assert (known.collapsed, known.steps) == (False, 19)
    assert not any(finding["fix"] for finding in outcome.report["findings"])
