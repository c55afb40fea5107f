import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.data import TUNED_TIME
from halfbyte.simulator.result.nearest import nearest_runs
from halfbyte.simulator.result.ranges import coverage_warnings


def test_a_range_lies_around_its_figure():
    result = simulate(Config(steps=20))
    for name in ("step_time_s", "tokens_per_s", "logprob_gap"):
        low, high = result["ranges"][name]
        assert low < result["summary"][name] < high


@pytest.mark.parametrize("scheme", ["by_study", "by_setup"])
def test_the_time_range_holds_four_in_five_held_out_runs(scheme):
    result = simulate(Config(steps=20))
    low, high = (end / result["summary"]["step_time_s"] for end in result["ranges"]["step_time_s"])
    inside = [
        low / 1.001 <= case.value("step_time_s") / row[scheme]["step_time_s"] <= high * 1.001
        for case, row in zip(
            (case for case in shipped_cases() if case.is_timed), TUNED_TIME["predictions"], strict=True
        )
        if case.has("step_time_s") and not case.ratios_only
    ]
    assert 0.8 <= sum(inside) / len(inside) < 1


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"gpu": "rubin"}, "none was timed with Rubin"),
        ({"rollout_format": "w4a8"}, "none was timed with W4A8"),
        ({"optimizer": "muon"}, "none has optimizer=muon"),
        ({"learning_rate": 1e-3}, "at most 2e-05 as the learning rate"),
        ({"gpus": 2}, "at least 8 GPUs"),
        ({"turns": 8}, "at most 1 turn)"),
    ],
)
def test_what_no_published_run_covers_is_named(knobs, words):
    (warning,) = coverage_warnings(Config(**knobs))
    assert words in warning


def test_the_timed_runs_cover_themselves():
    assert not any(coverage_warnings(Config(**case.config)) for case in shipped_cases() if case.is_timed)


@pytest.mark.parametrize(
    "name", ["nemo-0.5-llama-3.1-8b-h100x16-1off-fp8", "quads-nvfp4-naive", "vcpo-math-lag10"]
)
def test_a_published_run_is_nearest_to_itself(name):
    (case,) = (case for case in shipped_cases() if case.id == name)
    runs = nearest_runs(Config(**case.config))
    assert [run["id"] for run in runs if not run["differences"]][:1] == [name]
    assert len({run["study"] for run in runs}) == len(runs)
