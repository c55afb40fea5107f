"""Telling halfbyte that a run held or collapsed."""

import json

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, load_profile, parse_link, simulate

LINK = "?v=1&off_policy=0&steps=60&batch_size=8"


def fit(*arguments):
    return CliRunner().invoke(app, ["fit", "--config", LINK, *map(str, arguments)])


def write_log(path, rewards):
    path.write_text("step,step_time_s,reward\n" + "".join(f"{n},50,{r}\n" for n, r in enumerate(rewards, 1)))
    return path


def test_a_collapse_needs_no_log_and_travels_in_the_file_and_the_link(tmp_path):
    report = json.loads(fit("--collapsed", 40, "--out", tmp_path / "mine.json", "--json").stdout)
    assert report["predicted"]["collapse_risk"] > 3 * report["unfitted"]["collapse_risk"]
    link = parse_link(report["link"])
    assert link.profile.known_runs == load_profile(tmp_path / "mine.json").known_runs
    result = simulate(link.config, link.profile)
    assert result["summary"]["collapse_risk"] == report["predicted"]["collapse_risk"]
    assert "collapsed at step 40" in result["verdict"]
    assert not link.profile.is_calibrated


def test_an_outcome_adds_to_a_fit_and_never_overwrites_one(tmp_path):
    out = tmp_path / "mine.json"
    fit(write_log(tmp_path / "log.csv", [0.5] * 60), "--out", out)
    before = load_profile(out)
    refused = fit("--held", 300, "--set", "seed=1", "--out", out)
    assert refused.exit_code == 2 and load_profile(out) == before
    assert (
        "held for 300 steps" in fit("--held", 300, "--set", "seed=1", "--profile", out, "--out", out).stdout
    )
    assert load_profile(out).fit == before.fit
    assert [run.steps for run in load_profile(out).known_runs] == [60, 300]


def test_a_fit_to_a_log_never_overwrites_stated_outcomes(tmp_path):
    out, log = tmp_path / "mine.json", write_log(tmp_path / "log.csv", [0.5] * 60)
    fit("--collapsed", 140, "--out", out)
    refused = fit(log, "--out", out)
    assert refused.exit_code == 2 and "outcome" in refused.stderr
    fit(log, "--profile", out, "--out", out)  # The log ends before the collapse.
    assert [(run.steps, run.collapsed) for run in load_profile(out).known_runs] == [(140, True)]


def test_a_log_replaces_the_outcome_of_its_own_run_alone(tmp_path):
    out, log = tmp_path / "mine.json", tmp_path / "log.csv"
    for steps, tokens in ((60, 300), (90, 340)):
        rows = "".join(f"{step},50,0.5,{tokens}\n" for step in range(1, steps + 1))
        log.write_text("step,step_time_s,reward,mean_response_tokens\n" + rows)
        fit(log, "--out", out, *["--profile", out] * out.exists())
    assert [run.steps for run in load_profile(out).known_runs] == [90]
    write_log(log, [0.6] * 40 + [0.1] * 20)
    arguments = ["fit", log, "--set", "rollout_format=nvfp4", "--profile", out, "--out", out]
    CliRunner().invoke(app, list(map(str, arguments)))
    assert [run.collapsed for run in load_profile(out).known_runs] == [False, True]


def test_a_saved_outcome_and_its_report_both_start_from_its_run(tmp_path):
    out, saved = tmp_path / "mine.json", tmp_path / "report.json"
    saved.write_text(fit("--collapsed", 40, "--out", out, "--json").stdout)
    for arguments in (["--profile", str(out)], [str(saved)]):
        result = json.loads(CliRunner().invoke(app, ["simulate", *arguments, "--json"]).stdout)
        assert json.loads(saved.read_text())["predicted"].items() <= result["summary"].items()
    assert "--profile" in CliRunner().invoke(app, ["simulate", str(out)]).stderr


def test_a_log_shows_its_own_outcome_unless_one_is_stated(tmp_path):
    log = write_log(tmp_path / "log.csv", [0.6] * 40 + [0.1] * 20)
    shown = json.loads(fit(log, "--json").stdout)["outcome"]
    assert shown["collapsed"] and 41 <= shown["steps"] <= 46
    assert json.loads(fit(log, "--held", 40, "--json").stdout)["outcome"] == {"steps": 40, "collapsed": False}
    assert json.loads(fit(write_log(log, [0] * 60), "--json").stdout)["outcome"] is None
    assert (
        json.loads(fit(write_log(log, [0.5] * 40 + ["nan"] * 20), "--json").stdout)["outcome"]["steps"] == 40
    )
    log.write_text("step,step_time_s\n1,50\n2,50\n3,50\n")
    assert json.loads(fit(log, "--json").stdout)["outcome"] is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "nothing to fit"), (("--held", 0), "held can't be"), (("--held", 5, "--collapsed", 9), "only one")],
)
def test_a_bad_outcome_is_refused(arguments, cause):
    result = fit(*arguments)
    assert result.exit_code == 2 and cause in result.stderr


def test_the_page_can_state_an_outcome():
    client = TestClient(create_app(), base_url="http://127.0.0.1")
    knobs = parse_link(LINK).config.explicit
    profile = client.post("/api/fit", json=knobs | {"held": 500}).json()["profile"]
    risk = client.post("/api/simulate", json={"steps": 20, "profile": profile}).json()["risk"]
    assert risk["known_runs"] == [{"knobs": Config(**knobs).explicit, "steps": 500, "collapsed": False}]
    assert client.post("/api/fit", json=knobs | {"collapsed": True}).status_code == 422
    profile["outcomes"][0]["knobs"] = {"off_policy": -1}
    assert "outcome" in client.post("/api/simulate", json={"profile": profile}).text
