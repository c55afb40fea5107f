"""Calibration from end to end, on tiny local models."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import BertConfig, T5Config

from halfbyte.kernels.calibration import CalibrationError, calibrate, rollouts
from halfbyte.kernels.calibration import pipeline as run
from halfbyte.kernels.calibration.harness import Harness
from halfbyte.simulator.profile.profile import UNSHIPPED_TERMS
from tests.kernels.tiny_models import VOCABULARY, save, tiny_model

ROOT = Path(__file__).parents[3]
SHIPPED = json.loads((ROOT / "simulator/data/profile.json").read_text())


def test_a_full_run_on_a_mixture(mixture):
    """One test, so that parallel workers don't each repeat the run."""
    stages = []
    profile = calibrate(f"{mixture}/", tokens=201, full=True, progress=lambda *stage: stages.append(stage))
    assert profile["version"] == SHIPPED["version"]
    assert profile["terms"].keys() == {*SHIPPED["terms"], *UNSHIPPED_TERMS}
    assert all(
        0 <= value < math.inf and value == float(f"{value:.4g}") for value in profile["terms"].values()
    )
    assert profile["layers"].keys() == {"nvfp4", "mxfp4", "hif4", "nvfp4_w4a16", "int4_w4a16", "w4a8"}
    assert all(len(shares) == 4 and abs(sum(shares) - 1) < 1e-3 for shares in profile["layers"].values())
    check_source(profile["source"])
    check_orderings(profile["terms"])
    check_details(profile["details"], profile["terms"])
    done, totals, labels = zip(
        *(stage for stage in stages if not re.search("GPU|^Expect", stage[2])), strict=True
    )
    assert set(totals) == {len(done) - 1} and list(done) == list(range(len(done)))
    assert len(set(labels)) == len(labels)


def check_source(source):
    assert source.keys() == SHIPPED["source"].keys()
    expected = {
        "model": "tiny-moe",
        "layers": 4,
        "hidden": 64,
        "vocabulary": len(VOCABULARY),
        "routed_experts": 4,
        "shared_experts": True,
        "prompts": "8 built-in maths prompts",
        "tokens": 201,
    }
    assert {key: source[key] for key in expected} == expected
    assert source["libraries"]["torch"] == torch.__version__


def check_orderings(terms):
    assert 0 < terms["fp16.floor_kl"] < terms["floor.replay_kl"] <= terms["floor.kl"] < terms["kv_fp8.kl"]
    for term in ("weights_kl", "activations_kl", "sampler_only_kl", "backward_quantized.error"):
        assert 0 < terms[f"mxfp8.{term}"] < terms[f"nvfp4.{term}"]
    assert terms["nvfp4.same_weights_kl"] < terms["nvfp4.weights_kl"] / 4
    assert terms["nvfp4.weights_kl"] < terms["nvfp4.all_linear.weights_kl"]
    assert terms["nvfp4.bf16_last_60.sampler_only_kl"] < terms["nvfp4.sampler_only_kl"]
    assert 0 < terms["nvfp4.bf16_shared.sampler_only_kl"] < terms["nvfp4.sampler_only_kl"]
    assert terms["nvfp4.sampler_only_replay_kl"] < terms["nvfp4.sampler_only_kl"]
    assert terms["floor.routing_flips"] < terms["nvfp4.routing_flips"] < 1
    for correction in ("quads", "resq", "outlier_fallback"):
        assert terms[f"mxfp4.{correction}.activations_kl"] < terms["mxfp4.activations_kl"]
    errors = [terms[f"nvfp4.backward_{mode}.error"] for mode in ("dequantized", "bf16", "quantized")]
    assert 0 == errors[0] < errors[1] < errors[2]
    # A random model's weights are normal, for which the parts are known.
    parts = [
        terms[f"mxfp4.split.weights.{part}"] for part in ("scale_bias", "deadzone", "grid_noise", "total")
    ]
    assert parts == pytest.approx([0.0234, 0.0003, 0.0100, 0.0132], rel=0.15)


def check_details(details, terms):
    assert details["intervals"].keys() == {term for term in terms if ".split." not in term}
    assert all(low <= terms[term] <= high for term, (low, high) in details["intervals"].items())
    by_layer = details["by_layer"]
    assert {len(values) for values in by_layer.values()} == {4}
    assert sum(by_layer["nvfp4.routing_flips"]) / 4 == pytest.approx(terms["nvfp4.routing_flips"], rel=1e-3)
    assert all(
        low < high for low, high in zip(by_layer["mxfp8.weights"], by_layer["nvfp4.weights"], strict=True)
    )
    assert max(details["leak"]["per_token"]) == 0 < max(details["leak"]["per_tensor"])
    first = details["orderings"][0]
    assert sum(first["difference"]) / 2 == pytest.approx(
        terms[first["higher"]] - terms[first["lower"]], rel=0.01
    )


def test_a_dense_model_has_no_routing_terms_and_nothing_is_printed(dense, capfd):
    profile = calibrate(dense, tokens=64)
    assert capfd.readouterr().out == ""
    assert (profile["source"]["routed_experts"], profile["source"]["shared_experts"]) == (0, False)
    quick = (
        r"(floor|noise|kv_fp8|mxfp8|nvfp4|position|mxfp4\.split)\.(?!.*(replay|routing|quads|resq|outlier))"
    )
    assert profile["terms"].keys() == {term for term in SHIPPED["terms"] if re.match(quick, term)}


def test_composed_formats_measure_the_terms_that_they_share(dense):
    alone = calibrate(dense, "w4a8", tokens=64)["terms"]
    assert {term for term in alone if re.fullmatch(r"mxfp.*_kl", term)} == {
        "mxfp4.weights_kl",
        "mxfp4.all_linear.weights_kl",
        "mxfp8.activations_kl",
        "mxfp8.all_linear.activations_kl",
    }
    assert alone.items() <= calibrate(dense, "MXFP4, w4a8,mxfp8", tokens=64)["terms"].items()


def test_several_batches_are_pooled(dense, monkeypatch):
    monkeypatch.setattr(rollouts, "COMPLETION_TOKENS", 8)
    monkeypatch.setattr(rollouts, "MAX_TOKENS_PER_BATCH", 64)
    one, three = (calibrate(dense, ["fp16"], tokens) for tokens in (64, 192))
    assert three["terms"]["noise.weights_kl"] == pytest.approx(one["terms"]["noise.weights_kl"], rel=0.4)
    widths = [
        high - low for low, high in (p["details"]["intervals"]["noise.weights_kl"] for p in (one, three))
    ]
    assert widths[1] < widths[0]


def test_own_prompts_are_used_and_long_ones_cut(dense, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "MAX_PROMPT_TOKENS", 16)
    path, warnings, seen, sample = tmp_path / "mine.txt", [], [], Harness.sample
    monkeypatch.setattr(Harness, "sample", lambda *call, seed: seen.append(call[1]) or sample(*call, seed))
    path.write_text("a\n" + "b " * 100)
    source = calibrate(dense, ["fp16"], 64, prompts=path, warn=warnings.append)["source"]
    assert {tuple(prompt) for prompt in seen[-1].prompts} == {(2,), (3,) * 16}
    assert source["prompts"] == "2 of 2 own prompts"
    assert warnings == ["1 of the 2 prompts drawn were cut to 16 tokens, in the middle."]


def test_replay_is_left_out_when_the_router_ignores_it(tmp_path):
    terms = calibrate(save(tiny_model("phimoe"), tmp_path), ["mxfp4"], tokens=64)["terms"]
    assert "mxfp4.routing_flips" in terms
    assert [term for term in terms if "replay" in term] == []


def test_fp16_is_left_out_when_it_overflows(tmp_path):
    model = tiny_model("llama")
    model.model.layers[0].mlp.down_proj.weight *= 1e6
    terms = calibrate(save(model, tmp_path), ["fp16"], tokens=64)["terms"]
    assert "floor.kl" in terms and "fp16.floor_kl" not in terms


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formats": ["nvfp4", "int3"]}, "Unknown format 'int3'. Choose from fp16, fp8, mxfp8"),
        ({"formats": []}, "nothing to measure"),
        ({"formats": ["bf16"]}, "nothing to measure"),
        ({"tokens": 0}, "Cannot measure 0 tokens"),
        ({"tokens": 100.5}, "whole number from 64"),
        ({"precision": 5}, "For ±5%, give 0.05"),
        ({"minutes": math.nan}, "no length of time"),
        ({"seed": -1}, "out of range"),
        ({"max_memory_gb": -1}, "no amount of memory"),
        ({"out": Path("no/such/folder/p.json")}, "folder is missing"),
        ({"prompts": Path(os.devnull)}, "has no prompts"),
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
        (lambda folder: BertConfig().save_pretrained(folder), "not a causal language model"),
        (lambda folder: T5Config().save_pretrained(folder), "not a causal language model"),
        (lambda folder: configure(folder, quantization_config={"quant_method": "awq"}), "quantized already"),
        (
            lambda folder: configure(folder, model_type="own", auto_map={"AutoConfig": "a.B"}),
            "no remote code",
        ),
        (lambda folder: configure(folder, intermediate_size=2**36), "too large"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "tokenizer"),
    ],
    ids=[
        "no-config",
        "encoder",
        "encoder-decoder",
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
    monkeypatch.setattr(Harness, "sample", lambda *_, seed: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(CalibrationError, match="Ran out of memory"):
        calibrate(dense)


def test_the_script_runs_from_a_bare_checkout(dense, tmp_path):
    """Links to the installed packages, less the ones that it must not need, stand in for a fresh install.

    The `kernels` package that transformers imports is among them, and the checkout must not hide it.
    """
    checkout, packages = tmp_path / "checkout", tmp_path / "packages"
    shutil.copytree(ROOT / "kernels", checkout / "kernels")
    packages.mkdir()
    unwanted = ("halfbyte", "__editable__", "pydantic", "typer", "torchao", "fastapi", "numba")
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
    assert "Scoring layer 2 of 2" in result.stderr
    assert json.loads((checkout / "mine.json").read_text())["terms"]["mxfp8.weights_kl"] > 0
