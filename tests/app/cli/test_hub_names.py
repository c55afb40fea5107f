import json
import sys
from types import SimpleNamespace

import pytest

from halfbyte.app.cli.inputs import gather_inputs
from halfbyte.simulator import Config, InputError
from tests.simulator.custom_files import LLAMA_8B


@pytest.fixture(autouse=True)
def empty_cache_and_no_client(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)


def config_for(name):
    return gather_inputs(None, [f"model={name}"], None)[0]


def test_a_cached_name_opens_on_the_command_line_and_nowhere_else(tmp_path):
    folder = tmp_path / "models--lab--tuned"
    for path, text in (("refs/main", "abc"), ("snapshots/abc/config.json", json.dumps(LLAMA_8B))):
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(text)
    assert config_for("lab/tuned") == Config(model=LLAMA_8B | {"_name_or_path": "tuned"})
    with pytest.raises(InputError):
        Config(model="lab/tuned")
    with pytest.raises(InputError):
        gather_inputs("/?v=1&model=lab/tuned", [], None)


def test_another_name_is_fetched_or_refused_with_a_way_out(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="pip install huggingface_hub"):
        config_for("lab/tuned")
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_8B))
    files = {"lab/tuned": tmp_path}
    client = SimpleNamespace(hf_hub_download=lambda name, file: files[name] / file)
    monkeypatch.setitem(sys.modules, "huggingface_hub", client)
    assert config_for("lab/tuned").model_shape.layers == 32
    with pytest.raises(InputError, match="the Hub didn't give it"):
        config_for("lab/private")


@pytest.mark.parametrize("name", ["Qwen/Qwen3-4B", "/another/machine/Qwen3-4B-Base"])
def test_a_presets_name_or_path_needs_no_file(name):
    assert config_for(name).model == "qwen3-4b"
