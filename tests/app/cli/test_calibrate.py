"""`halfbyte calibrate` as a job that another program runs."""

import json
import os
import signal

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.kernels.calibration.stages import Stages
from halfbyte.simulator import parse_link
from halfbyte.simulator.profile import parse_profile
from tests.kernels.tiny_models import save, tiny_model


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HALFBYTE_CACHE", str(tmp_path / "cache"))
    model = save(tiny_model("llama"), tmp_path / "tiny")
    arguments = [
        "calibrate",
        "--model",
        model,
        "--formats",
        "int4_w4a16",
        "--tokens",
        "64",
        "--json",
        "--progress",
    ]
    return lambda *more: CliRunner().invoke(app, [*arguments, *more])


def test_sigterm_stops_a_job_and_the_same_command_resumes_it(calibrate, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Stages, "_gradients", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
        stopped = calibrate()
    assert (stopped.exit_code, stopped.stdout, list(tmp_path.glob("*.json"))) == (130, "", [])
    assert "again to resume" in stopped.stderr

    resumed = calibrate()
    lines = [json.loads(line) for line in resumed.stderr.splitlines()]
    assert lines[-1]["done"] == lines[-1]["total"] and not any("Scoring" in line["label"] for line in lines)
    assert json.loads(resumed.stdout) == json.loads((tmp_path / "profile.json").read_text())
    assert parse_profile(json.loads(resumed.stdout)).terms["int4_w4a16.weights_kl"] > 0


def test_it_ends_on_the_measured_model_with_its_best_layers(calibrate, tmp_path):
    arguments = ["--model", str(tmp_path / "tiny"), "--tokens", "64", "--only", "nvfp4.layer*"]
    printed = CliRunner().invoke(app, ["calibrate", *arguments]).stdout
    link = parse_link(printed.split()[-1])
    assert link.config.model_shape.label == "tiny" and link.profile.source.describes(link.config.model_shape)
    assert '"model.layers.*.self_attn.q_proj"' in printed

    advice = json.loads(CliRunner().invoke(app, ["layers", "profile.json", "--keep", "0.5", "--json"]).stdout)
    worst = advice["shares"].index(max(advice["shares"]))
    assert parse_link(advice["link"]).config.bf16_layers == str(worst)
    assert advice["ignore"]["modelopt"][-1] == f"model.layers.{worst}.*"


def test_an_empty_prompt_file_is_refused(calibrate, tmp_path):
    (tmp_path / "empty.txt").touch()
    refused = calibrate("--prompts", "empty.txt")
    assert refused.exit_code == 2 and "empty.txt has no prompts" in json.loads(refused.stdout)["detail"]


def test_no_file_is_overwritten_by_default_or_by_name(calibrate, tmp_path):
    (tmp_path / "profile.json").write_text("mine")
    for taken in ("profile.json", "tiny/config.json"):
        refused = calibrate("--out", taken)
        assert refused.exit_code == 2 and "--out profile-2.json" in json.loads(refused.stdout)["detail"]
    assert json.loads(calibrate().stdout) == json.loads((tmp_path / "profile-2.json").read_text())
    assert (tmp_path / "profile.json").read_text() == "mine"
