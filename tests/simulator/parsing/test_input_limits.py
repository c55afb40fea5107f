"""Input past the limits in docs/reference.md is refused, and ordinary input near them still loads."""

import json

import pytest

from halfbyte.simulator import Config, InputError, load_config, load_profile
from halfbyte.simulator.config.files import load_lengths, load_model
from halfbyte.simulator.parsing.text import decode
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.validation.report import load_cases

PROFILE = shipped_profile().model_dump(exclude={"details"}, exclude_none=True)


def nested_aliases(entry):
    """Twelve levels under a valid profile's details, each made of nine of the one before."""
    head = "".join(f"  {name}: {json.dumps(value)}\n" for name, value in PROFILE.items())
    levels = (f"    a{n + 1}: &a{n + 1} {entry.format(', '.join([f'*a{n}'] * 9))}\n" for n in range(12))
    return f"profile:\n{head}  details:\n    a0: &a0 {{x: 1}}\n{''.join(levels)}"


def numbered(template, count):
    return "".join(map(template.format, range(count)))


OVERSIZED = {
    "aliases.yaml": (load_config, lambda: nested_aliases("[{}]"), "100,000 values"),
    "merges.yaml": (load_config, lambda: nested_aliases("{{<<: [{}]}}"), "100,000 values"),
    "circle.yaml": (load_config, lambda: "a: &a [*a]", "100,000 values"),
    "strings.yaml": (load_config, lambda: f"a: &a {'x' * 60_000}\nb: [{'*a, ' * 200}]", "100,000 values"),
    "many.yaml": (load_config, lambda: "a: [" + "{}," * 100_000 + "]", "100,000 values"),
    "deep.yaml": (load_config, lambda: "a: " + "[" * 500_000, "nested too deeply|nesting depth"),
    "long.yaml": (load_config, lambda: "- 1\n" * 2**19, "1,048,576 characters"),
    "sexagesimal.yaml": (load_config, lambda: "steps: 1" + ":59" * 30_000, "characters in one string"),
    "digits.yaml": (load_config, lambda: "steps: " + "9" * 60_000, "steps can't be"),
    "key.toml": (load_config, lambda: "a." * 20_000 + "a = 1", "nested too deeply"),
    "quoted.toml": (load_config, lambda: '\'a\' . "\\"".' * 5000 + "a = 1", "nested too deeply"),
    "header.toml": (load_config, lambda: "[" + "a." * 20_000 + "a]", "nested too deeply"),
    "inline.toml": (load_config, lambda: "a = {" + "a." * 20_000 + "a = 1}", "nested too deeply"),
    "deep.toml": (load_config, lambda: "a = " + "{a = " * 20_000, "nested too deeply"),
    "tables.toml": (load_config, lambda: numbered("[t{}]\n", 20_000), "131,072 characters"),
    "digits.toml": (load_config, lambda: "steps = 0x" + "f" * 100_000, "100 digits"),
    "spaces.toml": (load_config, lambda: "--set" + " " * 130_000 + "x", "not valid TOML"),
    "key.txt": (load_config, lambda: "a." * 20_000 + "a = 1", "no table of knobs"),
    "digits.json": (load_config, lambda: '{"steps": ' + "9" * 100_000 + "}", "100 digits"),
    "comments.json": (load_config, lambda: "#\n" * 2**20, "not valid JSON"),
    "marks.json": (
        load_config,
        lambda: json.dumps({"custom_gpu.name": "\u0301\u0316" * 30_000}),
        "at most 80",
    ),
    "tables.json": (load_profile, lambda: "[" + "{}," * 200_000 + "{}]", "200,000 keys and tables"),
    "lists.json": (load_profile, lambda: "[" + "[]," * 1_000_000 + "[]]", "2,000,000 values"),
    "details.json": (
        load_profile,
        lambda: json.dumps(PROFILE | {"details": {"a": [0] * 10**5}}),
        "100,000 keys",
    ),
    "config.json": (load_model, lambda: json.dumps({"_name_or_path": "a/" * 40_000}), "in one string"),
    "lines.csv": (load_lengths, lambda: "1\n" * (2**20 + 1), "1,048,576 lines"),
    "line.csv": (load_lengths, lambda: "1," * 2**18, "262,144 characters"),
    "columns.csv": (load_lengths, lambda: "1," * 2000, "1,000 columns"),
    "distinct.csv": (load_lengths, lambda: numbered("{}.5\n", 250_001), "250,000 different"),
    "lengths.json": (load_lengths, lambda: "[1" + ",1" * 2_000_000 + "]", "2,000,000 values"),
    "cases.json": (load_cases, lambda: json.dumps([{}] * 5001), "limit of 5,000"),
    "keys.json": (load_cases, lambda: json.dumps(dict.fromkeys(range(201), 1)), "200 keys"),
    "measured.json": (load_cases, lambda: json.dumps({"measured": {"kl": 10**400}}), "100 digits"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_input_is_refused_with_its_limit(tmp_path, name):
    load, make, words = OVERSIZED[name]
    (tmp_path / name).write_text(make(), encoding="utf-8")
    with pytest.raises(InputError, match=words):
        load(tmp_path / name)


def test_yaml_with_anchors_and_a_merge_loads(tmp_path):
    (tmp_path / "a.yaml").write_text("<<: {steps: 50, seed: 1}\nseed: 2\ngpus: &n 32\nbatch_size: *n\n")
    assert load_config(tmp_path / "a.yaml").explicit == {"steps": 50, "seed": 2, "gpus": 32, "batch_size": 32}


def test_yaml_holds_a_profiles_details_and_a_long_list(tmp_path):
    terms = {"noise.weights_kl": 0.01, "noise.activations_kl": 0.01}
    knobs = {"profile": shipped_profile().model_dump() | {"terms": terms}, "response_lengths": [512] * 20_000}
    (tmp_path / "a.yaml").write_text(json.dumps(knobs, indent=2))
    assert load_config(tmp_path / "a.yaml").response_lengths.count == 20_000


@pytest.mark.slow
@pytest.mark.parametrize("name", ["result.json", "result.txt"])
def test_a_result_of_the_most_steps_loads(tmp_path, name):
    series = {f"series_{n}": [0.123456789012345] * 20_000 for n in range(30)}
    (tmp_path / name).write_text(json.dumps({"config": {"steps": 20_000}, "series": series}, indent=2))
    assert load_config(tmp_path / name) == Config(steps=20_000)


def test_a_large_file_of_broken_utf_16_is_no_text():
    with pytest.raises(InputError, match="not a text file"):
        decode(b"\xff\xfe" + b"\x01\xdc" * 2**21, "a")


def test_a_stray_byte_spoils_only_itself():
    assert decode(b"\xe9" + "x\u20ac".encode(), "a") == "\ufffdx\u20ac"
