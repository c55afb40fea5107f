"""Long and large runs, which are timed through a window."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.errors import InputError
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.timing import time_run
from halfbyte.simulator.throughput.window import BUDGET_TURNS, plan_window

AGENTS = {"steps": 16, "turns": 50, "turn_wait_s": 2, "tool_tokens": 500, "turn_wait_spread": 1}


@pytest.mark.parametrize(
    "knobs",
    [
        {"off_policy": 4, "length_growth": 3, "mean_response_tokens": 1000},
        {"length_growth": 0.5, "sync_interval": 3},
        AGENTS | {"steps": 60, "gpu": "h100", "sandboxes": 60},
    ],
)
def test_a_window_gives_the_times_of_the_whole_run(knobs):
    quick, whole = (time_run(Config(**knobs), budget_turns=turns) for turns in (0, 1e9))
    assert quick.window != whole.window
    for name in ("step_time_s", "tokens_per_s", "train_s", "duration_s"):
        assert quick.summary[name] == approx(whole.summary[name], rel=0.08), name
    for name in ("time_s", "mean_response_tokens"):
        assert quick.series[name][-8:].mean() == approx(whole.series[name][-8:].mean(), rel=0.08), name
    assert quick.usage.trainer_s.sum() == approx(quick.summary["step_time_s"])


def test_a_window_keeps_the_cost_of_evictions():
    config = Config(**AGENTS | {"steps": 48}, gpu="h100")
    quick, whole = (time_run(config, budget_turns=turns) for turns in (0, 1e9))
    assert quick.window != whole.window
    assert whole.summary["evicted_share"] > 0.3
    assert quick.summary["step_time_s"] == approx(whole.summary["step_time_s"], rel=0.08)


@pytest.mark.parametrize("lag", [1, 2])
def test_steps_that_come_in_bursts_have_one_mean_however_many_are_timed(lag):
    config = Config(off_policy=lag, gpus=256, sampler_gpus=128, length_spread=0, horizon=32_768)
    long = time_run(config.replace(steps=60))
    assert long.series["step_time_s"][long.steady].std() > long.summary["step_time_s"] / 2
    for steps in range(12, 16):
        short = time_run(config.replace(steps=steps))
        assert short.summary["step_time_s"] == approx(long.summary["step_time_s"], rel=0.03)


@st.composite
def any_size(draw):
    def among(*values):
        return draw(st.sampled_from(values))

    rule = among("admit", "drop", "queue")
    return Config(
        model="qwen3-8b",
        gpus=among(2, 64, 16_384),
        steps=among(1, 30, 20_000),
        batch_size=among(1, 100, 8192),
        group_size=among(1, 16, 256),
        oversampling=among(1, 16),
        turns=among(1, 100),
        staleness_rule=rule,
        off_policy=among(int(rule == "queue"), 8),
        length_growth=among(1, 2),
    )


@settings(max_examples=200)
@given(any_size())
def test_under_admit_the_work_is_bounded_or_down_to_one_group(config):
    config = config.replace(staleness_rule="admit")
    window = plan_window(config, plan_layout(config))
    assert window.work_turns(config) < 4 * BUDGET_TURNS or window.batch_size == 1


@pytest.mark.slow
@settings(max_examples=4)
@given(any_size())
def test_a_run_of_any_size_is_timed_or_has_a_fix_that_is(config):
    try:
        timing = time_run(config, budget_turns=0)
    except InputError as error:
        timing = time_run(config.replace(**error.fix), budget_turns=0)
    assert len(timing.series["time_s"]) == config.steps
    assert timing.summary["tokens_per_s"] > 0


@pytest.mark.slow
def test_a_frontier_run_has_every_step_and_says_how_it_was_timed():
    sizes = {"gpus": 16_384, "batch_size": 2048, "group_size": 16, "steps": 1000, "turns": 100}
    result = simulate(Config(model="deepseek-v3", **sizes))
    assert {len(values) for values in result["series"].values()} == {1000}
    assert result["summary"]["duration_s"] == approx(1000 * result["summary"]["step_time_s"], rel=0.02)
    assert any("a steady window" in warning for warning in result["warnings"])
