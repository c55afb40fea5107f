import json
from dataclasses import replace
from pathlib import Path

import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.catalogue.model_names import preset_for
from halfbyte.simulator.catalogue.models import HUB_NAMES, MODELS
from halfbyte.simulator.catalogue.shape import at_context

PUBLISHED = json.loads(Path(__file__).with_name("published_models.json").read_text())


@pytest.mark.parametrize("published", PUBLISHED, ids=lambda published: published["name"])
def test_a_published_file_gives_its_size_its_cache_and_its_presets_shape(published):
    config = Config(model=published["config"])
    shape, preset = config.custom_model.shape, MODELS[published["name"].lower()]
    assert shape.parameters / 1e9 == pytest.approx(published["parameters_billion"], rel=0.011)
    assert published["kv_bytes_per_token"] in (None, 2 * shape.kv_values_per_token())
    assert replace(shape, label=preset.label, max_context_tokens=preset.max_context_tokens) == preset
    assert Config(**config.model_dump()).model_shape == config.model_shape


def test_a_recurrent_state_is_float32_with_the_convolutions_last_inputs():
    delta, mamba = MODELS["qwen3.5-35b-a3b"], MODELS["nemotron-3-nano-30b-a3b"]
    assert delta.state_bytes_per_sequence() == 30 * (32 * 128 * 128 * 4 + 8192 * 3 * 2)
    assert mamba.state_bytes_per_sequence(tp=2) == 23 * (64 * 64 * 128 * 4 + 6144 * 3 * 2) / 2
    assert (mamba.moe_layers, mamba.blocks) == (23, 52)


def test_linear_layers_without_a_stated_state_get_about_the_true_one():
    (file,) = (each["config"] for each in PUBLISHED if each["name"] == "Qwen3.5-27B")
    stated = Config(model=file).custom_model
    estimated = Config(custom_model=stated.as_dict() | {"linear_state_bytes": 0}).model_shape
    assert estimated.state_bytes_per_sequence() == pytest.approx(
        stated.shape.state_bytes_per_sequence(), rel=0.11
    )


def test_sparse_attention_holds_everything_and_reads_the_index_and_its_picks():
    short, long = (at_context(MODELS["glm-5"], tokens) for tokens in (2048, 32_768))
    assert short.kv_values_read_per_pair() == long.kv_values_per_token() == 78 * (576 + 128)
    assert long.kv_values_read_per_pair() == 78 * (576 / 16 + 128)


def test_pooled_attention_keeps_its_windows_and_one_entry_a_run():
    model = at_context(MODELS["deepseek-v4-flash"], 8192)
    assert 8192 * model.kv_values_per_token() == 43 * 128 * 512 + 21 * 2048 * (512 + 128) + 20 * 64 * 512


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("Qwen/Qwen3-4B-Instruct-2507-FP8", "qwen3-4b"),
        ("Qwen3-235B-A22B-MXFP8", "qwen3-235b-a22b"),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B", "qwen2.5-1.5b"),
        ("deepseek-ai/DeepSeek-R1-0528", "deepseek-v3"),
        ("/hub/models--Qwen--Qwen3-32B/snapshots/9216db57/", "qwen3-32b"),
        ("/root/Qwen3-8B-Base_torch_dist", "qwen3-8b"),
        ("runs/Qwen2.5-7B/global_step_40/actor/huggingface", "qwen2.5-7b"),
        ("meta-llama/Llama-3.3-70B-Instruct", "llama-3.1-70b"),
        ("google/gemma-4-26B-A4B-it", "gemma-4-26b-a4b"),
        *((hub_name, preset) for preset, hub_name in HUB_NAMES.items()),
    ],
)
def test_a_checkpoints_name_gives_the_preset_of_its_shape(name, preset):
    assert preset_for(name) == Config(model=name).model == preset


@pytest.mark.parametrize(
    "name",
    ["qwen3-5b", "Qwen-34B", "qwen3.5-4b", "Qwen3-VL-8B", "DeepSeek-V3.2", "/Qwen3-8B/draft", "GLM-4.5V"],
)
def test_another_size_or_family_is_neither_read_as_a_preset_nor_corrected_to_one(name):
    with pytest.raises(InputError) as caught:
        Config(model=name)
    assert "Did you mean" not in str(caught.value)


def test_a_horizon_past_the_context_gets_a_warning():
    def is_warned(model, horizon):
        warnings = simulate(Config(model=model, horizon=horizon, mean_response_tokens=512, steps=4))[
            "warnings"
        ]
        return any("is made for a context" in warning for warning in warnings)

    file = PUBLISHED[-1]["config"] | {"max_position_embeddings": 32_768}
    extended = file | {"rope_scaling": {"factor": 4.0, "original_max_position_embeddings": 32_768}}
    assert is_warned("qwen3-8b", "1M")
    assert is_warned(file, "64k")
    assert not is_warned("qwen3-8b", "32k")
    assert not is_warned(extended, "64k")
