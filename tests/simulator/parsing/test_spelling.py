import numpy as np
import pytest

from halfbyte.simulator import Config, InputError


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("rollout_format", "NVFP4", "nvfp4"),
        ("rollout_format", "NVFP4-W4A16", "nvfp4_w4a16"),
        ("train_format", "bfloat16", "bf16"),
        ("model", "Qwen/Qwen3-30B-A3B", "qwen3-30b-a3b"),
        ("model", "Qwen/Qwen3-235B-A22B-Instruct-2507", "qwen3-235b-a22b"),
        ("model", "https://huggingface.co/meta-llama/Meta-Llama-3.1-8B/", "llama-3.1-8b"),
        ("model", "qwen2.5_1.5b", "qwen2.5-1.5b"),
        ("gpu", "NVIDIA H100 SXM", "h100"),
        ("gpu", "H200", "h200"),
        ("sync_mode", "In-flight", "in_flight"),
        ("optimizer", "\u201cAdamW\u201d", "adam"),
        ("importance_correction", False, "none"),  # YAML's `off`.
        ("horizon", "8k", 8192),
        ("horizon", "1.5 K tokens", 1536),
        ("horizon", "1M", 2**20),
        ("horizon", "8,192", 8192),
        ("horizon", "8\u202f192", 8192),
        ("steps", "1e3", 1000),
        ("steps", "400.0", 400),
        ("steps", np.int64(400), 400),
        ("mean_response_tokens", "4,096", 4096),
        ("mean_response_tokens", "1.234,5", 1234.5),
        ("bf16_last_fraction", "7%", 0.07),
        ("bf16_last_fraction", "12,5 %", 0.125),
        ("bf16_last_fraction", ".15", 0.15),
        ("length_spread", "0,600", 0.6),
        ("length_growth", "2x", 2),
        ("learning_rate", "1E\u22126", 1e-6),
        ("turn_wait_s", "2 min", 120),
        ("turn_wait_s", "500ms", 0.5),
        ("four_over_six", "Yes", True),
        ("four_over_six", " on", True),
        ("four_over_six", "OFF", False),
        ("sampler_tp", "auto", None),
    ],
)
def test_a_value_reads_as_typed(name, typed, value):
    assert getattr(Config(**{name: typed}), name) == value


@pytest.mark.parametrize("typed", ["off-policy", "--off-policy", "OFF_POLICY", "Off policy", "offPolicy"])
def test_a_name_reads_as_typed(typed):
    assert Config(**{typed: 4}).explicit == {"off_policy": 4}


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"steps": "2k"}, "could mean 2000 or 2048"),
        ({"horizon": "8.192"}, "could mean 8.1920 or 8192"),
        ({"turn_wait_s": "1,500"}, "could mean 1.5 or 1500"),
        ({"bf16_last_fraction": 15}, "Did you mean 15%?"),
        ({"length_growth": "50%"}, "can't be '50%'"),
        ({"horizon": "8,19"}, "whole number"),
        ({"model": "Qwen/Qwen3-30B-A3"}, "Did you mean qwen3-30b-a3b?"),
        ({"model": "qwen3-5b"}, "see custom_model"),
        ({"gpu": "H100 PCIe"}, "see custom_gpu"),
        ({"of-polcy": 1}, "Did you mean off_policy?"),
        ({"off-policy": 1, "off_policy": 2}, "given twice"),
        ({"custom_gpu.memory_gb": 80}, "Did you mean memory_gib?"),
        ({"steps.count": 1}, "no knob 'steps.count'"),
    ],
)
def test_what_is_unclear_gets_a_message_and_no_guess(knobs, words):
    with pytest.raises(InputError) as caught:
        Config(**knobs)
    assert words in str(caught.value)
