import numpy as np
import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.catalogue.models import MODELS
from halfbyte.simulator.throughput.costs import estimate_costs
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.replica import (
    describe_replica,
    expert_ranks,
    kv_bytes_per_token,
    replica_gpus,
)
from tests.simulator.custom_files import h100_with_network

DEEPSEEK = {"model": "deepseek-v3", "gpu": "b200", "gpus": 256, "sampler_tp": 16}


def costs_of(**knobs):
    config = Config(**knobs)
    return estimate_costs(config, plan_layout(config))


def iteration_s(sequences, context_tokens=4096, **knobs):
    costs = costs_of(**knobs)
    return costs.decode_s[sequences] + sequences * context_tokens * costs.decode_s_per_pair


@pytest.mark.parametrize("model", ["qwen3-32b", "qwen2.5-32b", "qwen2.5-7b", "glm-4.5-air", "qwen2.5-1.5b"])
def test_only_a_replica_that_splits_the_heads_is_simulated(model):
    shape = MODELS[model]
    for asked in range(2, 33):
        config = Config(model=model, gpus=128, sampler_tp=asked)
        tp = replica_gpus(config, 32)
        assert shape.heads % tp == 0
        assert shape.kv_heads % tp == 0 or tp % shape.kv_heads == 0
        assert bool(list(describe_replica(config, tp))) == (tp != asked)


def test_five_gpus_on_64_heads_are_simulated_as_four():
    knobs = {"model": "qwen3-32b", "gpu": "h100", "placement": "colocated", "steps": 8}
    five, four = (simulate(Config(sampler_tp=tp, **knobs)) for tp in (5, 4))
    assert five["summary"]["step_time_s"] == four["summary"]["step_time_s"]
    assert five["config"]["sampler_tp"] == 4
    assert any("over 5 GPUs" in warning for warning in five["warnings"])


def test_a_replica_with_no_runnable_neighbour_says_that_it_will_not_start():
    config = Config(model="deepseek-v3", gpus=128, sampler_gpus=12)
    assert next(describe_replica(config, replica_gpus(config, 12))).startswith("This won't start")


@pytest.mark.parametrize(("tp", "asked", "ranks"), [(8, 8, 8), (8, 3, 2), (4, 64, 4), (1, 2, 1)])
def test_expert_ranks_divide_the_replica(tp, asked, ranks):
    config = Config(gpus=64, sampler_tp=tp, sampler_ep=asked)
    assert expert_ranks(config, tp) == ranks
    assert bool(list(describe_replica(config, tp))) == (ranks != asked)


def test_a_replica_left_out_holds_the_asked_expert_ranks():
    assert plan_layout(Config(sampler_ep=4)).tp == 4


def test_data_parallel_attention_helps_a_full_batch_and_hurts_the_tail():
    plain, parallel = (plan_layout(Config(dp_attention=on, **DEEPSEEK)) for on in (False, True))
    assert 8 < parallel.kv_capacity_tokens / plain.kv_capacity_tokens < 16
    assert iteration_s(512, dp_attention=True, **DEEPSEEK) < iteration_s(512, **DEEPSEEK)
    assert iteration_s(1, dp_attention=True, **DEEPSEEK) > iteration_s(1, **DEEPSEEK)


def test_the_network_matters_only_to_a_replica_that_spans_nodes():
    def slowdown(tp):
        slow, fast = (
            iteration_s(64, model="qwen3-32b", gpus=64, sampler_tp=tp, custom_gpu=gpu)
            for gpu in map(h100_with_network, (1, 50))
        )
        return slow / fast

    assert slowdown(8) == 1 < slowdown(16)


@pytest.mark.parametrize("model", ["qwen3-30b-a3b", "qwen3-32b"])
@pytest.mark.parametrize("name", ["nvfp4_w4a16", "int4_w4a16", "hif4"])
def test_unpacking_loses_to_native_nvfp4(model, name):
    unpacked, native, plain = (costs_of(model=model, rollout_format=each) for each in (name, "nvfp4", "bf16"))
    assert FORMATS[name].bytes_per_weight == FORMATS["nvfp4"].bytes_per_weight
    assert (unpacked.decode_s[1:] > native.decode_s[1:]).all()
    assert unpacked.prefill_s_per_token > plain.prefill_s_per_token > native.prefill_s_per_token


def test_launching_without_graphs_slows_small_batches_most():
    eager, graphs = (costs_of(model="qwen3-8b", gpu="h100", cuda_graphs=on).decode_s for on in (False, True))
    assert (eager >= graphs).all()
    assert eager[1] / graphs[1] > eager[-1] / graphs[-1]


@pytest.mark.parametrize("knobs", [{}, {"model": "qwen3-8b", "gpu": "h20"}, DEEPSEEK | {"sampler_ep": 16}])
def test_a_larger_batch_takes_longer_but_less_for_each(knobs):
    decode_s = costs_of(**knobs).decode_s[1:]
    assert (np.diff(decode_s) > 0).all()
    assert (np.diff(decode_s / np.arange(1, len(decode_s) + 1)) < 0).all()


def test_recurrent_state_takes_memory_and_time_for_each_sequence():
    config = Config(model="qwen3.5-9b", prompt_tokens=1000, mean_response_tokens=2000)
    shape = config.model_shape
    cache_bytes = 2000 * 2 * shape.kv_values_per_token()
    assert 2000 * kv_bytes_per_token(config, 1) == pytest.approx(
        cache_bytes + shape.state_bytes_per_sequence()
    )
    hybrid, plain = (costs_of(model=name).decode_s for name in ("qwen3.5-9b", "qwen3-8b"))
    assert (
        hybrid[32] - hybrid[1]
        > 31 * 2 * shape.state_bytes_per_sequence() / 7.7e12 + (plain[32] - plain[1]) / 2
    )


@pytest.mark.parametrize("model", MODELS)
def test_every_preset_has_a_replica_that_runs(model):
    config = Config(model=model)
    assert not list(describe_replica(config, replica_gpus(config, config.sampler_gpus)))


def test_adapters_slow_an_iteration_with_or_without_graphs():
    for graphs in True, False:
        assert iteration_s(1, lora_rank=32, cuda_graphs=graphs) > 1.2 * iteration_s(1, cuda_graphs=graphs)


def test_an_engine_that_overlaps_its_host_gains_on_large_batches_alone():
    def gain(sequences):
        vllm, sglang = (
            iteration_s(sequences, 256, model="qwen3-8b", engine=name) for name in ("vllm", "sglang")
        )
        return vllm / sglang

    assert gain(1) == pytest.approx(1, rel=0.03)
    assert gain(512) > 1.15
