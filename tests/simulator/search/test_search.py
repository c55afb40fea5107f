"""The search. Runs are small, and what is asserted holds whatever the model's constants are."""

import itertools
import math
import threading

import numpy as np
import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.config import KNOBS
from halfbyte.simulator.frameworks import any_framework_runs, export
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.comparison import compare
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal, finalists, search, stream_search
from halfbyte.simulator.search.goal import Figures
from halfbyte.simulator.search.parallel import LOOKAHEAD, in_parallel
from halfbyte.simulator.search.space import Point, Space
from halfbyte.simulator.search.trials import Trial, Trials, try_predict
from halfbyte.simulator.throughput.layout import plan_layout
from tests.simulator.search import rivals

pytestmark = pytest.mark.slow

SMALL = Config(steps=60, batch_size=16, group_size=4)
LAGS = {"off_policy": [0, 1, 2, 3, 4, 6, 8, 12]}


@pytest.fixture(scope="module")
def tight():
    """The lowest learning rate at which the risk limit rules out a long lag."""
    configs = (SMALL.replace(learning_rate=1e-6 * 1.5**power) for power in range(12))
    return next(each for each in configs if predict(each.replace(off_policy=8)).summary["added_risk"] > 0.06)


@pytest.fixture(scope="module")
def events(tight):
    return list(stream_search(tight, trials=100))


@pytest.fixture(scope="module")
def answer(events):
    return events[-1]["answer"]


def drawn_configs(space):
    return rivals.drawn_configs(space, 30)


@pytest.mark.parametrize(
    "lists",
    [
        {"off_policy": [0, 1, 2, 4, 6, 8], "sampler_gpus": [2, 4, 6, 8, 10, 12], "sync_interval": [1, 2]},
        {"off_policy": [1, 2, 4, 8], "backward": ["bf16", "quantized"]}
        | {name: ["bf16", "fp8", "nvfp4"] for name in ("rollout_format", "train_format")},
        {"off_policy": [0, 1, 2, 4, 8], "placement": ["split", "colocated"], "sampler_tp": [1, 2, 4]}
        | {"kv_format": ["bf16", "fp8"]},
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
        config = tight.replace(**point["knobs"])
        assert result == {name: value for name, value in simulate(config).items() if name != "series"}
        assert result["summary"] == simulate(Config(**result["config"]))["summary"]
        assert point["figures"]["tokens_per_s"] == result["summary"]["tokens_per_s"]
        assert point["difference"] == compare(predict(config), predict(tight), shipped_profile())


def test_the_frontier_trades_risk_for_speed_and_its_last_point_within_the_limit_is_the_best(answer):
    pairs = [
        (each["summary"]["collapse_risk"], each["summary"]["tokens_per_s"]) for each in answer["frontier"]
    ]
    assert all(one[0] < other[0] and one[1] < other[1] for one, other in itertools.pairwise(pairs))
    within = [each for each in answer["frontier"] if each["summary"]["added_risk"] <= 0.05]
    assert answer["best"] == within[-1]
    assert answer["nearest"] is None


def test_points_come_one_by_one_before_the_answer(events, answer):
    assert sum(event["stage"] == "exploring" for event in events) == answer["trials"] <= 100
    progress = [event["progress"] for event in events]
    assert progress == sorted(progress) and progress[-1] == 1
    assert events[0]["leader"]["changes"] == {}


def test_each_change_of_the_winner_earns_a_percent_or_keeps_a_limit(tight, answer):
    best, space = answer["points"][answer["pick"]], Space(tight)
    goal = Goal(**answer["goal"])
    # These broke a limit with fresh seeds.
    unlucky = [each["changes"] for each in answer["confirmations"] if not each["passed"]]
    for name in best["changes"]:
        undone = space.settle(best["changes"] | {name: space.home[name]})
        if undone and len(undone.changes) < len(best["changes"]) and undone.changes not in unlucky:
            figures = goal.read(predict(undone.config))
            assert not goal.is_met(figures) or figures.tokens_per_s < 0.99 * best["figures"]["tokens_per_s"]


def test_under_queue_the_rollouts_that_run_follow_the_lag():
    space = Space(SMALL.replace(staleness_rule="queue", sampler_tp=1))
    short = space.settle({"off_policy": 1})
    longer = space.settle(short.values | {"off_policy": 7})
    assert (short.config.max_concurrent, longer.config.max_concurrent) == (32, 128)
    held = space.settle({"off_policy": 1, "max_concurrent": 16})
    assert space.settle(held.values | {"off_policy": 7}).config.max_concurrent == 16


def test_no_listed_value_is_capped_or_stepped_over():
    assert all(1 in KNOBS[name].strides for name in SEARCHED_KNOBS)
    space = Space(SMALL.replace(staleness_rule="queue"), only={"max_concurrent": [16, 512]})
    assert space.settle({"max_concurrent": 512}).config.max_concurrent == 512


def test_the_winner_leaves_out_a_replica_size_that_would_be_chosen_anyway():
    assert Space(SMALL).settle({"kv_format": "fp8"}).knobs == {"kv_format": "fp8"}


def test_a_faster_point_that_loses_reward_wins_only_if_that_is_allowed():
    start = Config(steps=200, batch_size=16, group_size=4, rollout_format="nvfp4_w4a16", sampler_gpus=1)
    runs = [predict(start.replace(rollout_format=name)).summary for name in ("bf16", "nvfp4_w4a16")]
    loss = 1 - runs[1]["final_reward"] / runs[0]["final_reward"]
    assert loss > 0.005 and runs[1]["tokens_per_s"] > 1.02 * runs[0]["tokens_per_s"]

    def found(formats, allowed):
        goal = Goal(max_risk=1, max_reward_loss=allowed)
        return rivals.search_within(start, {"rollout_format": formats}, goal=goal)

    assert found(["bf16", "nvfp4_w4a16"], loss / 2)["best"]["config"]["rollout_format"] == "bf16"
    assert found(["bf16", "nvfp4_w4a16"], loss * 2)["best"]["config"]["rollout_format"] == "nvfp4_w4a16"
    assert "raise max_reward_loss" in found(["nvfp4_w4a16"], loss / 2)["verdict"]


def test_what_no_framework_runs_enters_only_as_research_or_by_name():
    start = SMALL.replace(rollout_format="w4a8", train_format="mxfp4", adaptive_noise=True)
    assert all(map(any_framework_runs, drawn_configs(Space(start))))
    assert any_framework_runs(Config(**search(start, trials=5)["best"]["config"]))
    assert not all(map(any_framework_runs, drawn_configs(Space(SMALL, research=True))))
    named = drawn_configs(Space(SMALL, only={"rollout_format": ["bf16", "mxfp4"]}))
    assert {each.rollout_format for each in named} == {"bf16", "mxfp4"}


@pytest.mark.parametrize("framework", ["verl", "nemo-rl", "miles"])
def test_under_a_framework_the_export_is_the_winner_itself(framework):
    best = search(SMALL.replace(framework=framework, gpus=32, sampler_gpus=6), trials=25)["best"]
    config = Config(**best["config"])
    assert config.placement == "colocated" or config.sampler_gpus % 8 == 0
    exported = export(config, framework)["as_exported"]["summary"]
    assert exported["tokens_per_s"] == pytest.approx(best["summary"]["tokens_per_s"])


def test_a_lock_that_the_framework_cannot_run_is_named():
    with pytest.raises(InputError, match=r"Under verl: .*whole nodes"):
        search(SMALL.replace(framework="verl"), fix=["sampler_gpus"])


def test_it_covers_the_layouts_and_replaces_a_poor_one():
    configs = drawn_configs(Space(SMALL))
    for name in ("sampler_ep", "dp_attention", "sync_transport"):
        assert len({getattr(config, name) for config in configs}) > 1
    start = SMALL.replace(placement="colocated", trainer_pp=16, cuda_graphs=False)
    found = search(start, fix=["placement", "off_policy"], trials=25)
    changes = found["points"][found["pick"]]["changes"]
    assert changes["trainer_pp"] < 16 and changes["cuda_graphs"]


@pytest.mark.parametrize(
    ("knobs", "lock", "is_kept"),
    [
        ({"sampler_gpus": 6}, "sampler_gpus", lambda config: config["placement"] == "split"),
        ({"off_policy": 2}, "off_policy", lambda config: config["staleness_rule"] != "queue"),
        ({"sampler_tp": 2, "dp_attention": True}, "dp_attention", lambda config: config["sampler_tp"] > 1),
        ({"sampler_tp": 4, "sampler_ep": 4}, "sampler_ep", lambda config: config["sampler_tp"] >= 4),
        ({"framework": "nemo-rl", "sampler_gpus": 8}, "sync_mode", bool),
        ({}, "trainer_tp", bool),
    ],
)
def test_no_other_knob_gets_around_a_lock(knobs, lock, is_kept):
    def as_run(config):
        return config.model_dump() | plan_layout(config).knobs

    start = SMALL.replace(**knobs)
    for config in map(as_run, rivals.drawn_configs(Space(start, [lock]), 12)):
        assert config[lock] == as_run(start)[lock] and is_kept(config)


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
        assert kept.items() <= (config.model_dump() | plan_layout(config).knobs).items()


@pytest.mark.parametrize(("gpu", "lacks"), [("a100", {"fp8", "mxfp8", "nvfp4"}), ("h100", {"mxfp4", "w4a8"})])
def test_it_proposes_only_what_the_cluster_runs(gpu, lacks):
    configs = drawn_configs(Space(Config(gpu=gpu, model="qwen2.5-7b", gpus=8), research=True))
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
    start = SMALL.replace(model="deepseek-v3", gpu="h100", gpus=16)
    with pytest.raises(InputError, match=r"fits in the memory of 16 x H100.*Set gpus=") as refusal:
        next(stream_search(start))
    mended = start.replace(**refusal.value.fix)
    *events, last = stream_search(mended, trials=6)
    for point in [event["point"] for event in events] + last["answer"]["points"]:
        config = mended.replace(**point["knobs"])
        assert plan_layout(config).trainer.peak_bytes <= config.gpu_figures.memory_bytes


def test_a_lock_that_starves_the_trainer_is_named():
    start = SMALL.replace(model="qwen3-235b-a22b", gpu="h200", gpus=32, sampler_gpus=30)
    with pytest.raises(InputError, match=r"Free sampler_gpus.*Set gpus=64"):
        search(start, fix=["sampler_gpus"])
    assert search(start, fix=["placement"], trials=5)["frontier"][0]["wont_start"] is None


@pytest.mark.parametrize(
    ("rival", "wins"),
    [
        ((993, 1, 0.2), True),
        ((993, 2, 0.6), True),
        ((1005, 3, 0.9), False),
        ((970, 1, 0.9), False),
        ((985, 0, 0.1), True),
    ],
)
def test_among_equal_speeds_fewer_changes_win_and_then_the_safer(rival, wins):
    def trial(speed, changes, margin):
        point = Point((speed,), {}, dict.fromkeys(range(changes)), {}, SMALL, ())
        return Trial(point, Figures(speed, 0, 0, margin, 1, 1, None), True, 0, 0, True, None)

    contenders = [trial(1000, 2, 0.4), trial(*rival)]
    assert Trials(Goal(), None, None, in_full=True).choose(contenders) is contenders[wins]


def test_a_start_that_is_refused_is_mended_if_the_locks_allow():
    start = SMALL.replace(model="qwen3-235b-a22b", gpus=32, sampler_gpus=1, learning_rate=1e-7)
    found = search(start, trials=8)
    assert found["start"] is None and found["best"]["config"]["gpus"] == 32
    with pytest.raises(InputError, match=r"No configuration within these locks.*doesn't fit"):
        search(start, fix=["sampler_gpus", "placement", "rollout_format"])


def test_with_nothing_feasible_it_says_so_and_shows_the_nearest():
    start = SMALL.replace(steps=200, learning_rate=1e-4, rollout_format="mxfp4", importance_correction="none")
    found = rivals.search_within(start, {"off_policy": [1, 4, 8]}, goal=Goal(max_risk=0.01))
    margins = [predict(start.replace(off_policy=lag)).summary["stability_margin"] for lag in (1, 4, 8)]
    assert found["best"] is None and found["verdict"].startswith("No point was found")
    assert found["nearest"] in found["frontier"]
    assert found["nearest"]["summary"]["stability_margin"] == max(margins)


def test_a_winner_that_was_only_lucky_is_passed_over(monkeypatch):
    start, lists = SMALL.replace(learning_rate=1e-7), {"off_policy": [0, 1, 2]}
    assert rivals.search_within(start, lists)["best"]["config"]["off_policy"] == 2

    def unlucky(config, profile):
        run = try_predict(config, profile)
        assert config.seed != start.seed
        return run._replace(summary=run.summary | {"collapse_risk": 0.9 * (config.off_policy == 2)})

    monkeypatch.setattr(finalists, "try_predict", unlucky)
    found = rivals.search_within(start, lists)
    assert found["best"]["config"]["off_policy"] == 1
    assert [each["passed"] for each in found["confirmations"]] == [False, True]


def test_the_second_objective_finds_the_soonest_to_a_reward():
    goal = Goal(objective="time_to_reward", max_risk=1, max_reward_loss=1)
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
    assert quick.summary["tokens_per_s"] == pytest.approx(full.summary["tokens_per_s"], rel=0.05)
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
