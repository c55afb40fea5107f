"""The search. Runs are small, and what is asserted holds whatever the model's constants are."""

import itertools
import math
import random
import threading

import numpy as np
import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal, confirm, search, stream_search, trials
from halfbyte.simulator.search.goal import Figures
from halfbyte.simulator.search.parallel import LOOKAHEAD, in_parallel
from halfbyte.simulator.search.space import Space
from halfbyte.simulator.throughput.layout import plan_layout
from tests.simulator.search import rivals

pytestmark = pytest.mark.slow

SMALL = Config(steps=60, batch_size=16, group_size=4)
LAGS = {"off_policy": [0, 1, 2, 3, 4, 6, 8, 12]}


@pytest.fixture(scope="module")
def tight():
    """The highest learning rate that leaves half of the margin, so that the risk limit binds."""
    configs = (SMALL.replace(learning_rate=2e-5 * 0.8**power) for power in range(40))
    return next(config for config in configs if predict(config).summary["stability_margin"] > 0.5)


@pytest.fixture(scope="module")
def events(tight):
    return list(stream_search(tight, trials=300))


@pytest.fixture(scope="module")
def answer(events):
    return events[-1]["answer"]


def drawn_configs(space, count=150):
    chance = random.Random(1)
    configs = [point.config for _ in range(count) if (point := space.settle(space.draw(chance)))]
    assert len(configs) > count / 10
    return configs


@pytest.mark.parametrize(
    "lists",
    [
        LAGS | {"sampler_gpus": [2, 3, 4, 6, 8, 10, 12], "sync_interval": [1, 2, 4]},
        {"off_policy": [1, 2, 4, 8], "backward": ["bf16", "dequantized", "quantized"]}
        | {name: ["bf16", "fp8", "nvfp4", "nvfp4_w4a16"] for name in ("rollout_format", "train_format")},
        LAGS | {"placement": ["split", "colocated"], "sampler_tp": [1, 2, 4], "kv_format": ["bf16", "fp8"]},
    ],
    ids=["schedule", "precision", "cluster"],
)
def test_it_nearly_reaches_the_best_of_a_space_without_trying_all_of_it(tight, lists):
    found = rivals.search_within(tight, lists, trials=math.prod(map(len, lists.values())) * 3 // 4)
    assert 0.98 <= rivals.best_speed(found) / rivals.best_by_enumeration(tight, lists) <= 1


def test_it_beats_the_scenarios_and_as_many_random_trials(tight, answer):
    assert rivals.best_speed(answer) > rivals.best_scenario(tight) > 0
    assert rivals.best_speed(answer) > rivals.best_at_random(tight, answer["trials"])


def test_each_result_is_what_simulate_gives(tight, answer):
    for result, point in zip(answer["frontier"], answer["points"], strict=True):
        for config in (Config(**result["config"]), tight.replace(**point["knobs"])):
            assert result == {name: value for name, value in simulate(config).items() if name != "series"}
        assert point["figures"]["tokens_per_s"] == result["summary"]["tokens_per_s"]


def test_the_frontier_trades_risk_for_speed_and_its_last_point_within_the_limit_is_the_best(answer):
    pairs = [
        (each["summary"]["collapse_risk"], each["summary"]["tokens_per_s"]) for each in answer["frontier"]
    ]
    assert all(one[0] < other[0] and one[1] < other[1] for one, other in itertools.pairwise(pairs))
    within = [each for each in answer["frontier"] if each["summary"]["collapse_risk"] <= 0.1]
    assert answer["best"] == within[-1]
    assert answer["nearest"] is None


def test_points_come_one_by_one_before_the_answer(events, answer):
    assert len({str(event["point"]["knobs"]) for event in events[:-1]}) == answer["trials"] <= 300
    progress = [event["progress"] for event in events]
    assert progress == sorted(progress) and progress[-1] == 1
    assert events[0]["leader"]["changes"] == {}


def test_the_same_input_gives_the_same_answer(tight, answer):
    assert search(tight, trials=300) == answer


def test_it_changes_neither_the_workload_nor_a_locked_knob():
    start = SMALL.replace(sync_interval=3, rollout_format="fp8", optimizer="muon", gpu="h200")
    locks = [
        "off_policy",
        "rollout_format",
        "sampler_tp",
        "sampler_gpus",
    ]  # Three of them follow other knobs.
    own = simulate(start)["config"]
    kept = {name: own[name] for name in own if name in locks or name not in SEARCHED_KNOBS}
    assert {"gpus", "gpu", "optimizer", "learning_rate", "batch_size", "horizon", "seed"} < kept.keys()
    for config in drawn_configs(Space(start, locks)):
        assert kept.items() <= config.model_dump().items()


@pytest.mark.parametrize(("gpu", "lacks"), [("a100", {"fp8", "mxfp8", "nvfp4"}), ("h100", {"mxfp4", "w4a8"})])
def test_it_proposes_only_what_the_cluster_runs(gpu, lacks):
    configs = drawn_configs(Space(Config(gpu=gpu, model="qwen2.5-7b", gpus=8)))
    used = {
        name for config in configs for name in (config.rollout_format, config.train_format, config.kv_format)
    }
    assert "int4_w4a16" in used and not used & {*lacks, "hif4"}
    for config in configs:
        layout = plan_layout(config)
        assert layout.trainer.peak_bytes <= config.gpu_figures.memory_bytes
        assert layout.idle_gpus == 0 and 28 % layout.tp == 0


def test_an_emulated_format_is_left_unless_it_is_locked():
    start = SMALL.replace(gpu="h100", rollout_format="nvfp4")
    assert all(FORMATS[each.rollout_format].activations != "nvfp4" for each in drawn_configs(Space(start)))
    assert {each.rollout_format for each in drawn_configs(Space(start, ["rollout_format"]))} == {"nvfp4"}


def test_where_no_trainer_fits_it_names_the_gpus_that_would():
    start = SMALL.replace(model="qwen3-235b-a22b", gpu="h100", gpus=32)
    with pytest.raises(InputError, match=r"needs 109 GiB per GPU.* has 80\. Set gpus=64") as refusal:
        next(stream_search(start))
    mended = start.replace(**refusal.value.fix)
    *events, last = stream_search(mended, trials=30)
    for point in [event["point"] for event in events] + last["answer"]["points"]:
        config = mended.replace(**point["knobs"])
        assert plan_layout(config).trainer.peak_bytes <= config.gpu_figures.memory_bytes


def test_a_lock_that_starves_the_trainer_is_named():
    start = SMALL.replace(gpu="h100", gpus=8, sampler_gpus=4)
    with pytest.raises(InputError, match=r"free placement or sampler_gpus.*Set gpus=16"):
        search(start, fix=["placement", "sampler_gpus"])
    assert search(start, fix=["placement"], trials=10)["best"]["config"]["sampler_gpus"] <= 2


@pytest.mark.parametrize(("speed", "margin"), [(1000, 0.64), (993, 0.64), (970, 0.23)])
def test_at_equal_speed_the_larger_margin_wins_despite_its_changes(speed, margin):
    goal = Goal()
    contenders = [(Figures(1000, 0, 0.23, 1, None), 1), (Figures(speed, 0, 0.64, 1, None), 6)]
    found = [
        trials.Trial(None, figures, goal.rank(figures, changes), True) for figures, changes in contenders
    ]
    assert goal.choose(found).figures.stability_margin == margin


def test_no_point_that_ran_in_full_is_as_fast_as_the_best_and_much_safer(events, answer):
    best = answer["best"]["summary"]
    ran = [event["point"]["figures"] for event in events[:-1] if event["point"]["in_full"]]
    margins = [each["stability_margin"] for each in ran if each["tokens_per_s"] >= best["tokens_per_s"]]
    assert max(margins) < best["stability_margin"] + 0.05


def test_a_start_that_is_refused_is_mended_if_the_locks_allow():
    start = SMALL.replace(model="qwen3-235b-a22b", gpus=32, sampler_gpus=1, learning_rate=1e-7)
    found = search(start, trials=20)
    assert found["start"] is None and found["best"]["config"]["gpus"] == 32
    with pytest.raises(InputError, match=r"No configuration within these locks.*doesn't fit"):
        search(start, fix=["sampler_gpus", "placement", "rollout_format"])


def test_with_nothing_feasible_it_says_so_and_shows_the_nearest():
    start = SMALL.replace(steps=200, learning_rate=1e-4, rollout_format="mxfp4", importance_correction="none")
    found = rivals.search_within(start, {"off_policy": [1, 4, 8]})
    margins = [predict(start.replace(off_policy=lag)).summary["stability_margin"] for lag in (1, 4, 8)]
    assert found["best"] is None and found["verdict"].startswith("No point was found")
    assert found["nearest"] in found["frontier"]
    assert found["nearest"]["summary"]["stability_margin"] == max(margins) < 0


def test_a_winner_that_was_only_lucky_is_passed_over(monkeypatch):
    start, lists = SMALL.replace(learning_rate=1e-7), {"off_policy": [0, 1, 2]}
    assert rivals.search_within(start, lists)["best"]["config"]["off_policy"] == 2

    def unlucky(config, *arguments, **options):
        found = trials.measure(config, *arguments, **options)
        assert config.seed != start.seed
        return found._replace(figures=found.figures._replace(collapse_risk=0.2 * (config.off_policy == 2)))

    monkeypatch.setattr(confirm, "measure", unlucky)
    found = rivals.search_within(start, lists)
    assert [each["config"]["off_policy"] for each in (found["best"], *found["frontier"])] == [1, 1]
    assert [each["passed"] for each in found["confirmations"]] == [False, True, True]


def test_the_second_objective_finds_the_soonest_to_a_reward():
    goal = Goal(objective="time_to_reward", max_risk=1)
    found = rivals.search_within(SMALL, LAGS, goal=goal)
    target = found["goal"]["target_reward"]

    def bracket_s(config):
        series = simulate(config)["series"]
        reached = np.flatnonzero(np.array(series["reward"]) >= target)
        return series["time_s"][reached[0] - 1 : reached[0] + 1] if len(reached) else [math.inf] * 2

    time_s = found["points"][found["pick"]]["figures"]["time_to_reward_s"]
    before_s, after_s = bracket_s(Config(**found["best"]["config"]))
    assert before_s <= time_s <= after_s
    assert time_s <= 1.02 * min(bracket_s(SMALL.replace(off_policy=lag))[1] for lag in LAGS["off_policy"])


def test_a_target_out_of_reach_is_said_to_be():
    found = rivals.search_within(SMALL, LAGS, goal=Goal(objective="time_to_reward", target_reward=1))
    assert found["best"] is None and "Lower the target" in found["verdict"]
    assert found["frontier"] == [found["nearest"]]


@pytest.mark.parametrize(
    "knobs",
    [
        {"off_policy": 12},
        {"off_policy": 6, "sync_interval": 4, "sampler_gpus": 8},
        {"off_policy": 2, "staleness_rule": "queue", "max_concurrent": 256},
        {"off_policy": 2, "length_growth": 1.8},
        {"off_policy": 2, "batch_size": 500, "gpus": 120, "steps": 40},
        {"placement": "colocated", "off_policy": 3, "batch_size": 512, "gpus": 64, "steps": 40},
    ],
)
def test_a_window_stands_in_for_the_whole_run(knobs):
    config = Config(**knobs)
    quick, full = predict(config, budget_turns=0), predict(config)
    assert quick.timing.window.work_turns(config) < full.timing.window.work_turns(config) / 2
    for name in ("tokens_per_s", "gpu_hours"):
        assert quick.summary[name] == pytest.approx(full.summary[name], rel=0.05)
    assert 1 - quick.summary["stability_margin"] == pytest.approx(
        1 - full.summary["stability_margin"], rel=0.1
    )


def test_work_goes_no_further_than_it_is_read():
    begun = []
    outcomes = in_parallel(lambda item: begun.append(item) or item, range(1000))
    assert list(itertools.islice(outcomes, 3)) == [0, 1, 2]
    outcomes.close()
    for thread in threading.enumerate():
        if thread.name.startswith("halfbyte-trial"):
            thread.join(timeout=30)
    assert len(begun) < 3 + LOOKAHEAD


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fix": ["of_policy"]}, "Did you mean off_policy"),
        ({"only": {"gpus": [8, 16]}}, "never changes gpus"),
        ({"only": {"rollout_format": ["fp9"]}}, "rollout_format can't be"),
        ({"only": {"sampler_tp": ["auto"]}}, "written out"),
        ({"only": {"off_policy": []}}, "needs 1 to"),
        ({"only": {"off_policy": [1]}, "fix": ["off_policy"]}, "Keep one"),
        ({"trials": 0}, "trials can't be 0"),
    ],
)
def test_bad_options_are_explained(options, words):
    with pytest.raises(InputError, match=words):
        search(SMALL, **options)
