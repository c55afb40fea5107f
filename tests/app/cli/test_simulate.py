import json
import socket
import subprocess
import sys
from urllib.request import urlopen

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.simulator import Config, load_profile, make_link, parse_link, simulate
from halfbyte.simulator.profile import shipped_profile
from tests.kernels.tiny_models import ARCHITECTURES, save, tiny_model
from tests.server import serving
from tests.simulator.custom_files import CARD, GPU, LENGTHS, QWEN3_MOE


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_json_is_the_whole_of_standard_output():
    outcome = run("simulate", "--set", "off_policy=4", "--set", "steps=30", "--json")
    assert json.loads(outcome.stdout) == simulate(Config(off_policy=4, steps=30))


def test_one_set_takes_several_pairs():
    outcome = run("simulate", "--set", "off_policy=4", "steps=30", "seed=2", "--json")
    assert json.loads(outcome.stdout) == simulate(Config(off_policy=4, steps=30, seed=2))


def test_the_report_has_the_verdict_the_warnings_and_a_link():
    lines = run("simulate", "--set", "gpu=h100", "--set", "rollout_format=nvfp4").stdout.splitlines()
    assert lines[0].startswith("Uncertain risk of collapse")
    assert any(line.startswith("Warning: H100 has no FP4") for line in lines)
    assert parse_link(lines[-1]).config.explicit == {"gpu": "h100", "rollout_format": "nvfp4"}


def test_set_overrides_a_file(tmp_path):
    (tmp_path / "a=b.yaml").write_text("off_policy: 4\nsteps: 30\n")
    config = json.loads(run("simulate", tmp_path / "a=b.yaml", "--set", "steps=20", "--json").stdout)[
        "config"
    ]
    assert (config["off_policy"], config["steps"]) == (4, 20)


def test_set_reads_a_model_lengths_and_a_gpu_and_the_link_needs_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy" / "config.json").write_text(json.dumps(QWEN3_MOE))
    (tmp_path / "lengths.csv").write_text("\n".join(map(str, LENGTHS)))
    (tmp_path / "run.json").write_text(json.dumps({"model": "qwen3-8b", "gpu": GPU, "Steps": 4}))
    settings = ["model=policy", "response-lengths=lengths.csv", "custom_gpu.memory_gib=80GB", "STEPS=8"]
    link = run("simulate", "run.json", "--set", *settings).stdout.splitlines()[-1]
    expected = Config(model=QWEN3_MOE, response_lengths=LENGTHS, gpu=GPU | {"memory_gib": 80}, steps=8)
    assert parse_link(link).config == expected


def test_the_local_card_comes_from_the_profile_file(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(shipped_profile().model_dump() | {"gpu": CARD}))
    outcome = run("simulate", "--set", "gpu=local", "steps=8", "--profile", tmp_path / "p.json", "--json")
    assert json.loads(outcome.stdout)["config"]["custom_gpu"].items() >= CARD.items()


def test_a_link_from_any_host_brings_its_profile_unless_a_file_is_given(tmp_path):
    shipped = shipped_profile()
    custom = shipped.model_copy(
        update={"terms": shipped.terms | {"nvfp4.weights_kl": 0.001}, "details": None}
    )
    link = make_link(Config(rollout_format="nvfp4"), custom, "https://colleague.example")
    assert json.loads(run("simulate", link, "--json").stdout) == simulate(
        Config(rollout_format="nvfp4"), custom
    )
    (tmp_path / "result.json").write_text(saved := run("simulate", link, "--json").stdout)
    assert run("simulate", tmp_path / "result.json", "--json").stdout == saved
    (tmp_path / "p.json").write_text(shipped.model_dump_json())
    assert json.loads(run("simulate", link, "--profile", tmp_path / "p.json", "--json").stdout)["profile"][
        "shipped"
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["simulate", "--set", "[red]x[/]=1"], "no knob '[red]x[/]'"),
        (["simulate", "--set", "off_policy"], "not KNOB=VALUE"),
        (["simulate", "missing.yaml"], "Can't read missing.yaml"),
        (["simulate", "--set", "model=./nowhere"], "Can't read nowhere"),
        (["simulate", "--set", "gpu=local"], "profile in use has none"),
        (["simulate", "--set", "gpus=1"], "Set placement=colocated"),
        (["serve", "http://localhost/?v=1&steps=0"], "steps can't be '0'"),
        (["calibrate", "--out", "no/such/folder/p.json"], "folder is missing"),
        (["calibrate", "--formats", "fp3"], "fp3"),
    ],
)
def test_refused_input_exits_with_2(arguments, words):
    outcome = run(*arguments, "--json")
    assert outcome.exit_code == 2
    assert words in outcome.stderr
    assert words in json.loads(outcome.stdout)["detail"]


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = run("serve", "--port", taken.getsockname()[1])
    assert (outcome.exit_code, "is in use" in outcome.stderr) == (2, True)


@pytest.mark.slow
def test_serve_moves_a_link_to_its_own_host():
    with serving("https://colleague.example/?v=1&off_policy=3") as (_, url):
        assert url.startswith("http://127.0.0.1:")
        with urlopen(url.partition("?")[0]) as page:
            assert page.url == url
    assert parse_link(url).config.explicit == {"off_policy": 3}


def test_calibrate_writes_a_profile_and_ends_with_the_changes_and_a_link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tiny_model(next(iter(ARCHITECTURES))), tmp_path / "tiny")
    (tmp_path / "profile.json").write_text("an earlier one")
    outcome = run("calibrate", "--model", tmp_path / "tiny", "--formats", "nvfp4", "--tokens", 64)

    assert outcome.exit_code == 0, outcome.output
    assert (tmp_path / "profile.json").read_text() == "an earlier one"
    assert "Against the shipped profile" in outcome.stdout and "nvfp4.weights_kl" in outcome.stdout
    link = parse_link(outcome.stdout.splitlines()[-1])
    assert link.profile == load_profile(tmp_path / "profile-2.json").model_copy(update={"details": None})
    assert simulate(link.config, link.profile)["summary"]["kl"] != simulate(link.config)["summary"]["kl"]


@pytest.mark.slow
def test_without_torch_all_but_calibrate_works():
    script = (
        "import sys; sys.modules['torch'] = None; import halfbyte.app.server.routes, halfbyte.app.__main__"
    )

    def halfbyte(command):
        return subprocess.run([sys.executable, "-c", script, command], capture_output=True, text=True)

    assert halfbyte("simulate").stdout.startswith("Low risk")
    refused = halfbyte("calibrate")
    assert (refused.returncode, "make calibrate" in refused.stderr) == (2, True)
