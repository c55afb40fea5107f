import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.throughput.costs import estimate_costs
from halfbyte.simulator.throughput.layout import plan_layout


@pytest.mark.parametrize(
    ("knobs", "follows"),
    [
        ({}, {"sync_mode": "in_flight", "engine": "vllm", "reference_model": False}),
        ({"framework": "verl"}, {"sync_mode": "in_flight_recompute", "engine": "vllm"}),
        ({"framework": "nemo-rl"}, {"sync_mode": "drain", "reference_model": True}),
        ({"framework": "slime"}, {"framework": "miles", "sync_mode": "drain", "engine": "sglang"}),
        ({"framework": "miles", "off_policy": 4}, {"sync_mode": "in_flight_recompute"}),
        (
            {"framework": "areal", "sync_mode": "drain", "engine": "vllm"},
            {"sync_mode": "drain", "engine": "vllm"},
        ),
    ],
)
def test_a_framework_fills_in_what_is_left_out(knobs, follows):
    assert Config(**knobs).model_dump(include=set(follows)) == follows


def test_only_areal_lets_a_straggler_pass_the_lag():
    def oldest(framework):
        knobs = {
            "gpus": 32,
            "sampler_gpus": 8,
            "mean_response_tokens": 300,
            "length_spread": 1.2,
            "steps": 20,
        }
        return simulate(Config(**knobs, framework=framework, sync_mode="in_flight"))["summary"][
            "max_staleness"
        ]

    assert oldest("generic") == oldest("nemo-rl") == 1 < oldest("areal")


def test_nvfp4_slows_an_moe_trainer_and_mxfp8_does_not():
    def token_s(name, layers):
        config = Config(train_format=name, quantized_layers=layers, backward="dequantized", framework="miles")
        return estimate_costs(config, plan_layout(config)).train_s_per_token

    assert token_s("mxfp8", "all_linear") < token_s("bf16", "experts") < token_s("nvfp4", "experts")
