"""`halfbyte lab` and the study's runner, from a start that is too short to have learned anything."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app, lab_runs
from halfbyte.kernels.lab import FullStack, Settings
from halfbyte.kernels.lab import training as run
from halfbyte.kernels.lab.supervised import starting_weights
from halfbyte.simulator import Config
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.lab.setup import LAB_DEFAULTS, lab_config


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The settings and lags of each run that was started."""
    started = []

    def run_lab(settings, lags, device):
        started.append((settings, lags))
        return run.run_lab(settings, lags, device, starting_weights(2))

    monkeypatch.setattr(lab_runs, "run_lab", run_lab)
    return started


def lab(*arguments):
    return CliRunner().invoke(app, ["lab", "--cpu", "--set", "steps=3", *arguments])


def test_the_result_has_the_simulators_shape_and_the_progress_has_its_steps():
    result = lab("--set", "batch_size=2", "four_over_six=true", "--json", "--progress")
    answer, lines = json.loads(result.stdout), [json.loads(line) for line in result.stderr.splitlines()]
    assert (LAB_DEFAULTS | {"steps": 3, "batch_size": 2}).items() <= answer["config"].items()
    assert answer["summary"].keys() >= {
        "logprob_gap",
        "kl",
        "final_reward",
        "collapse_step",
        "mean_staleness",
    }
    assert answer["summary"]["step_time_s"] is None and answer["full_stack"] == []
    assert {len(values) for values in answer["series"].values()} == {3}
    for name in ("step", *run.Record._fields):
        assert [line[name] for line in lines] == answer["series"][name]
    assert "four_over_six does nothing" in answer["warnings"][0]


def test_people_get_a_table_and_the_outcome():
    result = lab()
    assert (
        result.exit_code == 0 and "entropy" in result.stdout and "Held, with a final reward" in result.stdout
    )


def test_an_overflow_is_reported_in_valid_json(monkeypatch):
    fine = run.Record(0.5, 0.01, 0.001, 0.5, 1.0, 1.0)
    records = [fine, fine._replace(entropy=float("nan")), fine._replace(kl=float("inf"))]
    monkeypatch.setattr(lab_runs, "run_lab", lambda *_: records)
    result = lab("--json", "--progress")
    answer = json.loads(result.stdout)
    assert answer["series"]["entropy"] == [0.5, None, 0.5] and answer["summary"]["kl"] is None
    assert "overflowed at step 2" in answer["warnings"][0]
    assert "NaN" not in result.stderr


def test_every_precision_and_stabilizer_knob_reaches_the_trainer():
    knobs = {
        each["name"] for each in describe_schema()["knobs"] if each["group"] in ("Precision", "Stabilizers")
    }
    assert knobs - {field.name for field in fields(Settings)} == {"bf16_layers"}
    listed = lab_config(Config(bf16_layers="0,1,20"))
    assert (listed.bf16_layers, listed.bf16_last_fraction) == ("", 3 / 48)


def test_the_lags_come_from_the_engine(runs):
    lab("--set", "off_policy=0")
    lab("--set", "off_policy=2")
    (_, synchronous), (_, ahead) = runs
    assert synchronous == [(0, 0)] * 3
    assert 1 <= ahead[-1].first <= 2 and ahead[-1].last <= ahead[-1].first


@pytest.mark.parametrize("module", FullStack._fields)
def test_each_flag_turns_on_its_module(runs, module):
    knobs = ["steps=1", "batch_size=1", "train_format=nvfp4", "optimizer=muon"]
    result = lab("--set", *knobs, f"--{module.replace('_', '-')}", "--json")
    assert json.loads(result.stdout)["full_stack"] == [module]
    assert runs[0][0].full_stack == FullStack(**{module: True})


@pytest.mark.parametrize(
    ("arguments", "knob"),
    [
        ("--set group_size=1", "group_size"),
        ("--set batch_size=2000", "batch_size"),
        ("--set minibatches=16", "minibatches"),
        ("--lora-svd", "train_format"),
        ("--lora-svd --set train_format=nvfp4 bf16_last_fraction=0.6", "bf16_last_fraction"),
        ("--fp4-muon", "optimizer"),
        ("--fp4-adam --set optimizer=sgd", "optimizer"),
    ],
)
def test_a_refusal_names_the_knob_and_a_way_out(runs, arguments, knob):
    result = lab(*arguments.split(), "--json")
    refusal = json.loads(result.stdout)
    assert (result.exit_code, refusal["knob"], runs) == (2, knob, [])
    assert f"Set {knob}=" in refusal["detail"]


def test_without_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "halfbyte.app.cli.lab_runs")
    monkeypatch.setitem(sys.modules, "torch", None)
    result = lab()
    assert result.exit_code == 2
    assert "needs torch" in result.stderr and "pip install" in " ".join(result.stderr.split())


def test_many_runs_go_on_from_where_they_were_stopped(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(lab_runs, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    configs = [lab_config(Config(steps=2, batch_size=2, seed=seed)) for seed in range(3)]
    earlier = lab_runs.run_many(configs[1:2], tmp_path, lambda: None)
    ticks = []
    everything = lab_runs.run_many(configs, tmp_path, lambda: ticks.append(1))
    assert [settings.seed for settings, _ in runs] == [1, 0, 2] and len(ticks) == 3
    assert everything[1:2] == earlier
    assert everything[2] == list(lab_runs.run_steps(configs[2], "cpu"))
