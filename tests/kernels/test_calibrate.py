"""Calibration from end to end, on tiny local models."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import T5Config

from halfbyte.kernels.calibration import CalibrationError, calibrate, rollouts, write_profile
from halfbyte.kernels.calibration.harness import Harness
from tests.kernels.tiny_models import VOCABULARY, save, tiny_model

ROOT = Path(__file__).parents[2]
SHIPPED = json.loads((ROOT / "simulator/data/profile.json").read_text())


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return save(tiny_model("llama"), tmp_path_factory.mktemp("models") / "tiny-llama")


@pytest.fixture(scope="module")
def mixture_run(tmp_path_factory):
    folder = save(
        tiny_model("qwen2_moe", num_hidden_layers=4), tmp_path_factory.mktemp("models") / "tiny-moe"
    )
    stages = []
    return calibrate(f"{folder}/", tokens=201, progress=lambda *stage: stages.append(stage)), stages


def test_a_mixture_gives_every_term_of_the_shipped_profile(mixture_run):
    profile, _ = mixture_run
    assert profile["version"] == SHIPPED["version"]
    assert profile["terms"].keys() == SHIPPED["terms"].keys()
    assert all(
        0 <= value < math.inf and value == float(f"{value:.4g}") for value in profile["terms"].values()
    )


def test_the_source_describes_the_run(mixture_run):
    source = mixture_run[0]["source"]
    assert source.keys() == SHIPPED["source"].keys()
    expected = {
        "model": "tiny-moe",
        "layers": 4,
        "hidden": 64,
        "vocabulary": len(VOCABULARY),
        "routed_experts": 4,
        "shared_experts": True,
        "prompts": "4 built-in maths prompts",
        "tokens": 201,
    }
    assert {key: source[key] for key in expected} == expected
    assert source["libraries"]["torch"] == torch.__version__


def test_the_terms_order_as_the_formats_do(mixture_run):
    terms = mixture_run[0]["terms"]
    assert 0 < terms["floor.replay_kl"] <= terms["floor.kl"] < terms["nvfp4.weights_kl"]
    for term in ("weights_kl", "activations_kl", "sampler_only_kl", "backward_quantized.error"):
        assert 0 < terms[f"mxfp8.{term}"] < terms[f"nvfp4.{term}"]
    assert terms["nvfp4.same_weights_kl"] < terms["nvfp4.weights_kl"] / 4
    assert terms["nvfp4.weights_kl"] < terms["nvfp4.all_linear.weights_kl"]
    assert terms["nvfp4.bf16_last_60.sampler_only_kl"] < terms["nvfp4.sampler_only_kl"]
    assert terms["nvfp4.sampler_only_replay_kl"] < terms["nvfp4.sampler_only_kl"]
    assert terms["floor.routing_flips"] < terms["nvfp4.routing_flips"] < 1
    errors = [terms[f"nvfp4.backward_{mode}.error"] for mode in ("dequantized", "bf16", "quantized")]
    assert 0 == errors[0] < errors[1] < errors[2]


def test_progress_counts_up_to_its_total(mixture_run):
    done, totals, labels = zip(*mixture_run[1], strict=True)
    assert set(totals) == {len(done) - 1} and list(done) == list(range(len(done)))
    assert len(set(labels)) == len(labels)


def test_a_dense_model_has_no_routing_terms_and_nothing_is_printed(dense, capfd):
    profile = calibrate(dense, ["mxfp8"], tokens=64)
    assert capfd.readouterr().out == ""
    assert (profile["source"]["routed_experts"], profile["source"]["shared_experts"]) == (0, False)
    unmeasured = ("nvfp4", "replay", "routing")
    assert profile["terms"].keys() == {t for t in SHIPPED["terms"] if not any(w in t for w in unmeasured)}


def test_weights_only_nvfp4_measures_the_weight_terms_that_it_shares(dense):
    alone = calibrate(dense, ["nvfp4_w4a16"], tokens=64)["terms"]
    assert {term for term in alone if term.startswith("nvfp4.")} == {
        "nvfp4.weights_kl",
        "nvfp4.same_weights_kl",
        "nvfp4.all_linear.weights_kl",
        "nvfp4.four_over_six.weights_kl",
    }
    assert alone.items() <= calibrate(dense, ["nvfp4", "nvfp4_w4a16"], tokens=64)["terms"].items()


def test_several_batches_are_pooled(dense, monkeypatch):
    monkeypatch.setattr(rollouts, "COMPLETION_TOKENS", 4)
    first, both = (calibrate(dense, ["mxfp8"], tokens) for tokens in (64, 128))
    assert both["source"]["tokens"] == 128
    assert both["terms"]["noise.weights_kl"] != first["terms"]["noise.weights_kl"]
    assert both["terms"]["noise.weights_kl"] == pytest.approx(first["terms"]["noise.weights_kl"], rel=0.4)


def test_replay_is_left_out_when_the_router_ignores_it(tmp_path):
    terms = calibrate(save(tiny_model("phimoe"), tmp_path), ["nvfp4"], tokens=64)["terms"]
    assert "nvfp4.routing_flips" in terms
    assert [term for term in terms if "replay" in term] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formats": ["nvfp4", "int3"]}, "Unknown format 'int3'. Choose from mxfp8, nvfp4, nvfp4_w4a16"),
        ({"formats": []}, "nothing to measure"),
        ({"formats": ["bf16"]}, "nothing to measure"),
        ({"tokens": 0}, "Cannot measure 0 tokens"),
        ({"tokens": 100.5}, "whole number from 64"),
        ({}, "no model folder './no/such/model'"),
    ],
)
def test_bad_arguments_are_refused_before_the_model_is_looked_for(arguments, message):
    with pytest.raises(CalibrationError, match=message):
        calibrate("./no/such/model", **arguments)


def configure(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "Could not load the configuration"),
        (lambda folder: T5Config().save_pretrained(folder), "not a causal language model"),
        (lambda folder: tiny_model("mamba").config.save_pretrained(folder), "nothing to quantize"),
        (lambda folder: tiny_model("llama4_text").config.save_pretrained(folder), "layout"),
        (lambda folder: configure(folder, quantization_config={"quant_method": "fp8"}), "quantized already"),
        (
            lambda folder: configure(folder, model_type="own", auto_map={"AutoConfig": "a.B"}),
            "no remote code",
        ),
        (lambda folder: configure(folder, intermediate_size=2**36), "GB of memory"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "tokenizer"),
    ],
    ids=[
        "no-config",
        "encoder",
        "no-mlp",
        "experts",
        "quantized",
        "remote-code",
        "too-large",
        "no-tokenizer",
    ],
)
def test_unusable_models_are_refused_before_their_weights_are_read(dense, tmp_path, damage, message):
    folder = shutil.copytree(dense, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    damage(folder)
    with pytest.raises(CalibrationError, match=message):
        calibrate(str(folder))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Could not load the weights"),
        (lambda folder: configure(folder, num_hidden_layers=3), "lacks 9 of the model's tensors"),
        (lambda folder: tiny_model("llama", rms_norm_eps=-1e9).save_pretrained(folder), "NaN"),
    ],
    ids=["truncated", "incomplete", "not-finite"],
)
def test_damaged_checkpoints_are_refused(dense, tmp_path, damage, message):
    folder = shutil.copytree(dense, tmp_path / "model")
    damage(folder)
    with pytest.raises(CalibrationError, match=message):
        calibrate(str(folder))


def test_running_out_of_memory_suggests_a_way_out(dense, monkeypatch):
    monkeypatch.setattr(Harness, "sample", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(CalibrationError, match="Ran out of memory"):
        calibrate(dense)


def test_a_failed_write_leaves_the_old_profile(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "profile.json"
    write_profile(SHIPPED, path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_profile({"version": 1}, path)
    assert json.loads(path.read_text()) == SHIPPED
    assert list(tmp_path.iterdir()) == [path]


def test_the_script_runs_from_a_bare_checkout(dense, tmp_path):
    """Links to the installed packages, less the ones that it must not need, stand in for a fresh install.

    The `kernels` package that transformers imports is among them, and the checkout must not hide it.
    """
    checkout, packages = tmp_path / "checkout", tmp_path / "packages"
    shutil.copytree(ROOT / "kernels", checkout / "kernels")
    packages.mkdir()
    unwanted = ("halfbyte", "__editable__", "pydantic", "accelerate", "fastapi", "numba")
    for package in Path(torch.__file__).parents[1].iterdir():
        if not package.name.lower().startswith(unwanted):
            (packages / package.name).symlink_to(package)

    command = [sys.executable, "-S", "kernels/measure.py", "--model", dense, "--formats", "mxfp8"]
    result = subprocess.run(
        [*command, "--tokens", "64", "--out", "mine.json"],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(packages), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert "Measuring mxfp8.weights_kl" in result.stderr
    assert json.loads((checkout / "mine.json").read_text())["terms"]["mxfp8.weights_kl"] > 0
