import pytest

from halfbyte.simulator.catalogue.cases import Case, shipped_cases
from halfbyte.simulator.validation import rivals
from halfbyte.simulator.validation.collapse import reliability, stability_figures
from halfbyte.simulator.validation.ledger import is_reproduced
from halfbyte.simulator.validation.published import case_config
from halfbyte.simulator.validation.scoring import Outcome


def run(collapsed, risk, study="one", **more):
    case = Case(id="case", study=study, config={}, measured={"collapsed": collapsed})
    return Outcome(case, None if risk is None else {"collapse_risk": risk, **more})


def figure(name, *outcomes):
    found = stability_figures(outcomes)[name]
    return pytest.approx(found["value"]), found["count"]


def test_a_refusal_is_sure_and_wrong():
    runs = [run(True, 0.6), run(False, 0.2), run(False, None), run(True, 0.04)]
    assert figure("brier", *runs) == ((0.16 + 0.04 + 1 + 0.9216) / 4, 4)
    assert figure("sure_and_wrong", *runs) == (0.5, 4)


def test_pairs_lie_within_a_study_and_a_tie_is_half_right():
    runs = [run(True, 0.3), run(False, 0.1), run(False, 0.3), run(False, 0.9, study="two")]
    assert figure("collapse_order", *runs) == (0.75, 2)


def test_knowing_a_run_is_scored_on_the_same_pairs_as_not_knowing_it():
    runs = [run(True, 0.5, risks_given_others=[0.9, 0.7]), run(False, 0.9, study="two")]
    assert figure("brier_knowing_none", *runs) == (0.25, 2)
    assert figure("brier_knowing_one", *runs) == (0.05, 2)


def test_reliability_bins_by_the_risk_given():
    assert reliability([run(True, 1.0), run(False, 0.1), run(True, 0.15)]) == [
        {"risks": [0.1, 0.2], "count": 2, "predicted": 0.125, "observed": 0.5},
        {"risks": [0.7, 1.0], "count": 1, "predicted": 1.0, "observed": 1.0},
    ]


def test_a_rival_does_not_see_the_study_that_it_is_asked_about():
    others = [case for case in shipped_cases() if case.has("collapsed") and case.study != "sapo"]
    (case,) = (case for case in shipped_cases() if case.id == "sapo-gspo")
    assert rivals.base_rate(case) == pytest.approx(
        sum(each.value("collapsed") for each in others) / len(others)
    )
    assert rivals.logistic(case) < rivals.logistic(case.model_copy(update={"study": "new"}))


def test_a_case_assumes_nothing_and_keeps_the_cluster_that_it_states():
    def config(**knobs):
        return case_config(Case(id="case", config=knobs, measured={"collapsed": True}))

    assert not config(assume_bf16_holds=True).assume_bf16_holds
    assert config(off_policy=8, gpus=16).sampler_gpus == 4
    assert config(off_policy=8).sampler_gpus == 56


def test_a_default_gives_way_where_it_would_misdescribe_a_study():
    def config(extra=(), **knobs):
        return case_config(Case(id="case", config=knobs, measured={"kl": 0.001}, extra=dict(extra)))

    assert config(rollout_format="fp8").quantized_layers == "all_linear"
    assert config(rollout_format="fp8", quantized_layers="experts").quantized_layers == "experts"
    assert config(rollout_format="nvfp4").quantized_layers == "experts"
    assert config({"clip": "none"}).loss == "unclipped"
    assert config({"clip": "none"}, loss="cispo").loss == "cispo"


@pytest.mark.parametrize(
    ("published", "ours", "agrees"),
    [(0.7, 0.6, True), (0.7, 0.02, False), (1.16, 1.05, False), (1.0, 0.98, True), (None, 1.0, False)],
)
def test_a_claim_needs_the_size_of_its_effect(published, ours, agrees):
    assert is_reproduced(published, ours) == agrees
