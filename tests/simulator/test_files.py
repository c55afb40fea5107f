import json

import pytest

from halfbyte.simulator import Config, InputError, load_config, load_profile, simulate
from halfbyte.simulator.profile import shipped_profile

TEXTS = {
    "json": '{\n"off_policy": 4,\n"learning_rate": 2e-6,\n"four_over_six": true\n}\n',
    "yaml": "# café\noff_policy:\xa04\nlearning_rate: 2e-6\nfour_over_six: yes\n",
    "toml": "# café\noff_policy = 4\nlearning_rate = 2e-6\nfour_over_six = true\n",
}


@pytest.mark.parametrize("syntax", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["{}", "{}.txt"])
def test_a_configuration_reads_the_same_however_it_was_saved(tmp_path, syntax, encoding, ending):
    path = tmp_path / f"run.{ending.format(syntax)}"
    path.write_text(TEXTS[syntax], encoding=encoding, newline="\r\n")
    assert load_config(path).explicit == {"off_policy": 4, "learning_rate": 2e-6, "four_over_six": True}


def test_a_saved_result_is_a_configuration(tmp_path):
    result = simulate(Config(off_policy=3, steps=20))
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert simulate(load_config(tmp_path / "result.json")) == result


def test_a_profile_saved_by_powershell_reads(tmp_path):
    (tmp_path / "profile.json").write_text(shipped_profile().model_dump_json(indent=2), encoding="utf-16")
    assert load_profile(tmp_path / "profile.json") == shipped_profile()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", b'{"off_policy": 4', "not valid JSON: .*line 1"),
        ("a.json", b'{"steps": 4, "steps": 5}', "given twice"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.yaml", b"steps: 4\nsteps: 5", "given twice"),
        ("a.yaml", b"steps: [4", "not valid YAML: .* line 1"),
        ("a.yaml", b"- steps", "no table of knobs"),
        ("a.toml", b"", "is empty"),
        ("a.toml", b"steps = ", "not valid TOML"),
        ("a.png", b"\x89PNG\0\0", "not a text file"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        load_config(tmp_path / name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Can't read .*none\.json: No such file"):
        load_profile(tmp_path / "none.json")
