"""How a checkpoint was saved, and where it is measured, must not pass for a property of the model."""

import json
import shutil
import warnings
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from halfbyte.kernels.calibration import CalibrationError, calibrate
from halfbyte.kernels.calibration import pipeline as run
from halfbyte.kernels.calibration.grids import RELEASE_FORMATS, Grid, find_grid, move_off
from halfbyte.kernels.linear import Recipe, round_weight
from halfbyte.simulator import Config, Profile, load_model, simulate
from tests.kernels.quantizers import heavy_tailed, squared_error
from tests.kernels.tiny_models import save, tiny_model

DOWN = "model.layers.0.mlp.down_proj"


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "qwen3_moe"])
def test_calibrating_leaves_sixteen_bit_results_as_they_were(architecture, tmp_path):
    folder = save(tiny_model(architecture, vocab_size=1024, hidden_size=128), tmp_path)
    profile = Profile.model_validate(calibrate(folder, "fp16", 64))
    plain = Config(model="custom", custom_model=load_model(folder), off_policy=0, horizon=2048)
    for config in (plain, plain.replace(rollout_format="fp16", train_format="fp16", routing_replay=True)):
        before, after = simulate(config), simulate(config, profile)
        assert after["profile"]["sensitivity"] == "measured"
        assert (after["verdict"], after["summary"]) == (before["verdict"], before["summary"])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("format", RELEASE_FORMATS)
def test_a_release_moves_off_its_grid_and_errs_as_the_original_did(format, transposed):
    original, grid = (0.02 * torch.randn(256, 256)).bfloat16(), Grid(format, transposed)
    released = grid.orient(round_weight(original, Recipe(format)))
    found = find_grid(released)
    assert found.format == format
    moved = grid.orient(move_off(released, found, seed=1))
    for name in RELEASE_FORMATS:
        errors = [squared_error(round_weight(w, Recipe(name)).float(), w.float()) for w in (moved, original)]
        assert errors[0] == pytest.approx(errors[1], rel=0.25), name


def test_trained_weights_lie_on_no_grid():
    with_outliers = torch.randn(256, 256)
    with_outliers[:, ::50] *= 100
    for weight in (torch.randn(32, 32), heavy_tailed(256, 256), with_outliers, torch.zeros(64, 64)):
        assert find_grid(weight.bfloat16()) is None


@pytest.mark.parametrize(("architecture", "format"), [("llama", "fp8"), ("gpt_oss", "mxfp4")])
def test_a_bf16_copy_of_a_release_measures_as_its_original(architecture, format, tmp_path, monkeypatch):
    model, told = tiny_model(architecture), []
    original = calibrate(save(model, tmp_path / "original"), format, 256, warn=told.append)["terms"]
    assert told == []
    for name, weight in model.named_parameters():
        if "mlp" in name and name.endswith(("proj", "proj.weight")):
            for matrix in (
                weight.mT if weight.ndim == 3 else [weight]
            ):  # gpt-oss stores its experts transposed.
                matrix.copy_(round_weight(matrix, Recipe(format)))
    folder = save(model, tmp_path / "copy")
    copy = calibrate(folder, format, 256, warn=told.append)["terms"]
    assert "on the grid of" in told[0]
    for term in (f"{format}.weights_kl", "mxfp4.split.weights.total"):
        assert copy[term] == pytest.approx(original[term], rel=0.4)

    places = dict.fromkeys(
        ["lm_head", "model.embed_tokens", "model.norm", "model.rotary_emb", "model.layers.0"],
        0 if torch.cuda.is_available() else "cpu",
    )
    monkeypatch.setattr(run, "plan_places", lambda *_: places | {"model.layers.1": "disk"})
    assert calibrate(folder, format, 256, warn=told.append)["terms"] == copy


@pytest.fixture
def folder(dense, tmp_path):
    return shutil.copytree(dense, tmp_path / "model")


@pytest.mark.parametrize(
    ("file", "keys"),
    [
        ("hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}),
        ("config.json", {"text_config": {"quantization_config": {"quant_method": "awq"}}}),
        ("config.json", {"quantization": {"bits": 4}}),
    ],
)
def test_a_checkpoint_that_says_it_is_quantized_is_refused(folder, file, keys):
    path = folder / file
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))
    with pytest.raises(CalibrationError, match="quantized already"):
        calibrate(str(folder))


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("weight_scale", torch.ones(1), "quantized already: it holds scales"),
        ("weight_scale_inv", torch.ones(1), "quantized already: it holds scales"),
        ("weight", torch.ones(64, 32).to(torch.float8_e4m3fn), "quantized already: .* is stored as"),
        ("weight", torch.ones(64, 32, dtype=torch.int8), "quantized already: .* is stored as"),
        ("lora_A.weight", torch.ones(4, 32), "1 tensors that LlamaForCausalLM doesn't use"),
    ],
)
def test_tensors_that_would_be_misread_are_refused(folder, file, name, tensor, message):
    tensors = load_file(folder / "model.safetensors") | {f"{DOWN}.{name}": tensor}
    (folder / "model.safetensors").unlink()
    (torch.save if file.endswith(".bin") else save_file)(tensors, folder / file)
    with pytest.raises(CalibrationError, match=message):
        calibrate(str(folder))


def test_a_value_head_and_old_buffers_change_nothing(dense, folder):
    extras = {"v_head.weight": torch.ones(1, 64), "model.layers.0.self_attn.masked_bias": torch.ones(1)}
    save_file(load_file(Path(dense, "model.safetensors")) | extras, folder / "model.safetensors")
    assert calibrate(str(folder), "fp16", 64)["terms"] == calibrate(dense, "fp16", 64)["terms"]


def test_a_hub_model_resumes_only_at_the_same_revision(dense, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--team--tiny"
    (repository / "refs").mkdir(parents=True)

    def resumes_at(commit):
        shutil.copytree(dense, repository / "snapshots" / commit, dirs_exist_ok=True)
        (repository / "refs/main").write_text(commit)
        labels = []

        def stop(done, total, label):
            labels.append(label)
            if label.startswith("Scoring"):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            calibrate("team/tiny", "fp16", 64, progress=stop)
        return "Loading the model, to resume" in labels

    assert [resumes_at(digit * 40) for digit in "aab"] == [False, True, False]


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Stands in for a machine whose GPU a build of torch for CUDA 13 can't use."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(cuda):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '| CUDA Version: {cuda} |'")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("cuda", "message"),
    [
        ("12.8", r"--torch-backend cu128 torch==2\.11\.0"),
        ("12.2", r"--torch-backend cu126 torch==2\.11\.0"),
        ("11.8", "Update the driver"),
        ("13.0", "torch finds no GPU"),
    ],
)
def test_a_gpu_that_torch_cannot_use_stops_the_run(dense, driver, cuda, message):
    driver(cuda)
    with pytest.raises(CalibrationError, match=message):
        calibrate(dense)


def test_torchs_own_complaint_is_enough(dense, driver, monkeypatch):
    complaint = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12040)."
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn(complaint, stacklevel=1))
    with pytest.raises(CalibrationError, match=r"up to CUDA 12\.4.*cu126"):
        calibrate(dense)


@pytest.mark.skipif(torch.cuda.is_available(), reason="A GPU can't be hidden once torch has found it")
def test_the_cpu_can_be_asked_for_and_is_named(dense, driver, monkeypatch):
    driver("12.8")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    labels = []
    calibrate(dense, "fp16", 64, progress=lambda *stage: labels.append(stage[2]))
    assert labels[1].startswith("Measuring on the CPU")  # After the forecast of memory and time.
