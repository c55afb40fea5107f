import json
import os
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.app.server.routes import create_app
from halfbyte.simulator import Config, InputError, parse_link

FILES = Path(__file__).parents[2] / "simulator/frameworks/launch_files"
SCRIPT = FILES / "verl-grpo-basic.sh"
client = TestClient(create_app(), base_url="http://localhost")


def run(*words, **options):
    return CliRunner().invoke(app, [*map(str, words)], **options)


def config_of(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)["config"]


def test_a_script_gives_a_forecast_in_one_command_and_says_what_it_guessed():
    outcome = run("simulate", SCRIPT, "--set", "gpu=h100", "steps=4", "--json")
    config = json.loads(outcome.stdout)["config"]
    assert (config["model"], config["gpu"], config["batch_size"]) == ("qwen2.5-7b", "h100", 384)
    assert "mean_response_tokens=768 is a guess" in outcome.stderr and "gpu=" not in outcome.stderr


def test_import_names_what_to_give_first_and_takes_a_pasted_command():
    printed = run("import", SCRIPT).stdout
    assert printed.index("gpu ") < printed.index("mean_response_tokens") < printed.index("Read")
    expected = config_of("import", SCRIPT)
    assert parse_link(printed.split()[-1]).config.explicit == expected
    assert (
        config_of("import", SCRIPT.read_text())
        == config_of("import", "-", input=SCRIPT.read_text())
        == expected
    )


def test_an_export_of_a_script_keeps_its_checkpoint():
    arguments = json.loads(run("export", "verl", SCRIPT, "--set", "steps=2", "--json").stdout)["arguments"]
    assert "actor_rollout_ref.model.path=Qwen/Qwen2.5-7B-Instruct" in arguments


def test_an_unknown_model_imports_but_gets_no_forecast(tmp_path):
    (script := tmp_path / "run.sh").write_text(SCRIPT.read_text().replace("Qwen2.5-7B", "Qwen2.5-9B"))
    assert "model" not in config_of("import", script)
    refused = run("simulate", script)
    assert refused.exit_code == 2 and "Qwen2.5-9B-Instruct' is not a model" in refused.stderr
    assert config_of("import", script, "--set", "model=qwen3-8b")["model"] == "qwen3-8b"


def test_a_frameworks_own_key_is_understood_or_explained():
    assert config_of("import", SCRIPT, "--set", "ppo_mini_batch_size=32")["minibatches"] == 12
    assert (
        config_of("simulate", "--set", "rollout.n=4", "num_prompts_per_step=8", "steps=4")["group_size"] == 4
    )
    words = "set minibatches to batch_size divided by it"
    assert words in run("simulate", "--set", "ppo_mini_batch_size=32").stderr
    assert words in client.post("/api/simulate", json={"ppo_mini_batch_size": 32}).json()["detail"]
    assert "Set dynamic_batch=false" in run("simulate", "--set", "ppo_micro_batch_size_per_gpu=1").stderr
    with pytest.raises(InputError, match=r"^(?!.*Did you mean)"):
        Config(ppo_mini_batch_size=32)


def test_out_writes_a_script_and_its_files_and_keeps_one_that_was_edited(tmp_path):
    script = tmp_path / "next.sh"
    words = [
        "export",
        "miles",
        "--set",
        "rollout_format=mxfp8",
        "train_format=mxfp8",
        "steps=4",
        "--out",
        script,
    ]
    exported = json.loads(run(*words, "--json").stdout)
    ((name, content),) = exported["files"].items()
    assert (tmp_path / name).read_text() == content and os.access(script, os.X_OK)
    assert config_of("import", script).items() <= exported["as_exported"]["config"].items()
    assert run(*words).exit_code == 0
    script.write_text(edited := script.read_text().replace("--lr 1e-06", "--lr 2e-06"))
    assert run(*words).exit_code == 2 and script.read_text() == edited


def test_the_route_reads_only_what_it_is_sent():
    name = str(FILES / "nemo-child-async.yaml")
    body = {"name": name, "content": Path(name).read_text()}
    alone = client.post("/api/import", json=body).json()
    assert [each["text"] for each in alone["unknown"]] == ["./nemo-parent.yaml"]
    files = {"nemo-parent.yaml": (FILES / "nemo-parent.yaml").read_text()}
    assert client.post("/api/import", json=body | {"files": files}).json()["config"] == config_of(
        "import", name
    )
    for bad in ({}, [], {"content": 1}, {"content": "ls"}, body | {"files": ["a"]}):
        assert client.post("/api/import", json=bad).status_code == 422
