"""Factors hidden in a simulated log come back, and those that a log can't show stay as they were."""

import numpy as np
import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.frameworks import observe
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.logfit.rise import find_rise
from halfbyte.simulator.profile.factors import Factors
from halfbyte.simulator.result.prediction import predict
from tests.simulator.logs.made_up import plain_csv, read, simulated_steps, verl_console, with_factors

SMALL = {"steps": 120, "batch_size": 16}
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
    config = Config(**SMALL, **SCHEDULES[schedule])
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
    config = Config(**SMALL, off_policy=4)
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
    config = Config(**SMALL, off_policy=4)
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
    config = Config(**SMALL, off_policy=0, mean_response_tokens=1500)
    log = verl_console(simulated_steps(config, hidden := hidden_factors(config)))
    outcome = fit(log, Config(**SMALL))
    assert [entry["knob"] for entry in outcome.report["adopted"]] == ["off_policy", "mean_response_tokens"]
    assert outcome.config.mean_response_tokens == pytest.approx(1500, rel=0.03)
    assert_recovered(outcome, hidden, Factors.model_fields)

    told = fit(log, Config(**SMALL, off_policy=2, mean_response_tokens=3000))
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


def rise_in(values, field="kl"):
    return find_rise(observe([read(plain_csv([{field: value} for value in values]))]), slice(1, None))


def noisy(values, seed, sigma, memory=0.0):
    shocks = np.random.default_rng(seed).normal(0, sigma * (1 - memory**2) ** 0.5, len(values))
    for index in range(1, len(shocks)):
        shocks[index] += memory * shocks[index - 1]
    return values * np.exp(shocks)


def test_an_exponential_rise_is_a_warning_and_the_level_comes_from_before_it():
    config = Config(**SMALL)
    level = 2 * predict(config).summary["kl"]
    kl = noisy(level * 2 ** (np.maximum(np.arange(150) - 50, 0) / 20), seed=0, sigma=0.1)
    outcome = fit(plain_csv([{"kl": value} for value in kl]), config)
    assert "exponential rise" in outcome.report["warnings"][0]
    assert outcome.report["rise_step"] == pytest.approx(50, abs=10)
    assert outcome.profile.fit.mismatch == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("steps", "flat", "doubling"), [(16, 8, 2), (60, 40, 8), (400, 340, 25), (400, 0, 60)]
)
def test_rises_are_found_early_and_late(steps, flat, doubling):
    for seed in range(10):
        kl = noisy(1e-3 * 2 ** (np.maximum(np.arange(steps) - flat, 0) / doubling), seed, sigma=0.1)
        assert rise_in(kl).doubling_steps == pytest.approx(doubling, rel=0.4)
        assert rise_in(kl**0.5, "logprob_gap").doubling_steps == pytest.approx(2 * doubling, rel=0.4)


def test_a_rise_that_has_ended_in_a_collapse_still_counts():
    kl = np.minimum(1e-3 * 2 ** (np.maximum(np.arange(600) - 100, 0) / 20), 1)
    assert rise_in(noisy(kl, seed=0, sigma=0.2)).doubling_steps == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize(("sigma", "memory"), [(0.1, 0), (0.5, 0), (0.25, 0.9)])
def test_flat_logs_raise_no_alarm_however_noisy(sigma, memory):
    for seed in range(90):
        kl = noisy(np.full((10, 40, 200)[seed % 3], 1e-3), seed, sigma, memory)
        kl[-1 - seed % 7] *= 50  # A spike, also at the very end.
        rise = rise_in(kl)
        assert rise is None or rise.doubling_steps is None


def test_a_signed_estimate_around_a_low_level_raises_no_alarm():
    for seed in range(50):
        assert rise_in(np.random.default_rng(seed).normal(1e-3, 2e-3, 60)) is None


@pytest.mark.parametrize("shape", [np.repeat([1, 6], 50), np.linspace(1, 5, 100)])
def test_a_jump_or_an_even_climb_is_noticed_but_not_called_exponential(shape):
    assert rise_in(noisy(1e-3 * shape, seed=0, sigma=0.05)).doubling_steps is None
