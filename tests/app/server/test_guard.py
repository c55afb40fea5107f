"""Host, Origin and the page's policy. These requests never leave the process."""

import json

import pytest
from fastapi.testclient import TestClient

from halfbyte.app.server.routes import create_app
from tests.simulator.custom_files import LLAMA_8B

client = TestClient(create_app(allowed_hosts=["https://Tools.example.com/halfbyte/", "*.lab.example"]))


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:8000", None, 200),
        ("[::1]:8000", "http://[::1]:8000", 200),
        ("192.0.2.7:8000", "http://192.0.2.7:8000", 200),
        ("tools.example.com", "https://tools.example.com", 200),
        ("127.0.0.1:8001", "https://tools.example.com", 200),  # A proxy that rewrites Host.
        ("box.lab.example", "http://box.lab.example", 200),
        ("other.example", None, 403),
        ("other.example", "http://other.example", 403),
        ("localhost.other.example", None, 403),
        ("localhost:8000", "https://other.example", 403),
        ("localhost:8000", "http://localhost:3000", 403),
        ("box.lab.example", "http://next.lab.example", 403),
        ("localhost:8000", "null", 403),
    ],
)
def test_only_its_own_names_and_its_own_page_are_answered(host, origin, status):
    answer = client.post("/api/knobs", headers={"Host": host} | ({"Origin": origin} if origin else {}))
    assert answer.status_code == status
    assert status == 200 or "--allow-host" in answer.json()["detail"]


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/schema", "/missing"])
def test_every_answer_forbids_inline_scripts_and_other_hosts(path):
    policy = dict(
        rule.split(" ", 1) for rule in client.get(path).headers["Content-Security-Policy"].split("; ")
    )
    assert policy.get("script-src", policy["default-src"]) == "'self'"


@pytest.mark.parametrize("knob", ["model", "custom_model", "custom_gpu", "response_lengths", "profile"])
def test_no_route_reads_a_file_that_a_request_names(tmp_path, knob):
    path = tmp_path / "config.json"
    path.write_text("100\n200\n" if knob == "response_lengths" else json.dumps(LLAMA_8B))
    for route in ("simulate", "knobs", "why", "search", "export/verl"):
        assert client.post(f"/api/{route}", json={knob: str(path)}).status_code == 422
    assert client.post("/api/link", content=f"?v=1&{knob}={path}").status_code == 422
    for route in ("model", "lengths", "profile"):
        assert client.post(f"/api/{route}", content=str(path)).status_code == 422
