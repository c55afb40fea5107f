"""Small stand-ins for checkpoints as they are published: stored in FP8, or with a vision tower."""

import json
import math
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from halfbyte.kernels.calibration import CalibrationError, calibrate, fp8_release
from halfbyte.kernels.calibration.anatomy import dissect
from halfbyte.kernels.calibration.loading import Source
from halfbyte.kernels.calibration.placement import plan_places, weight_bytes
from halfbyte.kernels.calibration.profile import describe_modules
from halfbyte.kernels.calibration.rollouts import Batch
from halfbyte.simulator import Config
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.calibrated import ignored_modules
from tests.kernels.tiny_models import ARCHITECTURES, COMMON, save, tiny_model

WHOLE = 2**20
FLOAT_8 = {"type": "float", "num_bits": 8}


def compressed(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": {"weights": weights}}}


def store_in_fp8(folder, settings, ending, block, as_stored=lambda scale: scale, tight=False):
    """Rewrites the layers' matrices, with their scales in another shard. Returns the values that they stand for."""
    folder, scales = Path(folder), {}
    tensors = load_file(folder / "model.safetensors")
    meant = dict(tensors)
    for name, weight in tensors.items():
        if ".layers." not in name or weight.ndim < 2 or not name.removesuffix(".weight").endswith("proj"):
            continue
        grid = [math.ceil(size / side) for size, side in zip(weight.shape[-2:], block, strict=True)]
        scale = 2.0 ** torch.randint(-9, -5, (*weight.shape[:-2], *grid))
        if tight:  # As a real quantizer scales a matrix that is one block.
            scale = weight.abs().amax((-2, -1), keepdim=True) / 448
        rows, columns = (
            torch.arange(size) // side for size, side in zip(weight.shape[-2:], block, strict=True)
        )
        factors = scale[..., rows[:, None], columns]
        tensors[name] = (weight / factors).clamp(-448, 448).to(torch.float8_e4m3fn)
        meant[name] = (tensors[name].float() * factors).bfloat16()
        scales |= {
            name + ending: as_stored(scale),
            f"{name.removesuffix('.weight')}.input_scale": torch.ones(()),
        }
    (folder / "model.safetensors").unlink()
    shards = {"a.safetensors": tensors, "b.safetensors": scales}
    for file, shard in shards.items():
        save_file(shard, folder / file, {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: file for file, shard in shards.items() for name in shard}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    if "quantization" in settings:
        (folder / "hf_quant_config.json").write_text(json.dumps(settings))
    else:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return meant


def blocks(*block):
    return {"quant_method": "fp8", "weight_block_size": block}


def with_vision(family):
    torch.manual_seed(0)
    text = COMMON | {"head_dim": 32} | (ARCHITECTURES["qwen3_moe"] if family.endswith("moe") else {})
    vision = {"hidden_size": 16, "intermediate_size": 16}
    if family == "mistral3":
        vision |= {"model_type": "pixtral", "num_hidden_layers": 3, "num_attention_heads": 2, "head_dim": 8}
    else:
        vision |= {"depth": 3, "num_heads": 2, "out_hidden_size": 64, "deepstack_visual_indexes": [0]}
        text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [6, 5, 5]}
    config = AutoConfig.for_model(family, text_config=text, vision_config=vision)
    return AutoModelForImageTextToText.from_config(config)


@pytest.mark.parametrize(
    ("architecture", "layout"),
    [
        ("qwen3_moe", (blocks(24, 48), "_scale_inv", (24, 48))),  # With a short last block.
        ("deepseek_v3", (blocks(16, 16), "_scale_inv", (16, 16))),
        ("gpt_oss", (blocks(16, 32), "_scale_inv", (16, 32))),  # Its experts are stored as stacks.
        ("llama", (blocks(1, 32), "_scale_inv", (1, 32), lambda scale: (scale.log2() + 127).to(torch.uint8))),
        ("qwen3_moe", ({"quantization": {"quant_algo": "FP8"}}, "_scale", (WHOLE, WHOLE), torch.squeeze)),
        ("llama", ({"quant_algo": "FP8_PB_WO"}, "_scale", (128, 128), lambda scale: scale[:, None, :, None])),
        ("qwen3_moe", (compressed(**FLOAT_8, strategy="channel"), "_scale", (1, WHOLE))),
        ("llama", (compressed(**FLOAT_8, block_structure=[16, 16]), "_scale", (16, 16))),
    ],
)
def test_an_fp8_checkpoint_loads_as_the_values_that_it_stands_for(
    architecture, layout, tmp_path, monkeypatch
):
    monkeypatch.setattr(fp8_release, "SHARD_BYTES", 20_000)
    stored, plain = (save(tiny_model(architecture), tmp_path / name) for name in ("fp8", "plain"))
    save_file(store_in_fp8(stored, *layout), f"{plain}/model.safetensors", {"format": "pt"})
    read, meant = (Source(name).load_model({"": "cpu"}, tmp_path / "scratch") for name in (stored, plain))
    torch.testing.assert_close(read.state_dict(), meant.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ((blocks(32, 32), "_scale_inv", (16, 16)), "don't fit its shape"),
        ((blocks(16, 16), "_factor", (16, 16)), "is stored as F8_E4M3"),
        ((compressed(type="int", num_bits=8), "_scale", (1, WHOLE)), "not to plain FP8"),
        ((compressed(**FLOAT_8) | {"transform_config": {"u": 1}}, "_scale", (1, WHOLE)), "not to plain FP8"),
    ],
)
def test_what_would_be_read_wrongly_is_refused(layout, message, tmp_path):
    store_in_fp8(folder := save(tiny_model("llama"), tmp_path / "fp8"), *layout)
    with pytest.raises(CalibrationError, match=message):
        Source(folder).load_model({"": "cpu"}, tmp_path / "scratch")


@pytest.mark.slow
def test_an_fp8_checkpoint_is_measured_off_its_grid(tmp_path):
    folder, told = save(tiny_model("qwen3_moe"), tmp_path), []
    original = calibrate(folder, "fp8", 128, only="fp8.weights_kl")["terms"]
    store_in_fp8(folder, blocks(128, 128), "_scale_inv", (128, 128), tight=True)
    measured = calibrate(folder, "fp8", 128, only="fp8.weights_kl", warn=told.append)["terms"]
    assert "on the grid of" in told[0]
    assert 0.4 < measured["fp8.weights_kl"] / original["fp8.weights_kl"] < 2.5


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen3_vl", "qwen3_vl_moe", "mistral3"])
def test_the_language_model_beside_a_vision_tower_calibrates(family, tmp_path):
    profile = calibrate(save(with_vision(family), tmp_path), "nvfp4", 64, only="nvfp4.weights_kl")
    assert (profile["source"]["layers"], profile["source"]["hidden"]) == (2, 64)
    assert profile["terms"]["nvfp4.weights_kl"] > 10 * profile["terms"]["floor.kl"] > 0


@pytest.mark.parametrize("family", ["qwen3_vl", "mistral3", "deepseek_v3"])
def test_the_modules_to_ignore_leave_a_quantizer_only_the_other_layers_experts(family):
    """As the tools match: ModelOpt a module's name or its quantizers', and llm-compressor a name from its start."""
    model = tiny_model(family) if family in ARCHITECTURES else with_vision(family)
    profile = shipped_profile().model_copy(update={"details": describe_modules(model)})
    modelopt, compressor = ignored_modules(profile, Config(), [1]).values()
    linear = {name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    for ignored in (
        {name for name in linear for each in modelopt if fnmatch(name, each)},
        {name for name in linear for each in modelopt if fnmatch(f"{name}.weight_quantizer", each)},
        {name for name in linear for each in compressor if re.match(each.removeprefix("re:"), name)},
    ):
        assert linear - ignored == {
            f"{dissect(model).path}.0.mlp.{part}_proj" for part in ("gate", "up", "down")
        }


def test_deepseek_v4s_hyper_connections_are_neither_scales_nor_experts(tmp_path):
    sizes = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "o_lora_rank": 16}
    config = AutoConfig.for_model("deepseek_v4", **COMMON | sizes | {"q_lora_rank": 16, "index_n_heads": 2})
    anatomy = Source(save(AutoModelForCausalLM.from_config(config), tmp_path)).anatomy
    assert anatomy.expert_matrices == 2 * (4 * 2 + 3)


def test_the_estimate_comes_before_any_weight_is_read(dense, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    labels = []
    monkeypatch.setattr(Source, "load_model", stop)
    with pytest.raises(KeyboardInterrupt):
        calibrate(dense, progress=lambda done, total, label: labels.append(label))
    estimate = labels[torch.cuda.is_available()]  # A GPU's kernels are checked first.
    assert re.fullmatch(r"Expect up to 1\.\d GB .*, and roughly \d+ min for measuring", estimate)


def test_a_30b_moe_is_planned_onto_one_80_gb_gpu_and_layer_by_layer_onto_less(tmp_path):
    shape = {"num_hidden_layers": 48, "head_dim": 128, "moe_intermediate_size": 768, "num_experts": 128}
    AutoConfig.for_model("qwen3_moe", **shape).save_pretrained(tmp_path)
    skeleton, batches = Source(str(tmp_path)).skeleton, [Batch([[0] * 128] * 16, [128] * 16)]
    assert weight_bytes(skeleton) == pytest.approx(2 * 30.53e9, rel=1e-3)

    def places(gpu_gb, **copy):
        return plan_places("30b", skeleton, batches, {0: gpu_gb * 10**9, "cpu": 10**11}, tmp_path, **copy)

    assert places(79) == {"": 0}
    assert {places(24)[f"model.layers.{index}"] for index in range(48)} == {0, "cpu"}
    with pytest.raises(CalibrationError, match="through a BF16 copy"):
        places(79, copy_bytes=10**16)
