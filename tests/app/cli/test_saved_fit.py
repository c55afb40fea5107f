"""A saved fit holds its run: commands start from it, and ranges narrow only near it."""

import json
import math
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.cli.inputs import gather_inputs
from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, InputError, load_profile, make_link, parse_link, simulate
from halfbyte.simulator.data import MODEL_REVISION
from halfbyte.simulator.factors.reach import factors_for
from halfbyte.simulator.factors.refit import refitted
from halfbyte.simulator.why import explain
from tests.simulator.logs.made_up import SAMPLES

VERL = SAMPLES / "verl_console.log"
SAVED = Path(__file__).parents[2] / "simulator" / "saved"


def answer(*arguments):
    return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"]).stdout)


def is_narrow(result):
    low, high = result["ranges"]["step_time_s"]
    return high / low < 1.75


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return answer("fit", VERL, "--set", "steps=40", "--out", tmp_path_factory.mktemp("fit") / "mine.json")


@pytest.fixture
def saved(report):
    return Path(report["out"])


def test_the_profile_alone_gives_the_logged_step_time(report, saved):
    summary = answer("simulate", "--profile", saved)["summary"]
    assert summary.items() >= report["predicted"].items()
    assert summary["step_time_s"] == pytest.approx(233, rel=0.03)


def test_it_holds_what_was_observed(report, saved):
    run = load_profile(saved).run
    assert (run.observed, run.model_revision) == (report["observed"], MODEL_REVISION)
    assert {field: run.times[field].value for field in report["steady"]} == report["steady"]
    assert run.mismatch["kl"].value == pytest.approx(report["predicted"]["kl"], rel=1e-3)
    assert run.knobs == {"steps": 40} | {entry["knob"]: entry["value"] for entry in report["adopted"]}


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("off-policy=2", {"off_policy": 2}),
        ("sampler_gpus=8", {"placement": "split"}),
        ("sync_interval=4", {"off_policy": 3}),
        ("staleness_rule=queue", {"off_policy": 1}),
        ("placement=colocated", {"off_policy": 0}),
        ("horizon=32k", {"off_policy": 0}),
        ("model=qwen3-235b-a22b", {"gpus": Config(model="qwen3-235b-a22b").gpus}),
    ],
)
def test_set_changes_the_run_and_its_link_opens_to_the_same(report, saved, setting, expected):
    config, profile = gather_inputs(None, [setting], saved)
    kept = {"steps": 40, "mean_response_tokens": report["config"]["mean_response_tokens"]}
    assert config.model_dump().items() >= (kept | expected).items()
    link = parse_link(make_link(config, profile))
    assert simulate(link.config, link.profile) == simulate(config, profile)


def test_the_logged_length_is_cut_by_a_horizon_below_it_and_yields_to_measured_lengths(saved, tmp_path):
    assert 480 < gather_inputs(None, ["horizon=512"], saved)[0].mean_response_tokens <= 512
    (lengths := tmp_path / "lengths.csv").write_text("tokens\n" + "700\n900\n" * 50)
    config, _ = gather_inputs(None, [f"response_lengths={lengths}"], saved)
    assert config.mean_response_tokens == pytest.approx(800, rel=0.02)


def test_a_file_or_a_link_lists_its_own_knobs(saved, tmp_path):
    (empty := tmp_path / "empty.json").write_text("{}")
    for source in ("?v=1", str(empty), make_link(Config(), load_profile(saved))):
        assert gather_inputs(source, [], saved)[0].explicit == {}


def test_the_server_opens_on_the_run(report, saved):
    client = TestClient(create_app(*gather_inputs(None, [], saved)), base_url="http://127.0.0.1")
    link = parse_link(client.get("/", follow_redirects=False).headers["location"])
    assert link.config.model_dump() == report["config"]


def test_a_new_log_fills_in_its_own_knobs(saved, tmp_path):
    (log := tmp_path / "later.csv").write_text("train_s,mean_response_tokens\n50,777\n")
    knobs = answer("fit", log, "--profile", saved)["profile"]["run"]["knobs"]
    assert knobs == load_profile(saved).run.knobs | {
        "steps": 40,
        "off_policy": 0,
        "mean_response_tokens": 777,
    }


@pytest.mark.parametrize("option", ["--config", "--profile"])
def test_a_log_of_mismatch_alone_keeps_the_run_and_its_times(report, tmp_path, option):
    (log := tmp_path / "kl.csv").write_text("kl\n0.02\n")
    run = answer("fit", log, option, report["link" if option == "--config" else "out"])["profile"]["run"]
    assert run["mismatch"] == {"kl": {"value": 0.02}}
    assert all(run[part] == report["profile"]["run"][part] for part in ("knobs", "adopted", "times"))


@pytest.mark.parametrize(
    ("settings", "narrow"),
    [
        ([], True),
        (["off_policy=2", "rollout_format=fp8"], True),
        (["model=qwen3-8b"], False),
        (["gpu=h200"], False),
        (["gpus=64"], False),
        (["placement=split"], False),
        (["batch_size=128"], False),
    ],
)
def test_the_range_narrows_only_near_the_run(saved, settings, narrow):
    assert is_narrow(simulate(*gather_inputs(None, settings, saved))) == narrow


def test_a_fit_carries_whole_to_another_lag_and_in_part_to_another_model(saved):
    config, profile = gather_inputs(None, [], saved)
    assert factors_for(config.replace(off_policy=2, gpus=32), profile) == profile.factors
    carried = factors_for(config.replace(model="qwen3-8b"), profile)
    assert 0 <= math.log(carried.training) / math.log(profile.factors.training) < 1
    assert carried.mismatch == profile.factors.mismatch


def test_a_run_with_a_model_gpu_and_lengths_of_its_own_comes_back_whole(tmp_path):
    (own,) = (each for each in json.loads((SAVED / "links.json").read_text()) if "own model" in each["name"])
    report = answer("fit", VERL, "--config", own["link"], "--set", "steps=12", "--out", tmp_path / "own.json")
    result = answer("simulate", "--profile", report["out"])
    assert result["summary"].items() >= report["predicted"].items()
    assert is_narrow(result)


def test_a_fit_of_five_factors_opens_whole_and_narrows_nothing():
    path = SAVED / "fit_v1.json"
    config, profile = gather_inputs(None, ["steps=40"], path)
    result = simulate(config, profile)
    assert result["profile"]["custom"]["fit"] == json.loads(path.read_text())["fit"]
    assert (config.explicit, profile.is_calibrated) == ({"steps": 40}, False)
    assert not is_narrow(result)


def test_a_fit_of_five_factors_changes_mismatch_but_no_time_and_says_how_to_fit_again():
    config, profile = Config(steps=40), load_profile(SAVED / "fit_v1.json")
    result, unfitted = simulate(config, profile), simulate(config, profile.model_copy(update={"fit": None}))
    for field in ("step_time_s", "generation_s", "train_s", "sync_s", "speedup"):
        assert result["summary"][field] == unfitted["summary"][field]
    assert result["summary"]["kl"] == pytest.approx(0.7312 * unfitted["summary"]["kl"])
    assert any("halfbyte fit LOG" in warning for warning in result["warnings"])


@pytest.fixture
def outdated(saved, tmp_path):
    """As an earlier model would have solved it."""
    profile = json.loads(saved.read_text())
    profile["run"]["model_revision"] -= 1
    profile["fit"] = {"sampling": 7, "training": 0.2, "push": 30, "overhead_s": 90, "mismatch": 9}
    (path := tmp_path / "outdated.json").write_text(json.dumps(profile))
    return path


def test_a_fit_of_another_revision_is_solved_again_and_stays_whole(report, outdated):
    link = parse_link(make_link(*gather_inputs(None, [], outdated)))
    result = simulate(link.config, link.profile)
    for field in ("step_time_s", "generation_s", "train_s", "sync_s", "kl"):
        assert result["summary"][field] == pytest.approx(report["predicted"][field], rel=0.005)
    assert result["profile"]["custom"]["fit"]["sampling"] == 7


def test_every_tool_uses_the_factors_that_were_solved_again(outdated):
    config, profile = gather_inputs(None, [], outdated)
    solved = refitted(profile)
    assert explain(config, profile) == explain(config, solved)
    assert simulate(config, profile)["summary"] == simulate(config, solved)["summary"]


def test_a_link_with_five_factors_opens_whole_and_narrows_nothing():
    link = parse_link((SAVED / "fit_link_v1.txt").read_text())
    assert link.profile == load_profile(SAVED / "fit_v1.json").model_copy(
        update={"details": None, "relative_errors": None}
    )
    result = simulate(link.config, link.profile)
    assert (link.config.off_policy, is_narrow(result)) == (0, False)


def test_a_damaged_run_is_refused_and_names_no_file_to_read(saved, tmp_path):
    profile = json.loads(saved.read_text())
    profile["run"]["knobs"]["response_lengths"] = str(VERL)
    (damaged := tmp_path / "damaged.json").write_text(json.dumps(profile))
    with pytest.raises(InputError, match="was fitted to is damaged"):
        gather_inputs(None, [], damaged)
