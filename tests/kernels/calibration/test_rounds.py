"""Pairs, rounds, layers and positions."""

from dataclasses import replace

import pytest
import torch

from halfbyte.app.server.routes import calibration as route
from halfbyte.kernels.calibration import DEFAULT_MODEL, CalibrationError, calibrate, gpu, position, stages
from halfbyte.kernels.calibration.anatomy import dissect
from halfbyte.kernels.calibration.checkpoint import Checkpoint
from halfbyte.kernels.calibration.harness import Harness
from halfbyte.kernels.calibration.mismatch import Mismatch
from halfbyte.kernels.calibration.plan import Comparison, plan_comparisons, whole
from halfbyte.kernels.calibration.precision import BF16, Pass
from halfbyte.kernels.calibration.request import FULL_FORMATS
from halfbyte.kernels.calibration.scoring import divergence, score_batch
from halfbyte.simulator.profile.terms import base_of
from tests.kernels.tiny_models import save, tiny_model

NOISE = {"formats": "fp16", "tokens": 64, "only": "noise.weights_kl"}


def test_the_simulator_reads_each_term_against_the_base_that_it_was_paired_with():
    plan = plan_comparisons(FULL_FORMATS, True, dissect(tiny_model("qwen2_moe")))
    assert [each.term for each in plan if not each.ranks and base_of(each.term) != each.base] == []
    assert route.DEFAULT_MODEL == DEFAULT_MODEL


def test_a_term_keeps_its_paired_ratio_to_a_base_that_saw_more_tokens():
    plan = [Comparison("floor.kl", None, BF16), Comparison("a", None, BF16), Comparison("b", "a", BF16)]

    def tally(**sums):
        by_sequence = {term: torch.tensor(values).double() for term, values in sums.items()}
        return {"tokens": [1] * 4, "by_sequence": {"floor.kl": torch.ones(4).double()} | by_sequence}

    mismatch = Mismatch(plan, [tally(a=[3, 5, 9, 3], b=[2, 3, 5, 2]), tally(a=[13] * 4)])
    assert mismatch.ratios["b"] == pytest.approx((0.5, 0.5, 0.5))
    assert [mismatch.estimates()[term].value for term in "ab"] == [8, 4]
    assert mismatch.unresolved(0.1) == {"a"}


def test_rounds_go_on_until_the_interval_is_as_narrow_as_asked(dense):
    def width(profile):
        return 1.96 * profile["relative_errors"]["noise.weights_kl"]

    first = calibrate(dense, **NOISE)
    refined = calibrate(dense, **NOISE, precision=0.7 * width(first))
    assert width(refined) <= 0.71 * width(first) and refined["source"]["tokens"] > 64
    assert calibrate(dense, **NOISE, seed=1)["terms"] != first["terms"]


def test_rounds_end_when_the_time_is_up(dense):
    warnings = []
    assert calibrate(dense, **NOISE, minutes=1e-6, warn=warnings.append)["source"]["tokens"] == 64
    assert "raise --minutes" in warnings[0]


def test_a_pattern_that_matches_nothing_is_refused(dense):
    with pytest.raises(CalibrationError, match="matches no term"):
        calibrate(dense, only="nvpf4.*")


@pytest.mark.parametrize("layers", [{0}, {2}, {0, 1}, set()])
def test_passes_that_share_layers_give_what_they_give_alone(device, rollouts, tmp_path, layers):
    harness = Harness(tiny_model("llama", num_hidden_layers=3).to(device))
    some = replace(whole("nvfp4"), layers=frozenset(layers))
    plan = [
        Comparison(name, None, each) for name, each in zip("abc", (BF16, whole("nvfp4"), some), strict=True)
    ]
    shared = score_batch(harness, rollouts, plan, Checkpoint(tmp_path), "walk", lambda layer: None)
    alone = (harness.score([rollouts], run)[0] for run in (Pass("sampler", some), Pass("trainer")))
    assert torch.equal(
        shared["by_sequence"]["c"], rollouts.sum_by_sequence(divergence(*alone, rollouts.sampled_ids)[0])
    )


def test_a_fragile_layer_ranks_first(tmp_path):
    model = tiny_model("llama", num_hidden_layers=4)
    model.model.layers[2].mlp.down_proj.weight *= 10
    shares = calibrate(save(model, tmp_path), "nvfp4", 64, only="nvfp4.layer*")["layers"]["nvfp4"]
    assert shares[2] == max(shares)


def test_a_long_prompt_is_scored_whole(tmp_path, monkeypatch):
    seen, score = [], stages.score_batch
    monkeypatch.setattr(stages, "score_batch", lambda *call: seen.append(call[1]) or score(*call))
    (tmp_path / "long.txt").write_text("b " * 600)
    model = save(tiny_model("llama", max_position_embeddings=1024), tmp_path / "model")
    calibrate(model, **NOISE, prompts=tmp_path / "long.txt")
    assert {len(sample.prompt) for rollouts in seen for sample in rollouts.samples} == {600}


def test_growth_per_doubling_by_hand():
    curve = [[50, 50 * 2**doublings, 1.1**doublings] for doublings in range(5)]
    assert position.growth_per_doubling(curve) == pytest.approx((1.1, 1.1, 1.1))


@pytest.mark.parametrize(
    ("tflops", "others_gb", "kept"),
    [((780, 794, 790), 1, 794), ((642, 794, 790), 1, None), ((642,) * 3, 30, None)],
)
def test_a_shared_gpus_rates_are_not_believed(tflops, others_gb, kept):
    warnings, timings = [], [{"name": "H100", "bf16_tflops": rate, "fp4_tflops": None} for rate in tflops]
    rates = gpu.trusted_rates(timings, others_gb * 1e9, warnings.append)
    assert rates == (kept and {"name": "H100", "bf16_tflops": kept, "fp4_tflops": None})
    assert len(warnings) == (kept is None)
