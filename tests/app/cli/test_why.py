"""`halfbyte why`, and the routes behind the Why view and the timeline."""

import asyncio
import json
from unittest.mock import ANY

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config
from halfbyte.simulator.result.trace import chrome_trace, detailed_timeline
from halfbyte.simulator.why import changes, explain
from tests.loops import run_async

KNOBS = {"steps": 12, "batch_size": 4, "rollout_format": "mxfp8"}
SETTINGS = ["--set", *(f"{name}={value}" for name, value in KNOBS.items())]

client = TestClient(create_app(), base_url="http://localhost")


@pytest.fixture(scope="module")
def expected():
    return explain(Config(**KNOBS))


def test_the_routes_answer_as_python_does(expected):
    def post(path):
        return client.post(f"/api/{path}", json=KNOBS).json()

    *progress, ranking = map(json.loads, client.post("/api/why/changes", json=KNOBS).iter_lines())
    assert progress == [
        {"done": done, "total": ranking["candidates"]} for done in range(ranking["candidates"])
    ]
    assert post("why") | {"changes": ranking} == expected
    assert post("timeline") == detailed_timeline(Config(**KNOBS))
    assert post("trace") == chrome_trace(Config(**KNOBS))


@pytest.mark.parametrize("path", ["why", "why/changes", "timeline", "trace"])
def test_a_conflict_is_refused_with_its_fix(path):
    answer = client.post(f"/api/{path}", json={"sync_interval": 4, "off_policy": 1})
    assert (answer.status_code, answer.json()["fix"]) == (422, {"off_policy": 3})


def test_the_changes_stop_when_the_client_leaves(monkeypatch):
    runs = []
    predict = changes.predict
    monkeypatch.setattr(
        changes, "predict", lambda *run, **options: runs.append(1) or predict(*run, **options)
    )
    messages = [{"type": "http.request", "body": json.dumps(KNOBS).encode()}]

    async def receive():
        if messages:
            return messages.pop()
        while len(runs) < 3:
            await asyncio.sleep(0)
        return {"type": "http.disconnect"}

    async def send(_):
        pass

    scope = {
        "type": "http",
        "method": "POST",
        "path": "/api/why/changes",
        "query_string": b"",
        "scheme": "http",
    }
    run_async(create_app(), scope | {"headers": [(b"host", b"localhost")]}, receive, send)
    assert 3 <= len(runs) < 10


def test_the_command_prints_the_answer_and_writes_a_trace(expected, tmp_path):
    trace_file = tmp_path / "trace.json"
    outcome = CliRunner().invoke(app, ["why", "--json", "--trace", str(trace_file), *SETTINGS])
    assert json.loads(outcome.stdout) == expected
    assert json.loads(trace_file.read_text()) == chrome_trace(Config(**KNOBS)) | {"checksum": ANY}
    trace_file.write_text(trace_file.read_text().replace("{", '{"note": "mine", ', 1))
    assert CliRunner().invoke(app, ["why", "--trace", str(trace_file), *SETTINGS]).exit_code == 2

    text = CliRunner().invoke(app, ["why", *SETTINGS]).stdout
    for part in ("bottleneck", "waterfall", "dropping"):
        assert expected[part]["sentence"] in text
    name, value = next(iter(expected["changes"]["faster"][0]["change"].items()))
    assert f"{name}={value}" in text


def test_a_trace_that_cannot_be_written_is_refused(tmp_path):
    outcome = CliRunner().invoke(app, ["why", "--trace", str(tmp_path), *SETTINGS])
    assert outcome.exit_code == 2
    assert tmp_path.name in outcome.stderr
