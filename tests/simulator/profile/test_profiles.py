import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.profile import parse_profile, shipped_profile

NAIVE = Config(rollout_format="nvfp4")


def edited(terms=None, source=None, keep=lambda term: True):
    data = shipped_profile().model_dump()
    data["terms"] = {term: value for term, value in data["terms"].items() if keep(term)} | (terms or {})
    data["source"] |= source or {}
    return data


def test_the_profiles_numbers_decide_the_outcome():
    gentle = parse_profile(edited({"nvfp4.weights_kl": 0.002, "nvfp4.activations_kl": 0.002}))
    assert simulate(NAIVE, gentle)["summary"]["collapse_risk"] < simulate(NAIVE)["summary"]["collapse_risk"]


def test_a_more_sensitive_calibration_model_predicts_the_same():
    doubled = {term: 2 * value for term, value in shipped_profile().terms.items() if term.endswith("kl")}
    assert simulate(NAIVE, parse_profile(edited(doubled)))["summary"] == simulate(NAIVE)["summary"]


def test_a_profile_of_the_simulated_model_is_used_as_measured():
    shape = {
        "model": "my-fine-tune",
        "layers": 48,
        "hidden": 2048,
        "vocabulary": 151_936,
        "routed_experts": 128,
    }
    terms = {"floor.kl": 0.001, "nvfp4.weights_kl": 0.02, "nvfp4.activations_kl": 0.03}
    terms["position.rounding_growth"] = 1.0
    result = simulate(NAIVE.replace(off_policy=0), parse_profile(edited(terms, shape)))
    assert result["summary"]["kl"] == pytest.approx(0.05 + simulate(Config(off_policy=0))["summary"]["kl"])
    assert (result["profile"]["sensitivity"], result["profile"]["shipped"]) == ("measured", False)
    assert simulate(NAIVE)["profile"]["sensitivity"] == "fitted"


def test_a_profile_of_few_tokens_is_called_noisy():
    assert (
        "only 256 tokens"
        in simulate(NAIVE, parse_profile(edited({"floor.kl": 0.001}, {"tokens": 256})))["profile"]["notes"][1]
    )


def test_a_missing_term_comes_from_the_shipped_profile_and_the_result_says_so():
    partial = parse_profile(edited({"noise.weights_kl": 0.5}, keep=lambda term: not term.startswith("mxfp8")))
    config = Config(rollout_format="mxfp8")
    result = simulate(config, partial)
    assert result["summary"] == simulate(config)["summary"]
    assert "lacks mxfp8.weights_kl" in result["warnings"][0]
    assert simulate(NAIVE, partial)["warnings"] == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: [data], "not a halfbyte profile"),
        (lambda data: {"off_policy": 2}, "not a halfbyte profile"),
        (lambda data: data | {"version": 2}, "Update halfbyte"),
        (lambda data: data | {"source": {}}, "damaged at 'source.model'"),
        (lambda data: edited({"floor.kl": -1}), "damaged at 'terms.floor.kl'"),
        (lambda data: edited({"floor.kl": float("nan")}), "damaged at 'terms.floor.kl'"),
        (lambda data: edited({"floor.kl": True}), "damaged at 'terms.floor.kl'"),
        (lambda data: edited({"nvfp4.weight_kl": 1}), "Did you mean nvfp4.weights_kl"),
        (lambda data: edited({"noise.weights_kl": 0}), "noise.weights_kl above 0"),
    ],
)
def test_a_damaged_profile_is_explained(change, words):
    with pytest.raises(InputError, match=words):
        parse_profile(change(edited()))
