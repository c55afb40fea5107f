"""Interruptions, and writing the profile."""

import json
import os
import shutil
from pathlib import Path

import pytest

from halfbyte.kernels.calibration import CalibrationError, calibrate, checkpoint, write_profile
from tests.kernels.tiny_models import tiny_model

QUICK = {"formats": "int4_w4a16", "tokens": 64}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFBYTE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(checkpoint, "SAVE_EVERY_S", 0)
    return tmp_path / "cache"


def interrupt(model, at, **options):
    def stop(done, total, label):
        if label.startswith(at):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calibrate(model, **QUICK | options, progress=stop)


def finish(model, **options):
    labels = []
    return calibrate(model, **QUICK | options, progress=lambda *stage: labels.append(stage[2])), labels


def test_a_run_goes_on_where_it_stopped_and_ends_with_the_same_profile(mixture, cache, tmp_path):
    unbroken, _ = finish(mixture)
    out = tmp_path / "profile.json"
    write_profile(earlier := unbroken | {"details": {}}, out)
    interrupt(mixture, "Scoring layer 3", out=out)
    assert json.loads(out.read_text()) == earlier

    resumed, labels = finish(mixture, out=out)
    assert labels[labels.index("Loading the model, to resume") + 1] == "Scoring layer 3 of 4"
    assert resumed == unbroken == json.loads(out.read_text())
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_damaged_checkpoint_is_measured_again(dense, cache):
    unbroken, _ = finish(dense)
    interrupt(dense, "Following")
    next(cache.rglob("leak.pt")).write_bytes(b"cut")
    resumed, labels = finish(dense)
    assert labels[-3:-1] == ["Changing later tokens", "Following the mismatch out to position 256"]
    assert resumed == unbroken and not any("Scoring" in label for label in labels)


def test_new_weights_in_the_same_folder_start_afresh(dense, tmp_path):
    folder = str(shutil.copytree(dense, tmp_path / "model"))
    interrupt(folder, "Comparing")
    tiny_model("llama").save_pretrained(folder)
    assert "Sampling 64 tokens" in finish(folder)[1]


def test_the_same_run_cannot_start_twice(dense):
    with pytest.raises(CalibrationError, match="running already"):
        calibrate(dense, **QUICK, progress=lambda *stage: finish(dense))


def test_a_failed_write_keeps_the_old_profile_and_the_measurements(dense, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    out = tmp_path / "out" / "profile.json"
    out.parent.mkdir()
    finish(dense, out=out)
    earlier = out.read_text()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(CalibrationError, match=r"No space left on device\. The measurements are kept"):
            finish(dense, out=out)
    assert [path.read_text() for path in out.parent.iterdir()] == [earlier]
    assert finish(dense, out=tmp_path / "elsewhere.json")[1][-2:] == ["Loading the model, to resume", "Done"]


def test_writing_through_a_link_keeps_the_link(tmp_path):
    link = tmp_path / "latest.json"
    link.symlink_to("first.json")
    write_profile({"numbers": [1.5, -2e-9], "text": "[\n1]"}, link)
    assert link.readlink() == Path("first.json")
    assert json.loads(link.read_text()) == {"numbers": [1.5, -2e-9], "text": "[\n1]"}
