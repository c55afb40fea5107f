"""The shipped model against the shipped cases. One file, so that they are simulated once."""

import pytest

from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.data import TUNED_STABILITY
from halfbyte.simulator.stability.constants import CONSTANTS
from halfbyte.simulator.validation.ledger import shipped_ledger
from halfbyte.simulator.validation.parts import shipped_part_cases
from halfbyte.simulator.validation.report import error_figures, stored_evidence, validate
from halfbyte.simulator.validation.scoring import Outcome

pytestmark = pytest.mark.slow

# The figures reached, with a little room. A change that does better should tighten these.
LIMITS = {
    "step_time": 0.145,
    "ratios": 0.13,
    "gap": 1.1,
    "brier": 0.185,
    "collapse_order": 0.78,
    "score_order": 0.7,
}


@pytest.fixture(scope="module")
def report():
    return validate()


@pytest.fixture(scope="module")
def predicted(report):
    """A later case hides an earlier one with the same id, which only `miles-bf16` has."""
    return {case["id"]: case["predicted"] for case in report["cases"]}


def test_every_case_is_simulated(report):
    assert len(report["cases"]) == len(shipped_cases() + shipped_part_cases())
    assert (report["refused"], report["warnings"]) == (0, [])


@pytest.mark.parametrize("name", LIMITS)
def test_the_error_figures_have_not_got_worse(report, name):
    figure, limit = report["figures"][name], LIMITS[name]
    assert figure["value"] >= limit if figure["kind"] == "share" else figure["value"] <= limit


@pytest.mark.parametrize("scheme", ["by_study", "by_setup"])
def test_the_quoted_held_out_figures_are_todays_scores_of_the_folds(report, scheme):
    rows = zip(shipped_cases(), stored_evidence()["cases"], strict=True)
    for name, figure in error_figures([Outcome(case, row[scheme]) for case, row in rows]).items():
        slack = 0.05 if name == "score_order" else 0  # Rewards are stored to four digits, which ties some.
        expected = figure["value"] and pytest.approx(figure["value"], rel=0.01, abs=slack)
        assert report["cross_validated"][scheme][name]["value"] == expected, name


def test_the_stored_fit_is_of_this_model(report):
    """If this fails, the held-out figures and the ranges are out of date: run `make fit`."""
    assert TUNED_STABILITY["constants"] == CONSTANTS.values()
    whole_runs = [case for case in report["cases"] if not case["part"]]
    for case, stored in zip(whole_runs, stored_evidence()["cases"], strict=True):
        assert stored["id"] == case["id"]
        for name, value in stored["fitted"].items():
            slack = 0.02 if name in ("stability_margin", "collapse_risk", "final_reward") else 0
            expected = None if value is None else pytest.approx(value, rel=0.02, abs=slack)
            assert case["predicted"][name] == expected, (case["id"], name)


def test_left_out_studies_are_forecast_better_than_by_the_simple_rivals(report):
    value = {name: figure["value"] for name, figure in report["cross_validated"]["by_study"].items()}
    assert value["brier"] <= value["brier_logistic"] < value["brier_base_rate"]
    assert value["sure_and_wrong"] <= 0.03
    assert value["collapse_order"] >= 0.74
    assert value["collapse_step_given"] < 3.5
    assert value["gap"] < 1.2
    assert value["brier_knowing_one"] < value["brier_knowing_none"]


def test_the_ledger_admits_what_is_not_reproduced(report):
    assert report["ledger"] == shipped_ledger()
    assert {entry["status"] for entry in report["ledger"]} == {"reproduced", "not reproduced", "input"}


def test_pushes_and_training_eat_most_of_nvfp4s_gain_in_nemo_rl(predicted):
    bf16, nvfp4 = predicted["nemo-nvfp4-bf16"], predicted["nemo-nvfp4-nvfp4"]
    assert bf16["generation_s"] / nvfp4["generation_s"] == pytest.approx(220.5 / 154.6, rel=0.07)
    assert bf16["step_time_s"] / nvfp4["step_time_s"] == pytest.approx(276.4 / 237.2, rel=0.05)
    assert nvfp4["sync_s"] > 5 * bf16["sync_s"]
    assert nvfp4["train_s"] > bf16["train_s"]


def test_mxfp8_is_ahead_of_nvfp4_in_miles(predicted):
    mxfp8, nvfp4 = (
        predicted[f"miles-{name}"] for name in ("mxfp8-backward-quantized", "nvfp4-backward-dequantized")
    )
    assert nvfp4["generation_s"] / mxfp8["generation_s"] == pytest.approx(88 / 99, rel=0.07)
    assert nvfp4["train_s"] / mxfp8["train_s"] == pytest.approx(76 / 58, rel=0.07)
    assert mxfp8["generation_s"] + mxfp8["train_s"] < nvfp4["generation_s"] + nvfp4["train_s"]


@pytest.mark.parametrize(("part", "limit"), [("train", 0.15), ("runs", 0.2), ("throughput", 0.18)])
def test_held_out_errors_have_not_got_worse(report, part, limit):
    assert next(iter(report["parts_held_out"][part].values()))["value"] <= limit


@pytest.mark.parametrize("release", ["0.6", "0.7"])
def test_splitting_16_gb200_is_slower_than_colocating_them(predicted, release):
    split, colocated = (predicted[f"nemo-{release}-qwen3-30b-a3b-gb200x16-{way}"] for way in ("1off", "sync"))
    assert split["step_time_s"] > colocated["step_time_s"]


@pytest.mark.parametrize("gpus", [8, 128])
def test_areals_throughput_flattens_after_two_steps_of_lag(predicted, gpus):
    rates = {lag: predicted[f"areal-1.5b-x{gpus}-{lag}off"]["tokens_per_s"] for lag in (0, 2, 16)}
    assert rates[2] > 1.5 * rates[0]
    assert rates[16] < 1.2 * rates[2]
