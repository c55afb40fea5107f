"""Weighing a user's terms against the shipped ones, pooling models, and what layers and length do."""

import json
import math
from pathlib import Path

import pytest

from halfbyte.simulator import Config, InputError, load_profile, make_link, parse_link, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.catalogue.gpus import GPUS
from halfbyte.simulator.config.coverage import quantized_parameters
from halfbyte.simulator.data import DATA
from halfbyte.simulator.profile import Terms, parse_profile, shipped_profile
from halfbyte.simulator.result.calibrated import changes, measured_setting, recommend_layers
from halfbyte.simulator.stability.rounding import Rounding
from halfbyte.simulator.tuning.pooling import pool, read_members

SAVED = Path(__file__).parents[1] / "saved"
FOUR, PLAIN = "nvfp4.four_over_six.weights_kl", "nvfp4.weights_kl"
QWEN = {"layers": 48, "hidden": 2048, "vocabulary": 151_936, "routed_experts": 128}
NAIVE = Config(rollout_format="nvfp4")
SHIPPED = Terms(shipped_profile())


def own(terms=None, errors=None, source=None, **sections):
    levels = {"noise.weights_kl": 0.1, "noise.activations_kl": 0.1, PLAIN: 0.08}
    source = shipped_profile().source.model_dump() | {"model": "mine", "tokens": 256} | (source or {})
    data = {"version": 1, "source": source, "terms": levels | (terms or {}), "relative_errors": errors}
    return parse_profile(data | sections)


def rounding(config, profile=None):
    return Rounding(config, Terms(profile or shipped_profile()), 0.01, 0.4)


def test_equally_sure_ratios_meet_at_their_geometric_mean():
    prior, sd = SHIPPED.ratio(FOUR, PLAIN), SHIPPED.log_sd(FOUR)
    terms = Terms(own({FOUR: 0.08 * prior / 4}, {FOUR: sd}))
    assert (terms.ratio(FOUR, PLAIN), terms.log_sd(FOUR)) == pytest.approx((prior / 2, sd / math.sqrt(2)))


def test_a_ratio_counts_as_far_as_it_is_sure():
    prior = SHIPPED.ratio(FOUR, PLAIN)
    assert Terms(own({FOUR: 0.04}, {FOUR: 0.001})).ratio(FOUR, PLAIN) == pytest.approx(0.5, rel=0.01)
    assert Terms(own({FOUR: 0.7 * prior * 0.08})).ratio(FOUR, PLAIN) > 0.93 * prior  # By its 256 tokens.
    assert Terms(own({FOUR: 0.0})).ratio(FOUR, PLAIN) == prior


def test_a_term_near_the_floor_is_not_believed_for_its_narrow_interval():
    term = "mxfp8.weights_kl"
    prior = SHIPPED.ratio(term, "noise.weights_kl")
    profile = own({term: 0.1 * prior / 7, "floor.kl": 0.1 * prior / 2}, {term: 0.05})
    assert Terms(profile).ratio(term, "noise.weights_kl") > 0.9 * prior


@pytest.mark.parametrize(
    "path", [SAVED / "profile_v1.json", *(DATA / "measured").glob("*.json")], ids=lambda p: p.name
)
def test_a_link_carries_all_that_results_depend_on(path):
    profile = load_profile(path)
    link = make_link(NAIVE, profile)
    assert parse_link(link).profile == profile.model_copy(update={"details": None}) and len(link) < 8000


def test_intervals_among_the_details_become_relative_errors():
    profile = own(details={"intervals": {PLAIN: [0.08 - 0.01568, 0.08 + 0.01568]}})
    assert (profile.relative_error(PLAIN), profile.relative_error(FOUR)) == (0.1, 0.25)


def test_a_fit_that_copied_an_older_releases_terms_reads_todays():
    assert Terms(load_profile(SAVED / "fit_v1.json")).profile is shipped_profile()


def test_the_shipped_profile_is_the_pool_of_its_members():
    members = read_members()
    assert json.loads((DATA / "profile.json").read_text()) == pool(members)
    assert {bool(member.source.routed_experts) for member in members} == {False, True}


def test_pooling_by_hand():
    """Logarithms 0.2 either side of their mean have a variance of 0.08, of which the errors explain 0.01."""
    members = [own({FOUR: 0.04 * math.exp(by)}, {FOUR: 0.1}, {"model": str(by)}) for by in (-0.2, 0.2)]
    pooled = pool(members)
    assert pooled["terms"][FOUR] == 0.04
    assert (pooled["spread"][FOUR], pooled["relative_errors"][FOUR]) == (round(math.sqrt(0.07), 3), 0.2)


def test_length_acts_through_the_measured_growth():
    profile = own({"position.rounding_growth": 1.1}, {"position.rounding_growth": 1e-4})
    short, long = (
        rounding(NAIVE.replace(prompt_tokens=size, horizon=4 * size), profile).sampler_kl()
        for size in (512, 2048)
    )
    assert long / short == pytest.approx(1.1**2, rel=1e-3)


def test_a_causes_uncertainty_is_that_of_its_terms():
    near = NAIVE.replace(prompt_tokens=16, horizon=64, four_over_six=True)
    expected = math.hypot(SHIPPED.log_sd(PLAIN), SHIPPED.log_sd(FOUR))
    assert rounding(near).log_sd(Rounding.weights_kl) == pytest.approx(expected)
    assert rounding(Config()).log_sd(Rounding.weights_kl) == 0


@pytest.fixture
def ranked():
    shares = [0.5 if layer == 11 else 0.27 if layer == 20 else 0.005 for layer in range(48)]
    modules = {"layers": "model.layers", "head": ["lm_head"], "routers": ["mlp.gate"], "attention": []}
    return own(
        source=QWEN | {"device": "NVIDIA H200"}, layers={"nvfp4": shares}, details={"modules": modules}
    )


def test_listed_layers_remove_their_measured_shares_and_cost_their_weights(ranked):
    spared = NAIVE.replace(bf16_layers="11,47", bf16_last_fraction=2 / 48)
    assert rounding(spared, ranked).sampler_kl() == pytest.approx(0.49 * rounding(NAIVE, ranked).sampler_kl())
    some, every = (quantized_parameters(config, FORMATS["nvfp4"]) for config in (spared, NAIVE))
    assert some == pytest.approx(45 / 48 * every)


def test_in_another_model_a_layer_counts_by_its_depth():
    listed, last = NAIVE.replace(bf16_layers="45,46,47"), NAIVE.replace(bf16_last_fraction=3 / 48)
    assert rounding(listed).sampler_kl() == rounding(last).sampler_kl() < rounding(NAIVE).sampler_kl()


def test_measured_shared_experts_replace_the_published_share():
    model = Config(model="deepseek-v3").model_shape
    shape = {"layers": model.layers, "hidden": model.hidden, "vocabulary": model.vocabulary}
    terms = {"nvfp4.sampler_only_kl": 0.2, "nvfp4.bf16_shared.sampler_only_kl": 0.15}
    profile = own(terms, source=shape | {"routed_experts": model.experts.routed, "shared_experts": True})
    with_them, without = (
        rounding(NAIVE.replace(model="deepseek-v3", bf16_shared_experts=kept), profile).sampler_kl()
        for kept in (False, True)
    )
    assert without == pytest.approx(0.75 * with_them)


def test_a_layer_that_the_model_lacks_is_refused_with_the_fix():
    with pytest.raises(InputError, match="run from 0 to 47") as refusal:
        simulate(NAIVE.replace(bf16_layers="3,48"))
    assert refusal.value.as_json()["fix"] == {"bf16_layers": "3"}


def test_shares_must_match_the_layers():
    with pytest.raises(InputError, match="each of its 48 layers"):
        own(source=QWEN, layers={"nvfp4": [1.0]})


def test_the_recommendation_is_for_the_measured_model_and_gpu(ranked):
    config = measured_setting(ranked)
    assert (config.model, config.gpu) == ("qwen3-30b-a3b", "h200")
    advice = recommend_layers(ranked, config, 2 / 48)
    best = advice["best"]
    assert (best["bf16_layers"], best["kl_removed"], best["kl_removed_by_last"]) == pytest.approx(
        ("11,20", 0.77, 0.01)
    )
    kept = ["lm_head", "model.layers.*.mlp.gate", "model.layers.11", "model.layers.20"]
    assert advice["ignore"]["modelopt"] == [name + inside for name in kept for inside in ("", ".*")]
    assert advice["ignore"]["llm_compressor"][1:3] == [
        r"re:model\.layers\.\d+\.mlp\.gate($|\.)",
        r"re:model\.layers\.11($|\.)",
    ]
    with pytest.raises(InputError, match="says nothing of"):
        recommend_layers(ranked, config.replace(model="qwen3-8b"))


@pytest.mark.parametrize(
    ("measured", "shown"), [(["fp8"], "fp8"), (["mxfp8", "nvfp4"], "nvfp4"), ([], "nvfp4")]
)
def test_the_setting_is_in_a_format_that_was_measured(measured, shown):
    terms = {"noise.weights_kl": 0.1} | {f"{name}.weights_kl": 0.01 for name in measured}
    config = measured_setting(own(source=QWEN).model_copy(update={"terms": terms}))
    assert (config.rollout_format, config.train_format) == (shown, shown)


def test_only_a_change_beyond_the_errors_is_reported():
    reported = [[row["term"] for row in changes(own({FOUR: 0.04}, {FOUR: error}))] for error in (0.02, 0.5)]
    assert [FOUR in terms for terms in reported] == [True, False]


def test_int8_has_tensor_cores_from_ampere_on():
    assert [FORMATS["int8"].native_tflops(GPUS[name]) for name in ("a100", "h100")] == [624, 1979]
