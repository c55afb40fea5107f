"""The alarm sounds on each shape of collapse, and on nothing that a healthy run does."""

from dataclasses import replace

import numpy as np
import pytest

from halfbyte.simulator.frameworks import observe
from halfbyte.simulator.logfit.signals import find_signs
from tests.simulator.logs.made_up import plain_csv, read

STEPS = np.arange(200)
HEALTHY = {
    "reward": 0.7 - 0.5 * np.exp(-STEPS / 40),
    "entropy": 0.1 + np.exp(-STEPS / 15),
    "mean_response_tokens": 500 + 25.0 * STEPS,
    "truncated_share": 0.3 * (STEPS / 200) ** 2,
    "gradient_norm": 0.2 + STEPS / 1000,
    "kl": 6e-4 + 3e-6 * STEPS,
    "effective_sample_share": np.full(200, 0.65),
    "clipped_share": np.full(200, 0.002),
}


def noisy(values, seed, sigma, memory=0.0):
    shocks = np.random.default_rng(seed).normal(0, sigma * (1 - memory**2) ** 0.5, len(values))
    for index in range(1, len(shocks)):
        shocks[index] += memory * shocks[index - 1]
    return values * np.exp(shocks)


def run_of(**curves):
    rows = [dict(zip(curves, row, strict=True)) for row in zip(*curves.values(), strict=True)]
    return observe([read(plain_csv(rows))])


def alarms_in(lag=0, **curves):
    return {alarm.signal: alarm for alarm in find_signs(run_of(**curves), lag)[0]}


def healthy(seed=0):
    return {
        field: noisy(values, [seed, index], 0.08) for index, (field, values) in enumerate(HEALTHY.items())
    }


def changed(values, by, start=150, over=20):
    return values * by ** np.clip((np.arange(len(values)) - start) / over, 0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_run_that_learns_raises_no_alarm_at_any_step(seed):
    run = run_of(**healthy(seed))
    assert [step for step in range(1, 201, 3) if find_signs(run.until(step), 0)[0]] == []


@pytest.mark.parametrize(
    ("field", "by"),
    [
        ("kl", 11),
        ("reward", 0.6),
        ("entropy", 8),
        ("gradient_norm", 20),
        ("mean_response_tokens", 0.05),
        ("effective_sample_share", 0.2),
        ("clipped_share", 80),
    ],
)
def test_any_one_signal_is_enough_if_it_moves_far(field, by):
    curves = healthy()
    alarms = alarms_in(**curves | {field: changed(curves[field], by)})
    assert list(alarms) == [field]
    assert 135 <= alarms[field].since_step <= 162


def test_two_weak_signs_are_an_alarm_and_one_is_not():
    curves = healthy()
    entropy, gradient = changed(curves["entropy"], 2.2), changed(curves["gradient_norm"], 2.5)
    assert alarms_in(**curves | {"entropy": entropy}) == {}
    assert set(alarms_in(**curves | {"entropy": entropy, "gradient_norm": gradient})) == {
        "entropy",
        "gradient_norm",
    }


@pytest.mark.parametrize(
    ("steps", "flat", "doubling"), [(16, 8, 2), (60, 36, 8), (400, 330, 25), (400, 0, 60)]
)
def test_a_rise_of_mismatch_is_found_early_and_late(steps, flat, doubling):
    for seed in range(5):
        kl = noisy(1e-3 * 2 ** (np.maximum(np.arange(steps) - flat, 0) / doubling), seed, sigma=0.1)
        assert alarms_in(kl=kl)
        assert alarms_in(logprob_gap=(kl / 3) ** 0.5)


def test_an_alarm_stands_after_the_collapse_and_clears_after_a_recovery():
    reward = noisy(np.repeat([0.6, 0.05], [50, 500]), seed=0, sigma=0.1)
    alarm = alarms_in(reward=reward)["reward"]
    assert (alarm.has_halved, alarm.step) == (True, pytest.approx(53, abs=3))
    assert alarms_in(reward=np.append(reward, [0.6] * 20)) == {}
    assert alarms_in(kl=np.minimum(1e-3 * 2 ** (np.maximum(np.arange(600) - 100, 0) / 20), 1))


def test_a_gradients_alarm_clears_when_the_norm_comes_back():
    assert alarms_in(gradient_norm=np.repeat([0.2, 50], 40))
    assert alarms_in(gradient_norm=np.repeat([0.2, 50, 0.2], 40)) == {}


def test_rewards_that_span_zero_are_judged_from_minus_one():
    assert alarms_in(reward=np.repeat([-0.3, 0.04, 0.01], 40)) == {}
    assert alarms_in(reward=np.repeat([-0.3, 0.2, -0.9], 40))["reward"].has_halved


def test_a_gradient_that_stays_nan_is_an_alarm_and_a_skipped_step_is_not():
    assert alarms_in(gradient_norm=[0.3, 0.3, np.nan, np.nan, np.nan])["gradient_norm"].now is None
    assert alarms_in(gradient_norm=[0.3, np.nan, 0.3, 0.3, np.nan]) == {}


@pytest.mark.parametrize(("sigma", "memory"), [(0.1, 0), (0.5, 0), (0.25, 0.9)])
def test_flat_mismatch_raises_no_alarm_however_noisy(sigma, memory):
    for seed in range(60):
        kl = noisy(np.full((10, 40, 200)[seed % 3], 1e-3), seed, sigma, memory)
        kl[-1 - seed % 7] *= 50  # A spike, also at the very end.
        assert alarms_in(kl=kl) == {}


def test_a_signed_estimate_around_a_low_level_raises_no_alarm():
    for seed in range(50):
        assert alarms_in(kl=np.random.default_rng(seed).normal(1e-3, 2e-3, 60)) == {}


def test_mismatch_that_builds_up_with_the_lag_or_settles_after_a_jump_is_no_alarm():
    assert alarms_in(lag=16, kl=3e-4 * np.minimum(np.arange(1, 41), 16)) == {}
    alarms, weak_signs = find_signs(run_of(kl=np.repeat([1e-3, 6e-3], 100)), 0)
    assert (alarms, [sign.signal for sign in weak_signs]) == ([], ["kl"])


def is_quiet(run, lag=0, every=10):
    return not any(find_signs(run.until(step), lag)[0] for step in range(8, len(run.steps), every))


def test_a_slow_drift_over_a_long_run_is_no_alarm():
    drift = 5 ** np.linspace(0, 1, 1200)
    assert is_quiet(
        run_of(kl=noisy(5e-4 * drift, 0, 0.15, 0.8), gradient_norm=noisy(drift, 1, 0.2)), every=40
    )


def test_stale_mismatch_may_grow_while_the_learning_rate_warms_up():
    rates = np.minimum(np.arange(1, 121) / 40, 1)
    run = run_of(kl=noisy(3e-4 + 3e-3 * rates**2, seed=0, sigma=0.1))
    warming = replace(run, series=run.series | {"learning_rate": 1e-6 * rates})
    assert (is_quiet(warming, lag=8), is_quiet(run, lag=8)) == (True, False)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_batchs_rewards_and_idle_gradients_are_no_alarm(seed):
    random = np.random.default_rng(seed)
    chances = 0.98 - 0.93 * np.exp(-np.arange(400) / 100)
    rewards = random.binomial(8, random.beta(chances, 1 - chances, (2, 400))) / 8
    learns = (rewards % 1 > 0).any(axis=0)
    norms = noisy(np.where(learns, 1, 2e-3 * (np.arange(400) > 20)), seed, sigma=0.5)
    assert is_quiet(run_of(reward=rewards.mean(axis=0), gradient_norm=norms))


@pytest.mark.parametrize("held", [5, 100])
def test_a_collapse_is_not_lost_in_the_noise_of_the_rewards_after_it(held):
    after = np.random.default_rng(0).binomial(64, 0.01, 600) / 64
    assert alarms_in(reward=np.append([0.6] * held, after))["reward"].has_halved


def test_mismatch_must_go_further_while_the_weights_of_sequences_hold():
    kl = changed(np.full(200, 0.02), by=6)
    assert alarms_in(kl=kl, effective_sample_share=np.full(200, 0.8)) == {}
    assert list(alarms_in(kl=kl, effective_sample_share=1 / (1 + kl))) == ["kl"]  # That of tokens.
