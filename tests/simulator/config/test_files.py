import json

import pytest
import yaml

from halfbyte.simulator import Config, InputError, load_config, load_profile, simulate
from halfbyte.simulator.config.files import parse_config, read_knobs
from halfbyte.simulator.profile import shipped_profile

TEXTS = {
    "json": '{\n"off_policy": 4,\n"learning_rate": 2e-6,\n"four_over_six": true\n}\n',
    "yaml": "# café\noff_policy: 4\nlearning_rate: 2e-6\nfour_over_six: yes\n",
    "toml": "# café\noff_policy = 4\nlearning_rate = 2e-6\nfour_over_six = true\n",
}


@pytest.mark.parametrize("syntax", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["{}", "{}.txt"])
def test_a_configuration_reads_the_same_however_it_was_saved(tmp_path, syntax, encoding, ending):
    path = tmp_path / f"run.{ending.format(syntax)}"
    path.write_text(TEXTS[syntax], encoding=encoding, newline="\r\n")
    assert load_config(path).explicit == {"off_policy": 4, "learning_rate": 2e-6, "four_over_six": True}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{\n// longer\n"horizon": "16k", /* and */ "learning-rate": 2e-6,\n}'),
        ("a.json", "```json\n{\u201chorizon\u201d: 16384, \u201clearning_rate\u201d: 0.000002}\n```"),
        ("a.yaml", "---\nHorizon:\t16,384\n\nlearning-rate: 2E-6\ngpus:\n...\n"),
        ("a.yaml", "horizon:\xa016384\nlearning_rate: 2e-6"),
        ("a.yaml", "horizon: 016384\nlearning_rate: 2,0e-6"),
        ("a.toml", "horizon = 16k  # longer\nlearning_rate = 2e-6"),
        ("a.txt", "--set horizon=16_384\n--set learning_rate=2e-6"),
    ],
)
def test_a_configuration_reads_as_people_write_it(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert load_config(tmp_path / name).explicit == {"horizon": 16384, "learning_rate": 2e-6}


@pytest.mark.parametrize(
    ("line", "words"), [("steps: 1.000", "could mean 1 or 1000"), ("turn_wait_s: 1:30", "can't be '1:30'")]
)
def test_yaml_makes_no_guess_of_its_own(tmp_path, line, words):
    (tmp_path / "a.yaml").write_text(line)
    with pytest.raises(InputError, match=words):
        load_config(tmp_path / "a.yaml")


def test_a_profile_within_yaml_has_plain_numbers(tmp_path):
    profile = shipped_profile().model_dump(mode="json", exclude={"details"})
    profile["terms"] = dict.fromkeys(profile["terms"], 1.054)
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"profile": profile}) + "steps: 1.000")
    knobs = read_knobs(tmp_path / "a.yaml")
    assert knobs.pop("steps") == "1.000"
    assert set(parse_config(knobs)[1].terms.values()) == {1.054}


def test_a_saved_result_is_a_configuration(tmp_path):
    result = simulate(Config(off_policy=3, steps=20))
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert simulate(load_config(tmp_path / "result.json")) == result


def test_an_edit_to_a_saved_results_choices_holds(tmp_path):
    result = simulate(Config(steps=4))
    result["config"]["mean_response_tokens"] = 900
    (tmp_path / "result.json").write_text(json.dumps(result))
    config = load_config(tmp_path / "result.json")
    assert (config.mean_response_tokens, config.sampler_tp) == (900, None)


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
        ("a.yaml", b"steps: 4\n---\nsteps: 5", "2 documents"),
        ("a.yaml", b"steps: 4\noff_pol", "not valid YAML"),
        ("a.toml", b"", "is empty"),
        ("a.toml", b"steps = ", "not valid TOML"),
        ("a.json", b'{\n# longer\n"steps": 4}', "not valid JSON: .*line 2"),
        ("a.yaml", b"steps: 4\ncustom_gpu.name: caf\xe9", "not UTF-8 on line 2"),
        ("a.yaml", "steps: 4".encode("utf-16-be"), "save it as UTF-8"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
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
