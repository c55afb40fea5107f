"""Who may start a lab run, and how it ends. Short scripts stand in for the command."""

import json
import sys

import psutil
import pytest
from fastapi.testclient import TestClient

from halfbyte.app.server import job
from halfbyte.app.server.routes import create_app, lab
from halfbyte.simulator import Config
from halfbyte.simulator.lab.comparison import simulate_in_lab
from halfbyte.simulator.lab.design import SETTINGS
from halfbyte.simulator.lab.setup import LAB_DEFAULTS, lab_config

OWN = "http://127.0.0.1:8000"
ECHOES = """
import json, sys
print('A warning\\n{"step": 1, "reward": 0.5}', file=sys.stderr)
print(json.dumps({"summary": json.load(open(sys.argv[-1])), "warnings": [], "series": {}}))
"""


@pytest.fixture
def client_for(monkeypatch):
    def make(script=ECHOES, may_calibrate=True):
        monkeypatch.setattr(job, "HALFBYTE", (sys.executable, "-I", "-S", "-c", script))
        return TestClient(create_app(may_calibrate=may_calibrate), base_url=OWN)

    return make


def post(client, headers=None, **knobs):
    return client.post("/api/lab/run", json={"steps": 3} | knobs, headers=headers or {"Origin": OWN})


def lines_of(response):
    return [json.loads(line) for line in response.text.splitlines()]


def test_a_run_streams_the_simulators_curves_then_its_steps_then_its_outcome(client_for):
    client, knobs = client_for(), {"steps": 3, "off_policy": 2}
    assert lines_of(post(client, **knobs)) == [
        {"simulated": simulate_in_lab(lab_config(Config(**knobs)))},
        {"step": 1, "reward": 0.5},
        {"summary": LAB_DEFAULTS | knobs, "warnings": []},
    ]
    assert post(client).status_code == 200  # It has given its place back.


def test_only_its_own_page_may_start_one_and_never_on_a_shared_server(client_for):
    client = client_for()
    assert client.get("/api/lab/run").json()["refusal"] is None
    for headers in ({"Accept": "*/*"}, {"Origin": "null"}, {"Origin": OWN, "X-Forwarded-For": "127.0.0.1"}):
        assert post(client, headers).status_code == 403
    shared = client_for(may_calibrate=False)
    assert post(shared).status_code == 403
    assert "halfbyte lab" in shared.get("/api/lab/run").json()["refusal"]


def test_the_work_is_bounded_and_the_way_out_works(client_for):
    client = client_for()
    for knobs in ({"steps": 1001}, {"steps": 200, "minibatches": 8}, {"steps": 20, "batch_size": 512}):
        refused = post(client, **knobs)
        assert (refused.status_code, refused.json()["knob"]) == (422, "steps")
    assert post(client, **knobs | refused.json()["fix"]).status_code == 200


def test_the_largest_setting_of_the_study_may_be_run(client_for):
    configs = [lab_config(Config(**each.knobs)) for each in SETTINGS]
    largest = max(configs, key=lambda config: config.steps * config.batch_size * config.group_size)
    assert post(client_for(), **largest.explicit).status_code == 200


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("""print('{"detail": "It needs torch."}'); raise SystemExit(2)""", "It needs torch."),
        ("raise MemoryError('too much')", "MemoryError: too much"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_a_failure_is_explained(client_for, script, words):
    assert words in lines_of(post(client_for(script)))[-1]["error"]["detail"]


def test_a_run_that_takes_too_long_is_ended(client_for, monkeypatch):
    monkeypatch.setattr(lab, "MAX_RUN_S", 0.1)
    before = set(psutil.Process().children())
    assert "stopped after" in lines_of(post(client_for("input()")))[-1]["error"]["detail"]
    assert set(psutil.Process().children()) <= before
