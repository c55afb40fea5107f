"""Two settings under the same draws, and what a result's speed is held against."""

import pytest
from fastapi.testclient import TestClient
from pytest import approx

from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, simulate
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.factors import Factors
from halfbyte.simulator.result.comparison import compare
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.result.words import FIELDS, field_of, spell_duration
from halfbyte.simulator.throughput.fitted_run import config_of
from tests.simulator.logs import made_up

SMALL = {"steps": 40, "batch_size": 16}


def compared(knobs, baseline=None):
    runs = (predict(Config(**SMALL | each)) for each in (knobs, baseline or {}))
    return compare(*runs, shipped_profile())


def test_shared_error_cancels_so_a_ratio_is_known_better_than_either_side():
    low, high = compared({"off_policy": 2})["ratio_range"]
    slowest, fastest = simulate(Config(**SMALL))["ranges"]["tokens_per_s"]
    assert high / low < (fastest / slowest) ** 0.5


def test_only_a_range_that_leaves_out_no_gain_is_called():
    assert compared({"seed": 1})["call"] == "too close to call"
    assert compared({"seed": 1})["words"].endswith("too close to call")
    assert compared({"max_concurrent": 2})["call"] == "slower"
    assert compared({}, {"max_concurrent": 2})["call"] == "faster"


def test_swapping_the_sides_inverts_the_comparison():
    knobs = {"rollout_format": "nvfp4", "off_policy": 4}
    one, other = compared(knobs), compared({}, knobs)
    assert [1 / end for end in reversed(one["ratio_range"])] == approx(other["ratio_range"], rel=1e-3)
    assert [-end for end in reversed(one["risk_change_range"])] == approx(other["risk_change_range"])


def test_a_knob_that_bears_only_on_risk_leaves_no_doubt_about_the_speed():
    found = compared({"learning_rate": 1e-5, "steps": 400}, {"steps": 400})
    assert (found["call"], found["ratio_range"]) == ("the same speed", [1, 1])
    assert 0 <= found["risk_change_range"][0] < found["risk_change"] < found["risk_change_range"][1]


def test_the_verdict_leads_with_the_gain_over_colocated():
    result = simulate(Config(**SMALL))
    summary, gain = result["summary"], result["gain"]
    assert gain["ratio"] == summary["speedup_over_colocated"] != summary["speedup"]
    assert f"{gain['ratio']:.2f} times the speed of colocated synchronous BF16" in result["verdict"]
    assert simulate(Config(**SMALL, placement="colocated"))["gain"]["call"] == "the same speed"


def test_with_a_fit_it_leads_with_the_gain_over_that_run():
    profile = made_up.with_factors(Factors(sampling=1.5))
    own = config_of(profile.fitted_run)
    before, after = (simulate(each, profile) for each in (own, own.replace(off_policy=3)))
    assert "at the speed of your fitted run" in before["verdict"]
    assert after["gain"]["ratio"] == after["summary"]["tokens_per_s"] / before["summary"]["tokens_per_s"]
    assert "colocated" in simulate(own.replace(model="qwen2.5-1.5b"), profile)["gain"]["over"]


def test_the_route_compares_each_setting_with_the_body_and_says_why_one_is_refused():
    client = TestClient(create_app(), base_url="http://localhost")
    settings = [SMALL | {"off_policy": 2}, {"minibatches": 64}]
    found, refused = client.post("/api/compare", json=SMALL | {"settings": settings}).json()["comparisons"]
    assert found == compared({"off_policy": 2})
    assert "only 32 prompts" in refused["refusal"]
    assert client.post("/api/compare", json={"settings": [1]}).status_code == 422


def test_every_figure_of_a_summary_has_words():
    assert simulate(Config(**SMALL))["summary"].keys() == FIELDS.keys()
    assert field_of("step_time_s").spell_range([90, 150]) == "90 to 150 s"
    assert field_of("duration_s").spell_range([36_000, 432_000]) == "10 h to 5 days"


@pytest.mark.parametrize(("time_s", "words"), [(0.25, "0.25 s"), (233.4, "233 s"), (1800, "30 min")])
def test_a_duration_takes_the_unit_that_suits_it(time_s, words):
    assert spell_duration(time_s) == words


def test_a_change_of_format_alone_is_compared_on_the_same_replicas():
    bf16 = Config(model="qwen2.5-7b", placement="colocated", sampler_tp=4, horizon=1024, steps=10)
    before, after = (simulate(bf16.replace(rollout_format=name))["summary"] for name in ("bf16", "fp8"))
    assert after["speedup"] == pytest.approx(after["tokens_per_s"] / before["tokens_per_s"])
