"""The commands and routes of search, the map and export."""

import json
import time
from urllib.request import Request, urlopen

import psutil
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, make_link, parse_link, simulate
from halfbyte.simulator.frameworks import export
from halfbyte.simulator.search import Goal, search, stream_map
from tests.server import serving

client = TestClient(create_app(), base_url="http://127.0.0.1")
KNOBS = {"steps": 40, "batch_size": 8, "group_size": 4}
SETTINGS = ["--set", *(f"{name}={value}" for name, value in KNOBS.items())]
LOCKS = ["placement", "off_policy"]


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def lines(response):
    return [json.loads(line) for line in response.text.splitlines()]


@pytest.fixture(scope="module")
def answer():
    return search(Config(**KNOBS), goal=Goal(max_risk=0.05), fix=LOCKS, trials=20)


@pytest.mark.parametrize(
    "words",
    [
        [*SETTINGS, "--fix", "placement", "--fix", "off_policy"],
        ["--fix", "placement", "off-policy", *SETTINGS],
        [*SETTINGS, "--fix", "placement,off_policy"],
        ["--fix", "placement", "off_policy", make_link(Config(**KNOBS))],
    ],
)
def test_the_command_answers_as_python_does_however_the_locks_are_written(words, answer):
    assert json.loads(run("search", *words, "--max-risk", "5%", "--trials", 20, "--json").stdout) == answer


def test_the_report_ends_in_a_link_to_the_best_point():
    words = [
        "search",
        *SETTINGS,
        "--only",
        "rollout_format=fp8,mxfp8",
        "--target-reward",
        0.1,
        "--trials",
        20,
    ]
    best, report = json.loads(run(*words, "--json").stdout)["best"], run(*words).stdout.splitlines()
    assert "reaches a reward of 0.1" in report[0]
    assert simulate(parse_link(report[-1]).config)["config"] == best["config"]
    assert best["config"]["rollout_format"] in ("fp8", "mxfp8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["search", "--max-risk", "10"], "Did you mean 10%"),
        (["search", "--max-risk", "nan"], "max_risk can't be"),
        (["search", "--fix", "placement", "of_policy"], "Did you mean off_policy"),
        (["search", "--fix", "off_policy=2"], "Set it with --set"),
        (["search", "--only", "off_policy"], "KNOB=A,B"),
        (["search", "--set", "minibatches=64"], "only 32 prompts"),
        (["export", "slime"], "Choose from verl, nemo-rl, miles"),
    ],
)
def test_bad_input_exits_with_2(words, message):
    outcome = run(*words, "--json")
    assert outcome.exit_code == 2
    assert message in json.loads(outcome.stdout)["detail"]


def test_export_prints_a_script_and_keeps_its_caveats_out_of_it():
    exported = export(Config(off_policy=4, rollout_format="hif4"), "miles", "a b")
    words = ["export", "miles", "--set", "off_policy=4", "rollout_format=hif4", "--model-path", "a b"]
    assert json.loads(run(*words, "--json").stdout) == json.loads(json.dumps(exported))
    outcome = run(*words)
    assert outcome.stdout == exported["command"] + "\n"
    assert outcome.stderr.startswith(
        "This is not the setting that you asked for: Miles gets rollout_format=bf16"
    )


def test_the_routes_answer_as_python_does(answer):
    *events, last = lines(
        client.post("/api/search", json=KNOBS | {"max_risk": 0.05, "fix": LOCKS, "trials": 20})
    )
    assert last["answer"] == answer and all("point" in event for event in events)
    axes = {"x": "placement", "y": "backward"}
    assert lines(client.post("/api/map", json=KNOBS | axes)) == list(stream_map(Config(**KNOBS), **axes))
    assert client.post("/api/export/verl", json=KNOBS).json() == export(Config(**KNOBS), "verl")


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("search", {"fix": "placement"}, "fix must be a list"),
        ("search", {"only": {"off_policy": 1}}, "list of values"),
        ("search", {"only": {"off_policy": [[1]]}}, "off_policy can't be a list"),
        ("search", {"research": "yes"}, "true or false"),
        ("search", {"objective": "luck"}, "Choose from throughput"),
        ("search", {"trials": 10**9}, "trials can't be"),
        ("search", {"minibatches": 64}, "only 32 prompts"),
        ("map", {"x": ["gpus"]}, "no axis a list"),
        ("map", {"x": "gpus", "y": "gpus"}, "Both axes"),
        ("export/verl", {"model_path": 3}, "model_path can't be 3"),
        ("export/trl", {}, "no framework"),
    ],
)
def test_bad_bodies_are_refused_before_the_stream_begins(route, body, words):
    response = client.post(f"/api/{route}", json=body)
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_a_client_that_leaves_stops_its_work():
    """Left to run, this search would take minutes of CPU time."""
    body = json.dumps({"trials": 10_000, "steps": 4000}).encode()
    with serving() as (process, url):
        server = psutil.Process(process.pid)
        with urlopen(Request(f"{url}api/search", body, {"Content-Type": "application/json"})) as stream:
            assert "point" in json.loads(stream.readline())
        used_s = [sum(server.cpu_times()[:2])]
        while len(used_s) < 2 or used_s[-1] - used_s[-2] > 0.05:
            time.sleep(1)
            used_s.append(sum(server.cpu_times()[:2]))
            assert used_s[-1] - used_s[0] < 5


@pytest.mark.parametrize("command", [["export", "verl"], ["why"]])
def test_a_trainer_that_cannot_fit_comes_before_any_figure(command):
    link = "?v=1&model=deepseek-v3&gpu=h200&gpus=17&sampler_gpus=16&steps=5"
    assert CliRunner().invoke(app, [*command, link]).output.startswith("This won't start.")
