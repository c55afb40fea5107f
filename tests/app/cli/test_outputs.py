"""No option that writes a file loses what the user had."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.cli import fit as fit_command
from halfbyte.simulator import Config, load_profile, make_link
from halfbyte.simulator.profile import profile as profiles
from halfbyte.simulator.profile import shipped_profile

SMALL = ("--set", "steps=12", "--set", "batch_size=4")
FIT, WHY = ("fit", "a.log", *SMALL, "--out"), ("why", *SMALL, "--trace")
MILES = ("export", "miles", *SMALL, "rollout_format=mxfp8", "train_format=mxfp8", "--out")
SHIPPED = shipped_profile()
CALIBRATED = SHIPPED.model_copy(update={"terms": SHIPPED.terms | {"noise.weights_kl": 0.0123}})
MODEL = {
    "num_hidden_layers": 4,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "intermediate_size": 2048,
    "vocab_size": 32000,
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.log", "b.log"):
        Path(name).write_text("step,train_s\n1,9\n2,9\n")
    Path("run.yaml").write_text("response_lengths: lengths.csv\n")
    Path("lengths.csv").write_text("tokens\n" + "".join(f"{100 + 7 * row}\n" for row in range(100)))
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(MODEL))
    Path("calibrated.json").write_text(CALIBRATED.model_dump_json())
    Path("profiler.json").write_text('{"traceEvents": [], "otherData": {}}')
    Path("soft").symlink_to("run.yaml")
    Path("hard").hardlink_to("run.yaml")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def succeed(*arguments):
    outcome = CliRunner().invoke(app, arguments)
    assert outcome.exit_code == 0, outcome.stderr


def refusal(*arguments):
    before = contents()
    outcome = CliRunner().invoke(app, [*arguments, "--json"])
    assert (outcome.exit_code, contents()) == (2, before)
    return json.loads(outcome.stdout)["detail"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*FIT, "calibrated.json"], "holds a calibration"),
        ([*FIT, "calibrated.json", "--config", make_link(Config(), CALIBRATED)], "holds a calibration"),
        (["fit", "--out", "a.log", "b.log"], "not an earlier fit"),
        ([*FIT, "a.log"], "also an input"),
        ([*FIT, "lengths.csv", "--config", "run.yaml"], "also an input"),
        ([*FIT, "model"], "is a folder"),
        ([*WHY, "run.yaml"], "not a trace"),
        ([*WHY, "profiler.json"], "not a trace"),
        ([*WHY, "soft", "run.yaml"], "also an input"),
        ([*WHY, "hard", "run.yaml"], "also an input"),
        ([*WHY, "model/config.json", "--set", "model=./model"], "also an input"),
        ([*WHY, "calibrated.json", "--profile", "calibrated.json"], "also an input"),
    ],
)
def test_a_file_with_something_to_lose_stays_and_a_free_name_is_offered(arguments, cause):
    Path("a-2.log").touch()
    message = refusal(*arguments)
    assert cause in message
    assert not Path(re.search(r"such as --\w+ (.*)", message)[1]).exists()


@pytest.mark.parametrize("command", [FIT, WHY])
def test_an_empty_file_and_an_earlier_output_are_replaced_unless_read_only(command):
    (out := Path("out.json")).touch()
    succeed(*command, "out.json")
    first = out.read_text()
    succeed(*command, "out.json", "--set", "gpu=h200")
    assert out.read_text() not in ("", first)
    out.chmod(0o444)
    assert "read-only" in refusal(*command, "out.json")


def test_a_device_and_a_pipe_are_written_to():
    succeed(*FIT, os.devnull)
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        succeed(*FIT, "pipe")
        assert "fit" in json.load(pipe)


def test_a_fit_extends_the_profile_that_it_read_and_only_that_calibration_replaces_it():
    for out in ("copy.json", "copy.json", "calibrated.json"):
        succeed(*FIT, out, "--profile", "calibrated.json")
        saved = load_profile(out)
        assert (saved.terms, saved.details, saved.run.knobs["steps"]) == (
            CALIBRATED.terms,
            SHIPPED.details,
            12,
        )
    assert "holds a calibration" in refusal(*FIT, "copy.json")


def test_a_copy_of_the_shipped_terms_is_no_calibration_after_they_change(monkeypatch):
    for release in (SHIPPED.terms | {"noise.weights_kl": 0.5}, SHIPPED.terms | {"noise.weights_kl": 0.6}):
        shipped = SHIPPED.model_copy(update={"terms": release})
        for module in ("halfbyte.simulator.logfit.fitting", fit_command.__name__, profiles.__name__):
            monkeypatch.setattr(f"{module}.shipped_profile", lambda shipped=shipped: shipped)
        succeed(*FIT, "out.json")
        assert load_profile("out.json").terms == release


def test_the_refusal_comes_before_the_work_and_again_at_the_write(monkeypatch):
    fit_run = fit_command.fit_run

    def fit_while_a_file_appears(*arguments, **options):
        assert not Path("out.json").exists()
        Path("out.json").write_text("notes")
        return fit_run(*arguments, **options)

    monkeypatch.setattr(fit_command, "fit_run", fit_while_a_file_appears)
    assert "folder is missing" in refusal(*FIT, "missing/out.json")
    assert [CliRunner().invoke(app, [*FIT, "out.json"]).exit_code for _ in range(2)] == [2, 2]
    assert Path("out.json").read_text() == "notes"


def test_a_fit_that_was_edited_by_hand_stays_unless_it_is_extended():
    succeed(*FIT, "out.json")
    Path("out.json").write_text(re.sub(r'"push": [\d.]+', '"push": 2.5', Path("out.json").read_text()))
    assert load_profile("out.json").fit.push == 2.5
    assert "was edited" in refusal(*FIT, "out.json")
    succeed(*FIT, "out.json", "--profile", "out.json")


@pytest.mark.parametrize(
    "command",
    [FIT, WHY, ("sweep", *SMALL, "--over", "seed=1", "--out"), MILES],
    ids=lambda command: command[0],
)
def test_standard_output_gets_the_file_alone_after_what_it_holds(command, capfd):
    succeed(*command, "plain")
    os.write(1, b"earlier\n")
    assert CliRunner().invoke(app, [*command, "/dev/stdout"]).stdout == ""
    assert capfd.readouterr().out == "earlier\n" + Path("plain").read_bytes().decode()
    assert not list(Path("/dev").glob("halfbyte-*"))
    assert "both write to standard output" in refusal(*command, "/dev/stdout")


def test_neither_an_export_nor_its_script_replaces_an_edited_file_beside_it():
    succeed(*MILES, "run.sh")
    (beside,) = Path().glob("halfbyte-*")
    beside.chmod(0o444)
    succeed(*MILES, "run.sh")
    beside.chmod(0o644)
    beside.write_text("edited")
    assert "with other content" in refusal(*MILES, "other.sh")
    subprocess.run(["/bin/sh", "-c", "ray() { :; }; python3() { :; }; . ./run.sh"], check=True)
    assert beside.read_text() == "edited"
