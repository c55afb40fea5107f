import json

import pytest

from halfbyte.simulator import Config, InputError, load_config, load_model, simulate
from halfbyte.simulator.catalogue.models import MODELS
from tests.simulator.custom_files import DEEPSEEK_V3, LLAMA_8B, QWEN3_MOE

SMALL = {"num_hidden_layers": 4, "vocab_size": 160_000}


def shape_of(file):
    return Config(model=file).model_shape


@pytest.mark.parametrize(
    ("file", "preset", "billions", "active", "kv_bytes"),
    [
        (QWEN3_MOE, "qwen3-30b-a3b", 30.53, 3.35, 98_304),
        (DEEPSEEK_V3, "deepseek-v3", 671.03, 37.55, 70_272),
        (LLAMA_8B, "llama-3.1-8b", 8.03, 8.03, 131_072),
    ],
)
def test_a_presets_own_file_gives_its_published_size_and_its_result(file, preset, billions, active, kv_bytes):
    shape = shape_of(file)
    assert shape.parameters / 1e9 == pytest.approx(billions, rel=1e-3)
    assert shape.active_parameters / 1e9 == pytest.approx(active, rel=5e-3)  # Routers don't count here.
    assert 2 * shape.kv_values_per_token() == kv_bytes
    knobs = {"rollout_format": "nvfp4", "steps": 12}
    assert (
        simulate(Config(model=file, **knobs))["summary"] == simulate(Config(model=preset, **knobs))["summary"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"num_attention_heads": 64, "num_key_value_heads": 4, "head_dim": 64}),
        ("gemma3_text", {}),
        ("gpt_neox", {}),
        ("mixtral", {}),
        ("qwen2_moe", {"mlp_only_layers": [1]}),
        ("qwen3_moe", {"decoder_sparse_step": 2}),
        ("qwen3_next", {}),
        ("gpt_oss", {}),
        ("llama4_text", {"interleave_moe_layer_step": 2}),
        ("ernie4_5_moe", {}),
        ("glm4_moe_lite", {}),
        ("glm_moe_dsa", {}),
        ("qwen3_5_text", {}),
        ("kimi_linear", {"pad_token_id": 0, "layer_types": ["linear_attention", "full_attention"] * 2}),
        ("deepseek_v4", {"compress_ratios": [0, 4, 128, 4]}),
        ("mimo_v2_flash", {}),
        ("gemma4_text", {"hidden_size_per_layer_input": 0}),
        ("granitemoehybrid", {"layer_types": ["mamba", "attention"] * 2}),
        ("nemotron_h", {"moe_latent_size": 1024}),
        ("deepseek_v3", {"q_lora_rank": None, "n_shared_experts": 2}),
    ],
)
def test_the_count_is_that_of_the_model_that_transformers_builds(family, changes):
    import torch  # Here, so that `make check` need not load it.
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(family, **SMALL, **changes)
    with torch.device("meta"):
        built = AutoModelForCausalLM.from_config(config)
    count = shape_of(json.loads(config.to_json_string())).parameters
    assert count == pytest.approx(sum(tensor.numel() for tensor in built.parameters()), rel=3e-3)


def test_the_head_size_sets_the_cache():
    assert shape_of(LLAMA_8B | {"head_dim": 64}).kv_values_per_token() == 32 * 2 * 8 * 64


def test_a_window_shrinks_the_cache_only_once_the_context_outgrows_it():
    file = LLAMA_8B | {"sliding_window": 1024, "layer_types": ["sliding_attention", "full_attention"] * 16}
    whole = MODELS["llama-3.1-8b"].kv_values_per_token()
    short, long = (Config(model=file, prompt_tokens=0, horizon=horizon, steps=4) for horizon in (1024, 8192))
    assert short.model_shape.kv_values_per_token() == whole
    assert long.model_shape.kv_values_per_token() == whole * (1 + 1024 / 4096) / 2
    assert Config(model=LLAMA_8B | {"sliding_window": 1024, "use_sliding_window": False}) == Config(
        model=LLAMA_8B
    )


def test_a_file_a_folder_a_cache_and_a_nested_file_give_the_same_model(tmp_path):
    snapshot = tmp_path / "cached" / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (tmp_path / "cached" / "refs").mkdir()
    (tmp_path / "cached" / "refs" / "main").write_text("abc")
    (snapshot / "config.json").write_text(json.dumps(QWEN3_MOE), encoding="utf-16")
    nested = {"model_type": "qwen3_vl_moe", "vision_config": {"hidden_size": 1152}, "text_config": QWEN3_MOE}
    (tmp_path / "config.json").write_text(json.dumps(nested))
    (tmp_path / "run.yaml").write_text("model: cached/snapshots/abc\n")

    expected = Config(model=QWEN3_MOE)
    for path in (tmp_path, snapshot, snapshot / "config.json", tmp_path / "cached"):
        assert Config(model=load_model(path)) == expected
    assert load_config(tmp_path / "run.yaml") == load_config(tmp_path / "config.json") == expected


def test_a_name_keeps_its_folders_private():
    assert shape_of(LLAMA_8B | {"_name_or_path": "/home/someone/sft-8b/"}).label == "sft-8b"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"num_hidden_layers": None}, "has no num_hidden_layers"),
        ({"hidden_size": "wide"}, "hidden_size as 'wide'"),
        ({"num_key_value_heads": [8, 4]}, "one whole number for all layers"),
        ({"num_key_value_heads": 64}, "more kv_heads than heads"),
        ({"num_experts": 8}, "has no num_experts_per_tok"),
        ({"num_experts": 8, "num_experts_per_tok": 9}, "top_k from 1"),
        ({"total_experts": 64}, "has 'total_experts'"),
        ({"mamba_d_state": 16}, "has 'mamba_d_state'"),
        ({"num_kv_shared_layers": 8}, "has 'num_kv_shared_layers'"),
        ({"num_recurrent_steps": 4}, "has 'num_recurrent_steps'"),
        ({"model_type": "falcon_h1"}, "family 'falcon_h1'"),
        ({"layer_types": ["conv", "full_attention"] * 16}, "'conv' in layer_types"),
        ({"layer_types": [["conv"]] * 32}, "in layer_types"),
        ({"layer_types": ["full_attention"]}, "doesn't list every layer"),
        ({"layer_types": ["linear_attention", "full_attention"] * 16}, "not Gated DeltaNet, KDA or Mamba-2"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(changes, words):
    with pytest.raises(InputError, match=words) as caught:
        shape_of(LLAMA_8B | changes)
    assert caught.value.knob == "custom_model"


def test_a_preset_that_is_named_wins_with_a_warning():
    result = simulate(Config(model="qwen3-8b", custom_model=DEEPSEEK_V3, steps=4))
    assert result["summary"] == simulate(Config(model="qwen3-8b", steps=4))["summary"]
    assert "custom_model is not used" in " ".join(result["warnings"])
    with pytest.raises(InputError, match="no custom_model describes it"):
        Config(model="custom")
