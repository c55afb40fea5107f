import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.simulator import Config
from halfbyte.simulator.catalogue.cases import Case, part_cases
from halfbyte.simulator.data import tuned_part
from halfbyte.simulator.throughput.sampler import Sampler
from halfbyte.simulator.throughput.sync import SyncConstants
from halfbyte.simulator.tuning.parts import Tuner
from halfbyte.simulator.validation.parts import PARTS, predict_part, score_parts
from halfbyte.simulator.validation.report import validate
from halfbyte.simulator.validation.scoring import Outcome

RATE = "output_tokens_per_s_per_gpu"
KNOBS = {"model": "qwen3-8b", "sampler_tp": 2, "prompt_tokens": 1000, "mean_response_tokens": 500}


def decode_case(config=KNOBS, study="", **load):
    return Case(id="mine", study=study, part="decode", config=config, load=load, measured={RATE: 100})


def test_a_closed_loop_is_its_iterations_and_prefills():
    sampler = Sampler(Config(**KNOBS), 2)
    iteration_s = sampler.decode_s(np.array([8.0]))[0] + 8 * 1250 * sampler.decode_s_per_pair()
    prefill_s = 1000 * sampler.prefill_s_per_token() + 1000**2 / 2 * sampler.prefill_s_per_pair()
    expected = 8 * 500 / (500 * iteration_s + 8 * prefill_s) / 2
    assert predict_part(decode_case(concurrency=8))[RATE] == pytest.approx(expected)


def test_a_full_cache_and_a_tail_both_lower_the_rate():
    cases = [
        decode_case(KNOBS | {"kv_memory_fraction": 0.1}, requests=256),
        decode_case(requests=256, variable_lengths=True),
        decode_case(requests=256),
    ]
    cramped, mixed, plain = (predict_part(case)[RATE] for case in cases)
    assert max(cramped, mixed) < plain


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (decode_case(), "load.concurrency"),
        (decode_case(concurrency="many"), "'concurrency'"),
        (decode_case(requests=0), "'requests'"),
        (decode_case({"model": "kimi-k2", "sampler_tp": 1}, concurrency=1), "doesn't fit"),
        (
            Case(id="a", part="sync", config={"gpus": 8, "sampler_gpus": 8}, measured={"sync_s": 1}),
            "none to train",
        ),
    ],
)
def test_a_case_that_cannot_run_is_a_miss(case, words):
    report = validate([case])
    assert words in report["cases"][0]["refusal"]
    assert [score["value"] for score in report["parts"][case.part].values()] == [None]


def test_a_long_study_counts_once():
    rates = [("long", 200)] * 9 + [("short", 110), ("other", 80)]
    score = score_parts([Outcome(decode_case(study=study), {RATE: rate}) for study, rate in rates])["decode"][
        RATE
    ]
    assert (score["value"], score["count"], score["studies"]["long"]["value"]) == (pytest.approx(0.2), 11, 1)


def test_the_command_prints_each_study(tmp_path):
    path = tmp_path / "cases.json"
    path.write_text(json.dumps([decode_case(study="[red]ours", concurrency=4).model_dump()]))
    printed = CliRunner().invoke(app, ["validate", str(path)]).stdout
    assert "Decode rate, median error" in printed
    assert "[red]ours" in printed


@pytest.mark.parametrize(("part", "field", "limit"), [("decode", RATE, 0.15), ("sync", "sync_s", 1.8)])
def test_shipped_constants_predict_their_cases_no_worse_than_held_out_ones(part, field, limit):
    report = validate(part_cases(part))
    assert report["refused"] == 0
    assert report["parts"][part][field]["value"] < tuned_part(part)["held_out"][field]["value"] < limit


def test_tuning_finds_a_hidden_constant():
    cases = part_cases("sync")
    tuner, hidden = Tuner(PARTS["sync"], cases), replace(SyncConstants(), fsdp_link_share=0.05)
    made_up = [case.model_copy(update={"measured": tuner.predict(case, hidden)}) for case in cases]
    assert tuner.tune(made_up, SyncConstants(), rounds=3).fsdp_link_share == pytest.approx(0.05, rel=0.1)
