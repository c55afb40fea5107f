import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.simulator import Config, simulate
from halfbyte.simulator.search import SEARCHED_KNOBS

SMALL = ("--set", "steps=8", "--set", "batch_size=4", "--set", "model=qwen3-8b")
LOCKS = ("--fix", ",".join(name for name in SEARCHED_KNOBS if name != "sampler_gpus"), "--max-gpus", "16")
SWEEP, REPORT = ("sweep", *SMALL, "--over", "seed=1,2", "--out"), ("report", *SMALL, "--out")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    outcome = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert outcome.exit_code == status, outcome.stderr
    return json.loads(outcome.stdout)


@pytest.mark.parametrize("prices", [["h100=2,50", "h200=300"], ["h100=2.5,h200=300"]])
def test_plan_takes_several_prices_and_chooses_the_cheaper_type(prices):
    answer = run("plan", *SMALL, *LOCKS, "--deadline", "5d", "--price", *prices)
    assert answer["question"]["prices"] == {"h100": 2.5, "h200": 300}
    assert answer["best"]["config"]["gpu"] == "h100"
    assert {each["config"]["gpu"] for each in answer["options"]} == {"h100", "h200"}


def test_a_report_on_a_plan_recommends_that_plan():
    terms = (*SMALL, *LOCKS, "--deadline", "5d", "--price", "3")
    best, written = run("plan", *terms)["best"], run("report", "--plan", *terms, "--out", "a.md")
    assert written["settings"][0]["cost_usd"] == best["cost_usd"]
    assert f"**Use {best['label']}.**" in Path("a.md").read_text()


def test_a_sweep_has_simulates_figures_in_order_and_a_refusal_is_a_row():
    rows = run("sweep", *SMALL, "--over", "precision=bf16,FP8", "sampler_gpus=4,16", "--over", "horizon=4k")[
        "rows"
    ]
    assert [(row["precision"], row["sampler_gpus"], row["horizon"]) for row in rows] == [
        (name, gpus, 4096) for name in ("bf16", "fp8") for gpus in (4, 16)
    ]
    knobs = {"steps": 8, "batch_size": 4, "model": "qwen3-8b", "horizon": 4096, "sampler_gpus": 4}
    result = simulate(Config(**knobs, rollout_format="fp8", train_format="fp8"))
    assert result["summary"].items() <= rows[2].items()
    assert rows[2]["step_time_s_high"] == result["ranges"]["step_time_s"][1]
    assert rows[2]["refusal"] is None and "none to train" in rows[3]["refusal"]


def test_users_text_stays_text_in_the_csv():
    Path("run.json").write_text(
        '{"custom_gpu": {"memory_gib": 141, "memory_tb_per_s": 4.8, "bf16_tflops": 989}}'
    )
    run("sweep", "run.json", *SMALL, "--over", 'custom_gpu.name==1+1,"@a,""b",-x,ok;=2', "--out", "a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [row["custom_gpu.name"] for row in rows] == ["'=1+1", "'@a,\"b", "'-x", "ok;=2"]
    assert all(float(row["step_time_s"]) > 0 for row in rows)


@pytest.mark.parametrize("command", [SWEEP, REPORT], ids=["sweep", "report"])
def test_only_an_unedited_earlier_output_is_replaced(command):
    run(*command, "out")
    first = Path("out").read_bytes()
    run(*command, "out", "--set", "gpu=h200")
    assert Path("out").read_bytes() != first
    *_, last_line = lines = first.splitlines(keepends=True)
    annotated = b"".join([lines[0], b"Mine: ", *lines[1:]])
    for kept in (first + b"My notes.\n", first + last_line, annotated, b"steps: 8\n"):
        Path("out").write_bytes(kept)
        assert "as halfbyte wrote it" in run(*command, "out", status=2)["detail"]
        assert Path("out").read_bytes() == kept


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sweep"], "--over off_policy=0,1,2"),
        (["sweep", "--over", "of_policy=1,2"], "Did you mean off_policy"),
        (["sweep", "--over", "seed=1,2", "--over", "seed=3"], "twice"),
        (
            ["sweep", "--over", *(f"{name}={'1,' * 99}1" for name in ("seed", "steps", "turns"))],
            "1,000,000 points",
        ),
        (["report"], "--out"),
        (["report", "--out", "a", "--format", "pdf"], "html, markdown"),
        (["report", "--out", "a", "--fix", "placement"], "Add --plan"),
        (["report", "--out", "a", *SMALL, "v=1", "v=1&sampler_gpus=16"], "Setting B: sampler_gpus"),
        (["plan", "--budget", "100"], "--price b200="),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(arguments, cause):
    assert cause in run(*arguments, status=2)["detail"]
    assert not list(Path().iterdir())
