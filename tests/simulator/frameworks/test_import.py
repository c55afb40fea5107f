import json
from pathlib import Path

import pytest

from halfbyte.simulator.catalogue.model_names import preset_for
from halfbyte.simulator.frameworks import import_launch
from halfbyte.simulator.frameworks.sources import find_on_disk, head_of, is_launch_file

FILES = Path(__file__).parent / "launch_files"
EXPECTED = json.loads((FILES / "expected.json").read_text())


def import_file(path):
    text = head_of(path.read_bytes(), path.name)
    assert is_launch_file(text)
    return import_launch(text, str(path), find_on_disk)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_launch_file_gives_what_it_states(name):
    imported, expected = import_file(FILES / name), EXPECTED[name]["config"]
    assert imported["framework"] == EXPECTED[name]["framework"]
    assert {knob: imported["config"].get(knob) for knob in expected} == expected | {
        "model": preset_for(expected["model"])
    }
    assert imported["missing"][:2] == ["gpu", "mean_response_tokens"]
    assert imported["unknown"] == imported["warnings"] == []
    for each in imported["read"]:
        line = Path(each["file"]).read_text().split("\n")[each["line"] - 1]
        assert each["key"].rpartition(".")[2] in line or each["file"].endswith("split.sh"), each
