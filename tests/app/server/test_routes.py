import re

import pytest
from fastapi.testclient import TestClient

from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, make_link, simulate
from halfbyte.simulator.profile import shipped_profile

client = TestClient(create_app())


@pytest.fixture
def gentle():
    shipped = shipped_profile()
    return shipped.model_copy(update={"terms": shipped.terms | {"nvfp4.weights_kl": 0.001}, "details": None})


def test_the_page_needs_nothing_but_this_server():
    addresses = re.findall(r'(?:src|href)="([^"]+)"', client.get("/").text)
    assert "plotly.min.js" in addresses
    for address in addresses:
        assert "//" not in address
        assert client.get(f"/{address}").status_code == 200


def test_the_schema_describes_every_knob():
    knobs = client.get("/api/schema").json()["knobs"]
    assert {knob["name"]: knob["default"] for knob in knobs} == Config().model_dump()
    for knob in knobs:
        assert knob["group"] and knob["help"].endswith(".")
        assert (
            knob["type"] == "boolean"
            or knob["name"] == "bf16_layers"  # A list, which the model's layers bound.
            or knob.get("choices")
            or knob.get("fields")
            or knob["minimum"] < knob["maximum"]
        )
        assert all(knob["minimum"] <= stop <= knob["maximum"] for stop in knob.get("stops", []))


def test_simulate_answers_as_python_does(gentle):
    knobs = {"rollout_format": "nvfp4", "steps": 50}
    assert client.post("/api/simulate", json=knobs).json() == simulate(Config(**knobs))
    answer = client.post("/api/simulate", json=knobs | {"profile": gentle.model_dump()})
    assert answer.json() == simulate(Config(**knobs), gentle)


def test_a_conflict_comes_with_its_knob_and_its_fix():
    answer = client.post("/api/simulate", json={"sync_interval": 4, "off_policy": 1})
    assert answer.status_code == 422
    assert (answer.json()["knob"], answer.json()["fix"]) == ("sync_interval", {"off_policy": 3})


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("simulate", "{", "not valid JSON"),
        ("simulate", "[1]", "not a JSON object"),
        ("simulate", '{"steps": NaN}', "steps can't be nan"),
        ("simulate", '{"steps": 1e400}', "Number too big"),
        ("simulate", '{"self": 1}', "no knob 'self'"),
        ("simulate", '{"\\ud800": 1}', "surrogate pair"),
        ("simulate", '{"profile": "profile.json"}', "not a halfbyte profile"),
        ("link", "?v=9", "Update halfbyte"),
        ("profile", "not json", "not valid JSON"),
    ],
)
def test_bad_input_gets_422_and_a_cause(route, body, words):
    answer = client.post(f"/api/{route}", content=body)
    assert answer.status_code == 422
    assert words in answer.json()["detail"]


def test_typed_knobs_come_back_in_their_plain_spelling():
    answer = client.post("/api/knobs", json={"Horizon": "8k", "bf16-last-fraction": "15%", "gpus": "auto"})
    assert answer.json()["config"] == {"horizon": 8192, "bf16_last_fraction": 0.15}


def test_the_health_route_answers():
    assert client.get("/api/health").json()["status"] == "ok"


def test_a_profile_goes_from_a_file_into_a_link_and_back(gentle):
    packed = client.post("/api/profile", content=gentle.model_dump_json(indent=1)).json()["packed_profile"]
    opened = client.post("/api/link", content=f"http://elsewhere/?v=1&steps=9&profile={packed}").json()
    assert (opened["config"], opened["profile"]) == ({"steps": 9}, gentle.model_dump())


def test_a_server_opens_on_its_own_link_and_profile_but_leaves_other_links_alone(gentle):
    started = TestClient(create_app(Config(off_policy=3), gentle))
    assert str(started.get("/").url) == make_link(Config(off_policy=3), gentle, "http://testserver")
    assert str(started.get("/?v=1").url) == "http://testserver/?v=1"
    assert not started.post("/api/simulate", json={}).json()["profile"]["shipped"]
    assert started.post("/api/simulate", json={"profile": None}).json()["profile"]["shipped"]
