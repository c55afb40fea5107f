"""`out` replaces a file only if nothing in it is lost."""

import json
import shutil
from pathlib import Path

import pytest

from halfbyte.kernels.calibration import CalibrationError, calibrate
from halfbyte.kernels.calibration.output import Output

QUICK = {"formats": "fp16", "tokens": 64}
OUT = Path("profile.json")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def earlier(dense, own_cache_and_no_timing):
    return calibrate(dense, **QUICK)


def assert_refused(model, out, message, **options):
    before = out.read_bytes()
    with pytest.raises(CalibrationError, match=message):
        calibrate(model, **QUICK, out=out, progress=lambda *_: pytest.fail("The work began."), **options)
    assert out.read_bytes() == before


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("fit", {"sampling": 1.5}, "holds a fit"),
        ("notes", {"by": "me"}, "holds 'notes'"),
        ("terms", {"hif4.weights_kl": 0.1}, "doesn't measure, such as 'hif4.weights_kl'"),
        ("source", {"model": "other"}, "another model"),
        ("source", {"layers": 3}, "another model"),
        ("source", {"tokens": 2048}, "more tokens"),
        ("source", {"prompts": "8 of 90 own prompts"}, "other prompts"),
    ],
)
def test_a_profile_that_holds_more_is_kept(dense, earlier, section, change, message):
    OUT.write_text(json.dumps(earlier | {section: earlier.get(section, {}) | change}))
    assert_refused(dense, OUT, rf"{message}.* --out profile-2\.json")


def test_another_gpus_timings_are_kept(dense, earlier):
    OUT.write_text(
        json.dumps(earlier | {"gpu": {"name": "X"}, "source": earlier["source"] | {"device": "X"}})
    )
    assert_refused(dense, OUT, "timings of another device")


def test_timings_are_kept_when_the_same_gpu_gives_none(earlier):
    OUT.write_text(timed := json.dumps(earlier | {"gpu": {"name": "X"}}))
    with pytest.raises(CalibrationError, match=r"holds the GPU's timings.* is in profile-2\.json"):
        Output(OUT, []).write(earlier)
    assert OUT.read_text() == timed


@pytest.mark.parametrize("content", [b"steps: 400\n", b"[1]", b'{"source": 1, "terms": 2}', b"\xff\x00\x80"])
def test_any_other_file_is_kept(dense, content):
    OUT.write_bytes(content)
    assert_refused(dense, OUT, "something other than a calibration")


def test_a_read_only_file_is_kept(dense):
    OUT.touch(0o444)
    assert_refused(dense, OUT, "is read-only")


def test_inputs_are_kept_under_any_name(dense):
    shutil.copytree(dense, "m")
    Path("m/empty").touch()
    Path("link.json").symlink_to("m/config.json")
    Path("mine.txt").write_text("a prompt")
    for name in ("m/config.json", "m/empty", "link.json", "m/../mine.txt"):
        assert_refused("m", Path(name), r"is an input.* --out profile\.json", prompts=Path("mine.txt"))


def test_an_empty_file_and_then_a_lesser_calibration_are_replaced(dense):
    OUT.touch(0o600)
    for formats in ("mxfp8", "mxfp8,fp16"):
        assert calibrate(dense, formats, 64, out=OUT) == json.loads(OUT.read_text())
    assert OUT.stat().st_mode & 0o777 == 0o600


def test_a_name_that_is_taken_meanwhile_costs_neither_file(dense, earlier):
    with pytest.raises(CalibrationError, match=r"The new profile is in profile-2\.json"):
        calibrate(dense, **QUICK, out=OUT, progress=lambda *_: OUT.write_text("mine"))
    assert OUT.read_text() == "mine" and json.loads(Path("profile-2.json").read_text()) == earlier
