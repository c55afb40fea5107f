import json
import re
from datetime import datetime, timedelta

import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.plan import plan, read_question, stream_plan
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal
from tests.simulator.plan.grid import Grid

START = Config(model="qwen3-8b", steps=16, batch_size=16, mean_response_tokens=3000, gpu="h100")
FIX = [name for name in SEARCHED_KNOBS if name not in ("placement", "sampler_gpus")]
BEGIN = "2027-03-01T23:59+00:00"


def planned(config=START, fix=FIX, goal=None, **terms):
    question = read_question(config, **{"max_gpus": 24, "begin": BEGIN} | terms)
    return plan(config, question, fix=fix, goal=goal)


@pytest.fixture(scope="module")
def grid():
    return Grid(START, {"h100": 2.5, "gb200": 7}, 16, {"off_policy": [0, 2]})


@pytest.mark.slow
@pytest.mark.parametrize("minimize", ["cost", "gpus", "time"])
def test_a_plan_is_within_3_percent_of_the_best_on_a_grid(grid, minimize):
    assert 0.999 <= grid.plan_over_best(minimize) <= 1.03


def test_a_plans_figures_are_those_of_simulate_with_its_pauses_at_the_users_price():
    start = START.replace(checkpoint_every=4, checkpoint_s=500, eval_every=8, eval_s=1000)
    answer = planned(start, deadline="1d", prices=[("h200", 3.5)])
    best = json.loads(json.dumps(answer, allow_nan=False))["best"]
    result = simulate(start.replace(**best["knobs"]))
    assert best["config"] == result["config"]
    assert best["duration_s"] == result["summary"]["duration_s"] > 4000
    assert best["ranges"]["duration_s"] == pytest.approx(result["ranges"]["duration_s"])
    hours = best["config"]["gpus"] / 3600
    assert best["cost_usd"] == pytest.approx(3.5 * hours * best["duration_s"])
    assert best["ranges"]["cost_usd"] == pytest.approx(
        [3.5 * hours * s for s in best["ranges"]["duration_s"]]
    )
    assert best["finish"] == str(
        (datetime.fromisoformat(BEGIN) + timedelta(seconds=best["duration_s"])).date()
    )
    assert answer["options"][answer["pick"]] == best
    assert all(each["config"]["gpus"] == 8 * each["nodes"] for each in answer["options"])


@pytest.mark.slow
def test_the_chance_agrees_with_the_range_and_more_confidence_takes_more_gpus():
    smallest = planned(prices=[("h100", 1)], minimize="gpus")["best"]
    terms = {"deadline": smallest["ranges"]["duration_s"][1], "prices": [("h100", 1)], "minimize": "gpus"}
    usual, surer = planned(**terms)["best"], planned(**terms, confidence=0.92)["best"]
    assert (usual["nodes"], usual["on_time_chance"]) == (1, pytest.approx(0.9, abs=0.002))
    assert surer["nodes"] > 1 and surer["on_time_chance"] >= 0.92


def test_with_gpus_to_spare_and_no_price_the_users_setting_stays():
    best = planned(START.replace(gpus=8), deadline="30d")["best"]
    assert (best["nodes"], best["changes"], best["cost_usd"]) == (1, {}, None)


@pytest.mark.slow
def test_every_change_is_listed_and_locks_hold():
    start = START.replace(sampler_gpus=10, off_policy=0)
    fix = [name for name in SEARCHED_KNOBS if name not in ("placement", "kv_format")]
    for each in planned(start, fix, prices=[("h100", 1)])["options"]:
        assert each["changes"] == {"kv_format": "fp8"}
        assert (each["config"]["sampler_gpus"], each["config"]["placement"]) == (10, "split")
    assert [each["config"]["gpus"] for each in planned(fix=[*FIX, "gpus"])["options"]] == [16]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "aim"), [({"deadline": "1s"}, "duration_s"), ({"budget": 0.01}, "cost_usd")]
)
def test_with_no_feasible_plan_the_closest_is_named(terms, aim):
    answer = planned(prices=[("h100", 2)], **terms)
    assert answer["best"] is None and not any(each["feasible"] for each in answer["options"])
    assert answer["nearest"][aim] <= 1.03 * min(each[aim] for each in answer["options"])
    assert f"The closest is {answer['nearest']['label']}, which needs" in answer["verdict"]
    needed = re.search("needs (.*) for that", answer["verdict"])[1]
    assert planned(prices=[("h100", 2)], **dict.fromkeys(terms, needed))["best"]


def test_no_plan_passes_the_risk_limit():
    answer = planned(START.replace(learning_rate=1e-3, assume_bf16_holds=False), goal=Goal(max_risk=0.01))
    assert answer["best"] is None and answer["nearest"]["collapse_risk"] > 0.01
    assert "collapse risk" in answer["verdict"]


@pytest.mark.parametrize(
    ("config", "most", "cause"),
    [(START, 4, "whole nodes"), (START.replace(model="deepseek-v3"), 8, "starts on")],
)
def test_what_can_never_start_is_refused(config, most, cause):
    with pytest.raises(InputError, match=cause):
        planned(config, max_gpus=most)


def test_a_locked_size_above_the_most_that_can_be_had_is_refused():
    with pytest.raises(InputError, match="fixed at 16, above max_gpus"):
        planned(fix=[*FIX, "gpus"], max_gpus=8)


def test_samplers_that_are_locked_at_a_whole_node_get_another_for_the_trainer():
    config = planned(START.replace(sampler_gpus=8), [*FIX, "sampler_gpus"])["best"]["config"]
    assert (config["gpus"], config["sampler_gpus"]) == (16, 8)


def test_the_first_event_has_a_plan_and_progress_never_falls():
    events = list(stream_plan(START, read_question(START, max_gpus=16), fix=FIX))
    assert events[0]["leader"]["nodes"] == 1
    assert [each["progress"] for each in events] == sorted(each["progress"] for each in events)
