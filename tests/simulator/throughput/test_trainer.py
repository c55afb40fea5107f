import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.catalogue.gpus import GIB, GPUS
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.trainer.choice import LAYOUT_KNOBS, plan_trainer
from halfbyte.simulator.throughput.trainer.costs import cost_format

PLAIN = {
    "trainer_tp": 1,
    "trainer_pp": 1,
    "trainer_cp": 1,
    "trainer_ep": 1,
    "recompute": "full",
    "offload": False,
}
SMALL = {"model": "qwen2.5-7b", "gpu": "h200", "trainer_backend": "megatron", **PLAIN}


def train_s(gpus, **knobs):
    config = Config(**knobs)
    trainer = plan_trainer(config, gpus)
    fixed_s, token_s, pair_s = trainer.step_costs(cost_format(config))
    job = trainer.job
    return fixed_s + job.updates * job.tokens * (token_s + job.pairs_per_token * pair_s)


def peak_gib(gpus, **knobs):
    return plan_trainer(Config(**knobs), gpus).peak_bytes / GIB


@pytest.mark.parametrize("model", ["qwen3-32b", "qwen3-30b-a3b"])
def test_a_small_batch_does_not_scale_to_any_number_of_gpus(model):
    few, many = (train_s(gpus, model=model, gpu="h100") for gpus in (64, 4096))
    assert 2 * few / 64 < many < few


def test_ranks_beyond_the_sequences_add_nothing_and_the_result_says_so():
    assert train_s(1024, **SMALL) == pytest.approx(train_s(256, **SMALL), rel=0.05)
    result = simulate(Config(**SMALL, placement="colocated", gpus=1024, steps=4))
    assert any("Only 256 of the trainer's 1,024 GPUs" in warning for warning in result["warnings"])


@pytest.mark.parametrize("backend", ["fsdp", "megatron"])
@pytest.mark.parametrize("model", ["qwen3-32b", "qwen3-30b-a3b"])
def test_a_slow_network_matters_only_across_nodes(backend, model):
    def slowdown(gpus):
        figures = {
            "name": "x",
            "memory_gib": 141,
            "memory_tb_per_s": 4.8,
            "bf16_tflops": 989,
            "nvlink_gb_per_s": 450,
        }
        slow, fast = (
            train_s(
                gpus, model=model, trainer_backend=backend, custom_gpu=figures | {"network_gb_per_s": rate}
            )
            for rate in (1, 50)
        )
        return slow / fast

    assert slowdown(8) == 1
    assert slowdown(64) > 1.3


@pytest.mark.parametrize(
    "knobs",
    [
        {"model": "deepseek-v3", "gpu": "h200", "gpus": 17, "sampler_gpus": 16},
        {"model": "qwen3-235b-a22b", "gpu": "h100", "gpus": 16, "placement": "colocated"},
        {"model": "qwen3-32b", "gpu": "h100", "gpus": 8, "sampler_gpus": 4, "horizon": 262_144},
        {"model": "qwen3-32b", "gpu": "h100", "trainer_backend": "megatron", **PLAIN},
        {"model": "qwen3-32b", "gpu": "h100", "placement": "colocated", "offload": False},
    ],
)
def test_a_trainer_that_cannot_fit_leads_the_result_with_a_fix_that_fits(knobs):
    result = simulate(Config(**knobs, steps=4))
    shortage = result["wont_start"]
    assert shortage["reason"] == result["verdict"] == result["warnings"][0]
    assert shortage["reason"].startswith("This won't start.") and "memory" in shortage["reason"]
    for start in (knobs | {"steps": 4}, result["config"]):
        mended = simulate(Config(**start | shortage["fix"]))
        assert mended["wont_start"] is None
        assert mended["summary"]["trainer_memory_gib"] <= GPUS[knobs["gpu"]].memory_gib


def test_long_sequences_bring_a_memory_warning():
    def warns(horizon):
        result = simulate(
            Config(model="qwen3-32b", gpu="h100", gpus=11, sampler_gpus=4, horizon=horizon, steps=4)
        )
        return any("memory" in warning for warning in result["warnings"])

    assert warns(131_072)


def test_every_published_run_starts():
    timed = [case for case in shipped_cases() if case.is_timed]
    assert [case.id for case in timed if not plan_layout(Config(**case.config)).trainer.fits] == []


def test_an_update_costs_what_its_gpus_and_weights_make_it():
    def extra_s(gpu):
        knobs = {"gpu": gpu, "batch_size": 512, "trainer_backend": "megatron", **PLAIN, "trainer_ep": 8}
        return (train_s(8, minibatches=16, **knobs) - train_s(8, **knobs)) / 15

    assert 0 < extra_s("b200") < extra_s("a100") < 1


@pytest.mark.parametrize(
    ("knobs", "nearest"),
    [
        ({"trainer_tp": 3}, {"trainer_tp": 4}),
        ({"trainer_ep": 7}, {"trainer_ep": 8}),
        ({"trainer_pp": 64}, {"trainer_pp": 8}),
        ({"trainer_tp": 8, "trainer_cp": 1, "trainer_pp": 1, "trainer_ep": 128}, {"trainer_ep": 8}),
    ],
)
def test_a_layout_that_cannot_run_gives_way_to_the_nearest(knobs, nearest):
    result = simulate(Config(**knobs, steps=4))
    assert nearest.items() <= result["config"].items()
    assert "nearest is simulated" in result["warnings"][0]


@pytest.mark.parametrize("knobs", [{}, {"model": "qwen3-8b", "placement": "colocated"}, {"trainer_tp": 2}])
def test_the_chosen_layout_is_shown_and_gives_the_same_result(knobs):
    result = simulate(Config(**knobs, steps=8))
    assert None not in [result["config"][name] for name in LAYOUT_KNOBS]
    assert simulate(Config(**result["config"]))["summary"] == result["summary"]


def test_a_scoring_pass_is_about_a_fifth_of_a_step_and_a_critic_doubles_it():
    base_s = train_s(8, **SMALL)
    pass_s = base_s - train_s(8, **SMALL, recompute_logprobs=False)
    assert pass_s / base_s == pytest.approx(0.2, abs=0.02)
    assert train_s(8, **SMALL, reference_model=True) == pytest.approx(base_s + pass_s)
    assert train_s(8, **SMALL | {"gpu": "h200"}, critic=True) == pytest.approx(2 * base_s)


@pytest.mark.parametrize(
    "change", [{"trainer_tp": 2}, {"trainer_pp": 2}, {"offload": True, "reference_model": True}]
)
def test_what_saves_memory_costs_time(change):
    base = SMALL | {"reference_model": True, "minibatches": 8}
    assert peak_gib(8, **base | change) < peak_gib(8, **base)
    assert train_s(8, **base | change) > train_s(8, **base)


def test_recomputation_trades_time_for_memory_and_lora_saves_both():
    modes = [SMALL | {"recompute": mode} for mode in ("none", "selective", "full")]
    times, peaks = [train_s(8, **each) for each in modes], [peak_gib(8, **each) for each in modes]
    assert times[0] < times[1] < times[2] and peaks[0] > peaks[1] > peaks[2]
    assert train_s(8, **SMALL, lora_rank=16) < times[2] and peak_gib(8, **SMALL, lora_rank=16) < peaks[2] / 2


def test_megatron_holds_six_bytes_a_parameter_and_shards_twelve():
    parts = plan_trainer(Config(**SMALL), 8).peak_parts()
    assert parts["weights"] + parts["optimizer"] == pytest.approx(7.62e9 * (6 + 12 / 8), rel=0.01)


def test_fixed_micro_batches_are_slow_where_sequences_are_far_short_of_the_horizon():
    def slowdown(horizon):
        knobs = SMALL | {
            "trainer_tp": 4,
            "mean_response_tokens": 500,
            "prompt_tokens": 100,
            "horizon": horizon,
        }
        return train_s(8, dynamic_batch=False, **knobs) / train_s(8, **knobs)

    assert slowdown(512) == pytest.approx(1, rel=0.02)
    assert slowdown(8192) > 2


def test_the_stage_with_the_head_holds_up_a_pipeline():
    knobs = SMALL | {"model": "qwen2.5-1.5b", "batch_size": 1024}  # So many that the bubble is negligible.
    assert train_s(4, **knobs | {"trainer_pp": 4}) > 1.3 * train_s(4, **knobs)
