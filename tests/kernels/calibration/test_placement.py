"""Spreading a model over devices, and offloading it."""

import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM, Qwen3MoeConfig

from halfbyte.kernels.calibration import CalibrationError, calibrate, gpu, placement
from halfbyte.kernels.calibration import pipeline as run
from halfbyte.kernels.calibration.rollouts import Batch, plan_batches

GB = 10**9


@pytest.fixture(scope="module")
def qwen3_30b():
    config = Qwen3MoeConfig(num_hidden_layers=48, head_dim=128, vocab_size=151_936)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    assert round(model.num_parameters() / 1e8) == 305
    return model


@pytest.fixture
def place(qwen3_30b, tmp_path, monkeypatch):
    def place(available, disk=100 * GB):
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=disk))
        return placement.plan_places("Qwen3", qwen3_30b, plan_batches([[1] * 30], 2048), available, tmp_path)

    return place


def test_a_24_gb_gpu_keeps_the_embeddings_and_some_layers_and_offloads_the_rest(place):
    places = place({0: 24 * GB, "cpu": 26 * GB})
    layers = [places.pop(f"model.layers.{index}") for index in range(48)]
    assert places == dict.fromkeys(["lm_head", "model.embed_tokens", "model.norm", "model.rotary_emb"], 0)
    assert list(Counter(layers)) == [0, "cpu", "disk"]
    assert 8 <= layers.count(0) <= 14 and layers.count("cpu") == 20


def test_gpus_are_filled_before_anything_is_offloaded(place):
    assert set(place({0: 48 * GB, 1: 48 * GB, "cpu": 500 * GB}).values()) == {0, 1}
    assert place({0: 80 * GB, 1: 80 * GB, "cpu": 500 * GB}) == {"": 0}


def test_a_model_that_cannot_fit_is_refused(place):
    with pytest.raises(CalibrationError, match=r"too large: even with every layer offloaded.* 4.0 GB is"):
        place({0: 4 * GB, "cpu": 500 * GB})
    with pytest.raises(CalibrationError, match=r"too large: its 61 GB .* Set HALFBYTE_CACHE"):
        place({0: 24 * GB, "cpu": 8 * GB}, disk=10 * GB)


def test_offloading_changes_no_figure(mixture, monkeypatch):
    whole = calibrate(mixture, "nvfp4_w4a16", 64)
    harnesses, labels, make = [], [], run.Harness
    main = next(iter(placement.available_bytes()))
    outside = dict.fromkeys(["lm_head", "model.embed_tokens", "model.norm", "model.rotary_emb"], main)
    layers = {f"model.layers.{index}": where for index, where in enumerate([main, "cpu", "disk", "disk"])}
    monkeypatch.setattr(run, "plan_places", lambda *_: outside | layers)
    monkeypatch.setattr(run, "Harness", lambda *call: harnesses.append(make(*call)) or harnesses[0])

    assert calibrate(mixture, "nvfp4_w4a16", 64, progress=lambda *stage: labels.append(stage[2])) == whole
    assert any("layers offloaded" in label for label in labels)
    assert all(parameter.is_meta for parameter in harnesses[0].model.model.layers[2:].parameters())


def test_room_is_kept_for_a_long_prompts_attention_scores(qwen3_30b):
    one_long, many_short = (Batch([[1] * (4096 // rows - 1)] * rows, [1] * rows) for rows in (1, 32))
    more_bytes = placement.working_bytes(qwen3_30b, [one_long]) - placement.working_bytes(
        qwen3_30b, [many_short]
    )
    assert more_bytes == pytest.approx(32 * 4096**2 * (2 + 4 + 4), rel=0.05)


def test_only_the_gpus_in_use_are_checked_and_before_the_forecast_runs_a_kernel(dense, monkeypatch):
    checked, problem = [], "it did not run: RuntimeError: Failed to find C compiler."
    monkeypatch.setattr(run, "check_kernels", gpu.check_kernels)
    monkeypatch.setattr(run, "available_bytes", lambda limit: {0: 80 * GB, 1: 0, "cpu": 80 * GB})
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Odd GPU")
    monkeypatch.setattr(
        gpu, "failed_kernels", lambda device: checked.append(device.index) or {"hif4": problem}
    )
    with pytest.raises(
        CalibrationError, match=r"On Odd GPU, these kernels fail their check: hif4\. .* find C compiler"
    ):
        calibrate(dense)
    assert checked == [0]


def test_a_packed_matmul_that_fails_its_check_is_done_without(monkeypatch):
    told = []
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Odd GPU")
    for failed in ({}, {"grouped_packed_matmul": "it differs"}):
        monkeypatch.setattr(gpu, "failed_kernels", lambda device, failed=failed: failed)
        assert gpu.check_kernels(torch.device("cuda", 0), told.append) == (not failed)
    assert len(told) == 1 and "Dequantized operands are multiplied instead" in told[0]
