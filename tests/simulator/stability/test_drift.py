"""The drift equation, and the one account that a result gives of it."""

import math

import numpy as np
import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.stability.drift import COLLAPSE_DRIFT, TIPPING_DRIFT, critical_log_load, grow, time_to
from halfbyte.simulator.stability.forecast import Forecast
from tests.simulator.stability.forecasts import forecast

DOOMED = {"rollout_format": "mxfp4", "quantized_layers": "all_linear", "importance_correction": "none"}


@pytest.mark.parametrize("load", [1.01, 2, 1e6])
def test_the_closed_form_agrees_with_the_integrated_curve(load):
    time = time_to(COLLAPSE_DRIFT, load)
    assert np.expm1(grow(math.log(load), np.array([time]))) == pytest.approx(COLLAPSE_DRIFT, rel=0.005)
    assert critical_log_load(time) == pytest.approx(math.log(load), rel=0.001)


def test_under_its_capacity_drift_settles_where_growth_meets_correction():
    # 3/4 * (1 + 1/3) = 4 * (1/3) / (1 + 1/3)
    assert np.expm1(grow(math.log(3 / 4), np.array([1e3, 1e9]))) == pytest.approx(1 / 3, rel=1e-3)


def test_kl_climbs_and_reward_halves_at_the_collapse_step():
    run = forecast(**DOOMED)
    step, kl, reward = run.summary["collapse_step"], run.series["kl"], run.series["reward"]
    assert reward[step - 1] <= reward.max() / 2 < reward[step - 2]
    assert kl[step - 1] > 30 * run.summary["kl"]
    assert run.series["collapse_risk"][step - 2] < 0.5 <= run.series["collapse_risk"][step - 1]
    assert run.summary["stability_margin"] < 0
    healthy = forecast()
    assert healthy.series["kl"][-1] < 1.3 * healthy.summary["kl"]


def test_minibatches_hasten_a_collapse_far_less_than_their_number():
    one, eight = (forecast(**DOOMED, minibatches=count, batch_size=32 * count) for count in (1, 8))
    assert 1 < one.summary["collapse_step"] / eight.summary["collapse_step"] < 3


@pytest.mark.parametrize("steps", [50, 400])
def test_half_of_the_runs_collapse_at_the_critical_mismatch(steps):
    run = forecast(steps=steps, assume_bf16_holds=False)
    share = run.summary["mismatch"] / run.summary["critical_mismatch"]
    weaker = run.constants.with_values({"capacity_kl": run.constants.drift.capacity_kl * share})
    assert Forecast(run.config, run.profile, run.mismatch.lag, weaker).risk == pytest.approx(0.5, abs=0.001)


def test_a_run_that_has_tipped_says_so():
    steps = forecast(**DOOMED).summary["tipping_step"]
    result = simulate(Config(**DOOMED, off_policy=0, steps=steps))
    assert result["series"]["drift"][-1] >= TIPPING_DRIFT > result["series"]["drift"][-2]
    assert (result["risk"]["tipped"], result["outlook"]) == (True, "edge")
    assert f"has tipped by step {steps}" in result["verdict"]


@pytest.mark.parametrize("name", ["reward", "drift", "kl"])
def test_a_band_holds_its_median(name):
    series = forecast(rollout_format="nvfp4").series
    assert (series[f"{name}_low"] <= series[name]).all() and (series[name] <= series[f"{name}_high"]).all()
    assert series[f"{name}_low"][-1] < series[f"{name}_high"][-1]
