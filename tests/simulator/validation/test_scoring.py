import pytest

from halfbyte.simulator.catalogue.cases import Case
from halfbyte.simulator.validation.report import error_figures
from halfbyte.simulator.validation.scoring import Outcome


def outcome(measured, predicted, study="one", **more):
    return Outcome(Case(id="case", study=study, config={}, measured=measured, **more), predicted)


def figure(name, *outcomes):
    found = error_figures(outcomes)[name]
    return pytest.approx(found["value"]), found["count"]


def timed(measured_s, predicted_s, **more):
    return outcome({"step_time_s": measured_s}, predicted_s and {"step_time_s": predicted_s}, **more)


def test_step_time_is_the_median_error_of_the_absolute_cases():
    runs = [timed(100, 110), timed(100, 70), timed(100, 120), timed(1, 500, ratios_only=True)]
    assert figure("step_time", *runs) == (0.2, 3)


def test_a_case_without_a_prediction_is_a_miss():
    assert figure("step_time", timed(100, 101), timed(100, 150), timed(100, None)) == (0.5, 3)
    assert figure("step_time", timed(100, None)) == (None, 1)
    assert figure("collapsed", outcome({"collapsed": False}, None)) == (0, 1)


def test_ratios_are_to_the_first_of_the_same_study():
    runs = [timed(10, 300, ratios_only=True), timed(7, 7, study="two"), timed(5, 165, ratios_only=True)]
    assert figure("ratios", *runs) == (0.1, 1)


def test_kl_counts_by_its_root_and_only_without_a_gap():
    predicted = {"logprob_gap": 0.02, "kl": 0.001}
    assert figure("gap", outcome({"kl": 0.004}, predicted)) == (2, 1)
    assert figure("gap", outcome({"kl": 0.004, "logprob_gap": 0.03}, predicted)) == (1.5, 1)


def test_always_saying_that_it_holds_scores_a_half():
    runs = [
        outcome({"collapsed": collapsed}, {"collapse_risk": 0.1}) for collapsed in (True, False, False, False)
    ]
    assert figure("collapsed", *runs) == (0.5, 4)


def test_a_collapse_that_is_not_seen_misses_its_step():
    runs = [outcome({"collapse_step": 100}, {"collapse_step": step}) for step in (100, 50, None)]
    assert figure("collapse_step", *runs) == (2, 3)


def test_tied_rewards_are_wrong_and_tied_scores_are_left_out():
    pairs = [(1, 0.1), (2, 0.5), (3, 0.5), (3, 0.9)]
    runs = [outcome({"score": score}, {"final_reward": reward}) for score, reward in pairs]
    assert figure("score_order", *runs, outcome({"score": 9}, {"final_reward": 0}, study="two")) == (0.8, 5)
