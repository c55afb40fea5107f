import json

import pytest
from fastapi.testclient import TestClient

from halfbyte.app.server.routes import create_app
from halfbyte.simulator.search import SEARCHED_KNOBS

SMALL = {"steps": 8, "batch_size": 4, "model": "qwen3-8b"}
PLAN = SMALL | {"deadline": "5d", "prices": {"h200": 3.5}, "max_gpus": 16, "fix": list(SEARCHED_KNOBS)}


@pytest.fixture(scope="module")
def client():
    return TestClient(create_app(), base_url="http://127.0.0.1")


@pytest.mark.slow
def test_a_plan_streams_its_leader_and_a_report_on_it_agrees(client):
    first, *_, last = map(json.loads, client.post("/api/plan", json=PLAN).text.splitlines())
    assert first["leader"]["cost_usd"] > 0
    assert (
        f"Use {last['answer']['best']['label']}."
        in client.post("/api/report", json=PLAN | {"plan": True}).text
    )


@pytest.mark.slow
def test_a_report_is_a_download_whose_links_lead_to_the_page(client):
    body = SMALL | {
        "settings": [SMALL | {"off_policy": 2}],
        "format": "markdown",
        "origin": "https://a.test/b/",
    }
    answer = client.post("/api/report", json=body)
    assert answer.headers["content-disposition"] == 'attachment; filename="halfbyte-report.md"'
    assert "off_policy=2 against off_policy=1?" in answer.text and "<https://a.test/b/?v=1&" in answer.text


@pytest.mark.parametrize(
    "bad",
    [
        *(
            {key: value}
            for key in ("prices", "gpu_types", "deadline", "begin", "format")
            for value in ([[]], True)
        ),
        *({key: [7]} for key in ("settings", "plan", "question", "origin", "launch_framework", "model_path")),
    ],
    ids=str,
)
def test_a_bad_key_is_refused(client, bad):
    assert client.post("/api/report", json=SMALL | bad).status_code == 422
