"""The shipped study, and what the simulator takes from it."""

import copy

import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.data import TUNED_STABILITY
from halfbyte.simulator.lab.comparison import is_held_out, shipped_study
from halfbyte.simulator.lab.design import SEEDS, SETTINGS
from halfbyte.simulator.lab.results import summarize
from halfbyte.simulator.lab.setup import lab_config, lab_timing, token_lags
from halfbyte.simulator.stability.constants import CONSTANTS
from halfbyte.simulator.tuning import lab_scale as fitting

pytestmark = pytest.mark.slow


def records(rewards, norms=None):
    rest = dict.fromkeys(("logprob_gap", "kl", "entropy", "effective_sample_share"), 0.1)
    pairs = zip(rewards, norms or [1.0] * len(rewards), strict=True)
    return [{"reward": reward, "gradient_norm": norm} | rest for reward, norm in pairs]


def test_the_shipped_study_is_of_todays_design():
    shipped = shipped_study()["settings"]
    assert [(each["name"], each["knobs"]) for each in shipped] == [
        (each.name, each.knobs) for each in SETTINGS
    ]
    assert {len(each["seeds"]["final_reward"]) for each in shipped} == {SEEDS}


def test_a_collapse_is_a_window_under_half_of_the_best():
    assert summarize(records([0.8] * 20 + [0.1] * 20))["collapse_step"] == 26
    assert summarize(records([0.8] * 20 + [0.0] * 4 + [0.8] * 16))["collapse_step"] is None


def test_a_spike_is_relative_to_the_steps_that_had_a_gradient():
    assert summarize(records([0.5] * 10, [0.0] * 6 + [1.0, 1.0, 1.0, 4.0]))["spike_share"] == 0.1


def test_lags_follow_the_engine():
    assert set(token_lags(lab_timing(lab_config(Config(off_policy=0))))) == {(0, 0)}
    lags = token_lags(lab_timing(lab_config(Config(off_policy=4))))
    assert all(0 <= last <= first <= 4 for first, last in lags)
    assert lags[-1][0] == pytest.approx(4, abs=0.5)


def test_the_scale_is_fitted_without_the_held_out_settings(monkeypatch):
    study = copy.deepcopy(shipped_study())
    for index, setting in enumerate(study["settings"]):
        if is_held_out(index):
            setting["curves"] = None
            setting["seeds"]["final_reward"] = [-reward for reward in setting["seeds"]["final_reward"]]
    monkeypatch.setattr(fitting, "shipped_study", lambda: study)
    found = fitting.tune_lab(CONSTANTS)
    assert found["scale"] == pytest.approx(TUNED_STABILITY["lab"]["scale"], rel=0.05)
    assert -found["rank_correlation"] == pytest.approx(TUNED_STABILITY["lab"]["rank_correlation"], abs=0.03)
