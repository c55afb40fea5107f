"""`halfbyte fit`, and the routes behind the page's view of it."""

import gzip
import json

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.cli import fit as command
from halfbyte.app.server.routes import create_app
from halfbyte.app.server.routes import fit as routes
from halfbyte.simulator import Config, load_profile, make_link, parse_link, simulate
from halfbyte.simulator.profile import shipped_profile
from tests.simulator.logs.made_up import EXPECTED, SAMPLES

VERL = SAMPLES / "verl_console.log"
TWO_RUNS = "Step,a - timing_s/step,b\x1b[2J - timing_s/step\n1,90,100\n"

client = TestClient(create_app(), base_url="http://127.0.0.1")


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)])


def upload(content, **query):
    return client.post("/api/logs", params={"name": "mine.log", **query}, content=content)


def test_the_saved_profile_and_the_link_both_reproduce_the_prediction(tmp_path):
    out = tmp_path / "mine.json"
    report = json.loads(run(VERL, "--set", "steps=40", "gpu=h200", "--out", out, "--json").stdout)
    assert {field: report["observed"][field] for field in EXPECTED[VERL.name]} == pytest.approx(
        EXPECTED[VERL.name]
    )
    assert report["predicted"]["step_time_s"] == pytest.approx(report["steady"]["step_time_s"], rel=0.02)

    link = parse_link(report["link"])
    assert link.config.gpu == "h200"
    assert load_profile(out).terms == shipped_profile().terms
    for profile in (load_profile(out), link.profile):
        assert simulate(link.config, profile)["summary"].items() >= report["predicted"].items()


def test_a_fit_goes_on_top_of_the_profile_that_came_with_the_link(tmp_path):
    shipped = shipped_profile()
    own = shipped.model_copy(update={"terms": shipped.terms | {"floor.kl": 0.0123}})
    first = json.loads(run(VERL, "--config", make_link(Config(steps=40), own), "--json").stdout)
    (tmp_path / "kl.csv").write_text("kl\n0.02\n")
    second = json.loads(run(tmp_path / "kl.csv", "--config", first["link"], "--json").stdout)
    assert second["profile"]["terms"]["floor.kl"] == 0.0123
    assert second["profile"]["fit"] | {"mismatch": 0} == first["profile"]["fit"] | {"mismatch": 0}
    assert second["predicted"]["kl"] == pytest.approx(0.02, rel=1e-3)


def test_the_report_for_people_says_what_was_found_skipped_and_left_alone(tmp_path):
    (tmp_path / "lr=1e-6.csv").write_text("step,train_s\n1,900\n2,oops\n")
    (tmp_path / "notes.txt").write_text("Started on Monday.\n")
    text = " ".join(run(*sorted(tmp_path.iterdir()), "--set", "steps=40").stdout.split())
    for part in (
        "Skipped line 3",
        "notes.txt has no metrics",
        "left alone: the log has no weight sync",
        "training takes",
    ):
        assert part in text


def test_a_run_is_chosen_by_name_and_its_name_cannot_steer_the_terminal(tmp_path):
    (log := tmp_path / "chart.csv").write_text(TWO_RUNS)
    refused, chosen = run(log), run(log, "--run", "b\x1b[2J", "--set", "steps=40")
    assert (refused.exit_code, chosen.exit_code) == (2, 0)
    assert "--run" in refused.stderr
    assert "\x1b" not in refused.stderr + chosen.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.log"], "Can't read missing.log"),
        (["."], "is a folder"),
        (["old.json"], "also an input"),
        ([VERL, "--set", "gpus=1", "placement=split"], "needs a GPU for each side"),
    ],
)
def test_a_refusal_leaves_the_old_profile_as_it_was(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (old := tmp_path / "old.json").write_text(text := shipped_profile().model_dump_json())
    outcome = run(*arguments, "--out", old, "--json")
    assert outcome.exit_code == 2
    assert cause in json.loads(outcome.stdout)["detail"]
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], text)


def test_a_long_log_reports_progress_on_standard_error(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "QUIET_BYTES", 2**20)
    (log := tmp_path / "long.log").write_bytes(b"waiting for the workers\n" * 150_000 + VERL.read_bytes())
    outcome = run(log, "--set", "steps=40", "--json")
    assert json.loads(outcome.stdout)["observed"]["steps"] == 10
    assert outcome.stderr.count("Read ") == 4
    assert "Read 100%" in outcome.stderr


@pytest.mark.parametrize("name", EXPECTED)
def test_the_routes_give_what_the_command_does(name):
    reading = upload(gzip.compress((SAMPLES / name).read_bytes())).json()
    over_http = client.post("/api/fit", json={"steps": 40, "logs": [reading]}).json()
    printed = json.loads(run(SAMPLES / name, "--set", "steps=40", "--json").stdout)
    for key in ("observed", "predicted", "factors", "findings", "series"):
        assert over_http[key] == printed[key]


def test_an_upload_may_be_larger_than_other_bodies_but_not_unpack_without_end(monkeypatch):
    log = b"loading\n" * 400_000 + VERL.read_bytes()
    assert upload(iter([log[:999], log[999:]])).json()["lines_used"] == 12
    monkeypatch.setattr(routes, "MAX_LOG_BYTES", 2**21)
    for content in (log, iter([log]), gzip.compress(log)):
        response = upload(content)
        assert response.status_code == 413
        assert "halfbyte fit" in response.json()["detail"]


def test_several_runs_are_listed_for_the_page_to_offer():
    assert upload(TWO_RUNS).json()["runs"] == ["a", "b\x1b[2J"]
    assert upload(TWO_RUNS, run="a").json()["metrics"] == {"timing_s/step": [[1, 90]]}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "Give `logs` a list"),
        ({"logs": [{"name": "a", "metrics": {"kl": [[-1, 2]]}}]}, "logs.0.metrics.kl"),
        ({"logs": [{"name": "a", "metrics": {"other": [[1, 2]], "kl": [[1, None]]}}]}, "no log to fit to"),
        ({"logs": [{"name": "a", "metrics": {"updates done": [[1, 2]]}}]}, "No step in a"),
        ({"logs": [], "batch_size": 8192, "group_size": 16, "steps": 100}, "this server's limit"),
    ],
)
def test_a_bad_fit_request_is_refused(body, cause):
    response = client.post("/api/fit", json=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
