"""Who may start a calibration, and how its job ends. Short scripts stand in for the command."""

import json
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from fastapi.testclient import TestClient

from halfbyte.app.server import job as jobs
from halfbyte.app.server.routes import create_app
from halfbyte.simulator.data import DATA

OWN = "http://127.0.0.1:8000"
WAITS = """
import sys
print('A warning\\n[1]\\n{"done": 3, "total": 40, "label": "%s"}' % " ".join(sys.argv[4:]), file=sys.stderr)
sys.stdin.read()
sys.exit(130)
"""


@pytest.fixture
def client_for(monkeypatch):
    def make(script=WAITS, may_calibrate=True):
        monkeypatch.setattr(jobs, "HALFBYTE", (sys.executable, "-c", script))
        app = create_app(may_calibrate=may_calibrate, calibration_models=["team/tiny"])
        return TestClient(app, base_url=OWN)

    return make


def post(client, action, headers=None, **body):
    return client.post(f"/api/calibration/{action}", json=body, headers=headers or {"Origin": OWN})


def job_once(client, **expected):
    for _ in range(1200):
        job = client.get("/api/calibration").json()["job"]
        if expected.items() <= job.items():
            return job
        time.sleep(0.05)
    pytest.fail(f"The job stayed at {job}")


def test_one_job_runs_at_a_time_reports_progress_and_is_cancelled(client_for):
    client = client_for()
    assert post(client, "start", model="team/tiny", full=True).json()["job"]["state"] == "running"
    assert job_once(client, done=3, total=40)["label"] == "--model=team/tiny --full"
    assert post(client, "start").status_code == 429
    post(client, "cancel")
    job_once(client, state="cancelled")
    post(client, "start")
    job_once(client, state="running", label="")
    post(client, "cancel")


@pytest.mark.parametrize(
    "headers",
    [
        {"Accept": "*/*"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "http://other.example"},
        {"Origin": "http://other.example", "Host": "other.example"},
        {"Origin": OWN, "X-Forwarded-For": "127.0.0.1"},
    ],
)
def test_only_its_own_page_may_start_or_cancel(client_for, headers):
    client = client_for()
    assert [post(client, action, headers).status_code for action in ("start", "cancel")] == [403, 403]
    assert client.get("/api/calibration").json()["job"] is None


def test_a_shared_server_starts_nothing_and_names_no_model_but_serves_the_profile(client_for):
    client = client_for(may_calibrate=False)
    assert post(client, "start").status_code == 403
    status = client.get("/api/calibration").json()
    assert "halfbyte calibrate" in status["refusal"] and status["models"] == []
    shipped = client.get("/api/calibration/shipped").json()
    assert "nvfp4.weights_kl" in shipped["terms"]
    assert all(shipped["details"][part] for part in ("intervals", "orderings", "by_layer", "leak"))


@pytest.mark.parametrize(
    "body", [{"model": "other/model"}, {"model": ["team/tiny"]}, {"full": "no"}, {"out": "x"}]
)
def test_only_what_is_on_offer_can_be_asked_for(client_for, body):
    client = client_for()
    assert post(client, "start", **body).status_code == 422
    assert client.get("/api/calibration").json()["job"] is None


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("""print('{"detail": "It needs torch."}'); raise SystemExit(2)""", "It needs torch."),
        ("raise MemoryError('too much')", "MemoryError: too much"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_a_failure_is_explained(client_for, script, words):
    client = client_for(script)
    post(client, "start")
    assert words in job_once(client, state="failed")["error"]


@pytest.mark.slow
def test_a_tethered_command_ends_when_its_parent_is_killed():
    """`serve` stands for the calibration, since it would never end by itself."""
    parent = f"""
import subprocess, sys
command = [*{jobs.HALFBYTE}, "serve", "--port", "0", "--json"]
subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL).wait()
"""
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        assert b"url" in process.stdout.readline()
        (child,) = psutil.Process(process.pid).children()
        process.kill()
        try:
            process.communicate(timeout=60)  # The child holds this pipe open for as long as it lives.
        except subprocess.TimeoutExpired:
            child.kill()
            raise


def test_layers_are_for_the_given_setting_only_if_the_ranking_is_of_its_model(client_for):
    profile = json.loads((DATA / "measured" / "smollm2-135m.json").read_text())
    ask = partial(client_for().post, "/api/calibration/layers?keep=0.1")
    advice = ask(json={"profile": profile}).json()
    assert advice["best"]["bf16_layers"].count(",") == 2 and advice["measured_setting"]["model"] == "custom"
    own = ask(json=advice["measured_setting"] | {"profile": profile, "steps": 10}).json()
    assert (own["measured_setting"], own["best"]["bf16_layers"]) == (None, advice["best"]["bf16_layers"])
    assert "ranks no layers" in ask(json={}).json()["detail"]
