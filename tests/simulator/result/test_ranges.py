import numpy as np
import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.data import TUNED_TIME
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.nearest import nearest_runs
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.result.ranges import coverage_warnings, draw_throughputs, estimate_ranges

STATED = {"steps": 20, "mean_response_tokens": 4096}


def width(**knobs):
    low, high = simulate(Config(**knobs))["ranges"]["step_time_s"]
    return high / low


def test_a_range_lies_around_its_figure():
    result = simulate(Config(steps=20))
    for name in ("step_time_s", "tokens_per_s", "duration_s", "gpu_hours", "logprob_gap"):
        low, high = result["ranges"][name]
        assert low < result["summary"][name] < high


@pytest.mark.slow
def test_the_time_range_holds_about_four_in_five_held_out_runs():
    inside = []
    for case, row in zip(
        filter(lambda case: case.is_timed, shipped_cases()), TUNED_TIME["predictions"], strict=True
    ):
        if case.has("step_time_s") and not case.ratios_only:
            config = Config(**case.config)
            run = predict(config.replace(steps=4 * config.off_policy + 2))
            low, high = (
                np.array(estimate_ranges(run, shipped_profile())["step_time_s"]) / run.summary["step_time_s"]
            )
            inside.append(low <= case.value("step_time_s") / row["by_study"]["step_time_s"] <= high)
    assert 0.7 <= np.mean(inside) <= 0.9


@pytest.mark.parametrize("unknown", [{"mean_response_tokens": None}, {"turns": 4}, {"gpu": "rubin"}])
def test_less_knowledge_widens_the_range(unknown):
    assert width(**STATED | unknown) > width(**STATED) > width(**STATED, framework="nemo-rl")


def test_a_length_left_out_is_named_as_the_largest_unknown():
    assert "mean_response_tokens" in simulate(Config(steps=20))["unknowns"][0]
    assert "mean_response_tokens" not in " ".join(simulate(Config(**STATED))["unknowns"])


def test_shared_error_cancels_in_a_comparison():
    def log_draws(**knobs):
        run = predict(Config(steps=20, **knobs))
        return np.log(draw_throughputs(run.config, run.timing, shipped_profile()))

    base = log_draws()
    assert (log_draws(learning_rate=2e-6) == base).all()
    assert (
        0
        < np.std(log_draws(off_policy=2) - base)
        < np.std(log_draws(rollout_format="fp8") - base)
        < np.std(base) / 2
    )


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"gpu": "rubin"}, "none was timed with Rubin"),
        ({"rollout_format": "w4a8"}, "none was timed with W4A8"),
        ({"learning_rate": 1e-3}, "at most 0.0001 as the learning rate"),
        ({"gpus": 4096}, "at most 512 GPUs"),
        ({"turns": 256}, " turns)"),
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
