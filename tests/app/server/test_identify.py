"""A dropped file is told by its content, whatever it is called."""

import gzip
import json
from pathlib import Path

import pytest

from halfbyte.app.server.routes.identify import identify_file
from halfbyte.simulator.profile import shipped_profile
from tests.simulator.custom_files import QWEN3_MOE
from tests.simulator.logs.made_up import SAMPLES

LAUNCH_FILES = Path(__file__).parents[2] / "simulator" / "frameworks" / "launch_files"
COLUMN = "\n".join(map(str, range(900, 1000)))
TEXTS = [
    ("model", json.dumps(QWEN3_MOE, indent=2)),
    ("profile", shipped_profile().model_dump_json()),
    ("profile", shipped_profile().model_dump_json()[:2000]),
    ("lengths", COLUMN),
    ("lengths", "Lengths from run 7\ntokens\n812\n90\n"),
    ("lengths", f"response_length\n{COLUMN}"),
    ("lengths", "id,prompt_tokens,response_length\na,10,812\nb,12,4096\n"),
    ("lengths", "[812, 4096, 1530]"),
    ("log", "train_s\n70\n"),
    ("log", "step,mean_response_tokens\n1,900\n2,950\n"),
    ("log", "step,step_time_s,response_length\n1,90,900\n2,95,950\n"),
    ("log", "run,step,kl\na,1,0.1\nb,1,0.2\n"),
    ("launch", "python -m verl.trainer.main_ppo data.train_batch_size=64"),
    ("knobs", "off_policy: 4\nmodel: qwen3-8b\n"),
    ("knobs", '{"summary": {}, "config": {"off_policy": 4}, "profile": {"terms": {}}}'),
    ("unknown", "Notes on the run of 3 May."),
    ("unknown", ""),
]


def samples(folder):
    return [path for path in folder.iterdir() if path.is_file() and path.suffix not in (".json", "")]


@pytest.mark.parametrize(("kind", "text"), TEXTS, ids=[kind for kind, _ in TEXTS])
def test_a_text_is_told_in_any_encoding_and_with_any_line_ends(kind, text):
    for content in (text.encode(), text.replace("\n", "\r\n").encode("utf-16"), text.encode("utf-8-sig")):
        assert identify_file(content, "file")["kind"] == kind


@pytest.mark.parametrize(("kind", "folder"), [("launch", LAUNCH_FILES), ("log", SAMPLES)])
def test_every_sample_is_told_without_its_name(kind, folder):
    kinds = {path.name: identify_file(path.read_bytes(), "file")["kind"] for path in samples(folder)}
    assert len(kinds) > 5 and kinds == dict.fromkeys(kinds, kind)


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        ("log", "step:1 - timing_s/step:90.5\n"),
        ("launch", "python -m verl.trainer.main_ppo trainer.nnodes=1"),
    ],
)
def test_what_tells_a_file_may_come_late(kind, ending):
    assert identify_file(("12:00 loading weights\n" * 10_000 + ending).encode(), "file")["kind"] == kind


def test_gzip_is_a_log_and_other_binary_files_are_unknown():
    assert identify_file(gzip.compress(b"train_s\n70\n"), "file")["kind"] == "log"
    assert identify_file(b"\x89PNG\0\0\0\rIHDR", "file")["kind"] == "unknown"
