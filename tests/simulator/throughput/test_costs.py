import numpy as np
import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.catalogue.models import MODELS
from halfbyte.simulator.config.coverage import weight_bytes
from halfbyte.simulator.throughput.costs import estimate_costs
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.replica import kv_bytes_per_token
from halfbyte.simulator.throughput.workload import draw_workload


def costs_of(**knobs):
    config = Config(**knobs)
    return estimate_costs(config, plan_layout(config))


@pytest.mark.parametrize(
    ("name", "total_billions", "active_billions", "kv_bytes"),
    [
        ("qwen3-30b-a3b", 30.53, 3.35, 98_304),
        ("qwen3-235b-a22b", 235.09, 22.19, 192_512),
        ("glm-4.5-air", 106.85, 13.42, 188_416),
        ("deepseek-v3", 671.03, 37.55, 70_272),
        ("kimi-k2", 1026.41, 32.86, 70_272),
        ("qwen3-32b", 32.76, 32.76, 262_144),
        ("qwen3-8b", 8.19, 8.19, 147_456),
        ("llama-3.1-8b", 8.03, 8.03, 131_072),
        ("qwen2.5-32b", 32.76, 32.76, 262_144),
        ("qwen2.5-7b", 7.62, 7.62, 57_344),
        ("qwen2.5-3b", 3.09, 3.09, 36_864),
        ("qwen2.5-1.5b", 1.54, 1.54, 28_672),
    ],
)
def test_shapes_give_the_published_sizes(name, total_billions, active_billions, kv_bytes):
    model = MODELS[name]
    active = model.embedding_parameters + sum(part.parameters * part.active_share for part in model.matrices)
    assert model.parameters / 1e9 == pytest.approx(total_billions, rel=0.003)
    assert active / 1e9 == pytest.approx(active_billions, rel=0.006)
    assert kv_bytes_per_token(Config(model=name), tp=1) == kv_bytes


@pytest.mark.parametrize(
    ("name", "weights_gib", "kv_tokens"), [("bf16", 56.88, 331_744), ("nvfp4", 18.07, 870_560)]
)
def test_memory_matches_nemo_rls_log(name, weights_gib, kv_tokens):
    config = Config(gpu="gb200", kv_memory_fraction=0.5, rollout_format=name, sampler_tp=1)
    assert weight_bytes(config, FORMATS[name]) / 2**30 == pytest.approx(weights_gib, rel=0.005)
    assert plan_layout(config).kv_capacity_tokens == pytest.approx(kv_tokens, rel=0.1)


def test_the_cache_splits_by_kv_head_and_mla_not_at_all():
    assert kv_bytes_per_token(Config(), tp=16) == 98_304 / 4
    assert kv_bytes_per_token(Config(model="deepseek-v3"), tp=16) == 70_272
    assert kv_bytes_per_token(Config(kv_format="fp8"), tp=1) == 98_304 / 2


def test_a_replica_is_the_fewest_gpus_with_a_useful_cache():
    assert [plan_layout(Config(gpu=gpu)).tp for gpu in ("b200", "h100")] == [1, 2]
    assert plan_layout(Config(gpu="h100", rollout_format="nvfp4")).tp == 1


def test_only_a_gpu_with_fp4_multiplies_nvfp4_faster():
    def ratio(gpu, name):
        same = {"gpu": gpu, "sampler_tp": 2}
        return (
            costs_of(rollout_format=name, **same).prefill_s_per_token / costs_of(**same).prefill_s_per_token
        )

    assert ratio("b200", "nvfp4") < ratio("b200", "mxfp8") < 1
    assert ratio("h100", "nvfp4") == ratio("h100", "nvfp4_w4a16") > 1


def test_quantizing_on_the_samplers_gives_nemo_rls_long_push():
    costs = costs_of(gpu="gb200", rollout_format="nvfp4", bf16_last_fraction=0.125, quantize_on="sampler")
    assert costs.pack_s + costs.transfer_s + costs.unpack_s == pytest.approx(19.2, rel=0.15)


@pytest.mark.parametrize(("mean", "spread"), [(4096, 0.6), (500, 1.5), (7900, 0.6), (8192, 0.6), (3000, 0)])
def test_lengths_have_the_asked_mean_after_the_cut(mean, spread):
    workload = draw_workload(Config(mean_response_tokens=mean, length_spread=spread))
    lengths = np.minimum(workload.median_tokens[0] * workload.relative_lengths, 8192)
    assert lengths.mean() == pytest.approx(mean, rel=0.03)


def test_lengths_are_correlated_within_a_group_alone():
    groups = np.log(draw_workload(Config()).relative_lengths).reshape(-1, 8)
    assert np.corrcoef(groups[:, 0], groups[:, 1])[0, 1] == pytest.approx(0.6, abs=0.04)
    assert np.corrcoef(groups[1:, 0], groups[:-1, 0])[0, 1] == pytest.approx(0, abs=0.04)


def test_lengths_grow_over_the_run():
    lengths = simulate(Config(length_growth=1.5, length_spread=0, off_policy=0, steps=5))["series"]
    assert lengths["mean_response_tokens"] == [4096, 4608, 5120, 5632, 6144]


def test_other_knobs_do_not_reshuffle_the_lengths():
    def lengths(**knobs):
        return simulate(Config(steps=20, off_policy=0, **knobs))["series"]["mean_response_tokens"]

    assert lengths() == lengths(gpu="h200", rollout_format="nvfp4", placement="colocated") != lengths(seed=1)


def test_a_synchronous_step_is_the_sum_of_its_parts():
    summary = simulate(Config(off_policy=0, rollout_format="nvfp4"))["summary"]
    assert summary["step_time_s"] == pytest.approx(
        summary["generation_s"] + summary["train_s"] + summary["sync_s"] + costs_of().overhead_s
    )
    assert summary["tokens_per_s"] * summary["step_time_s"] == pytest.approx(32 * 8 * 4096, rel=0.02)


@pytest.mark.parametrize("correction", ["quads", "resq", "outlier_fallback"])
def test_a_correction_slows_the_sampler_alone(correction):
    plain, corrected = (
        costs_of(rollout_format="nvfp4", rollout_correction=name) for name in ("none", correction)
    )
    assert (corrected.decode_s[1:] > plain.decode_s[1:]).all()
    assert corrected.prefill_s_per_token > plain.prefill_s_per_token
    assert corrected.train_s_per_token == plain.train_s_per_token


def test_only_colocated_gpus_are_handed_over():
    assert costs_of().overhead_s < costs_of(placement="colocated").overhead_s


@pytest.mark.parametrize(
    ("gpu", "emulated"),
    [
        ("a100", {"fp8", "mxfp8", "w4a8", "nvfp4", "mxfp4", "hif4"}),
        ("h100", {"mxfp8", "w4a8", "nvfp4", "mxfp4", "hif4"}),
        ("b200", {"hif4"}),
    ],
)
def test_each_gpu_emulates_the_formats_that_it_lacks(gpu, emulated):
    figures = Config(gpu=gpu).gpu_figures
    assert {name for name, format_ in FORMATS.items() if format_.native_tflops(figures) is None} == emulated
