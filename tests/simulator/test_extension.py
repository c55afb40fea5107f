"""A format, a GPU and a knob each take one declaration, which every tool then follows."""

import json
import subprocess
import sys

import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.config import KNOBS, STABILITY_KNOBS
from halfbyte.simulator.throughput.costs import estimate_costs
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.timing import time_with_costs

# By file: the text to look for, and what to write after it.
ADDITIONS = {
    "catalogue/formats.py": (
        "FORMATS = {\n",
        '"e3m2": Format("E3M2", 0.78, "e3m2", "e3m2", "FP8", stand_in="mxfp8"),\n'
        '"e2m3": Format("E2M3", 0.78, "e2m3", "e2m3", "FP8"),\n',
    ),
    "catalogue/gpus.py": (
        "GPUS = {\n",
        '"x1": Gpu("X1", 200, 6, 1500, 3000, None, 450, 50, 8, node_gpus=4),\n',
    ),
    "config/groups/stabilizers.py": (
        "class StabilizerKnobs(PrecisionKnobs):\n",
        '    new_switch: bool = stabilizer("New", "Help.", inactive=[DENSE]).field(False)\n'
        '    new_size: int = stabilizer("Size", "Help.", bounds=(1, 9), stops=(1, 2, 4, 8)).field(4)\n',
    ),
}
PROGRAM = """
import json, sys
from importlib.machinery import SourceFileLoader

def get_code(self, name, unchanged=SourceFileLoader.get_code):
    for file, (place, addition) in json.loads(sys.argv[1]).items():
        if self.path.endswith(file):
            return compile(self.get_source(name).replace(place, place + addition), self.path, "exec")
    return unchanged(self, name)

SourceFileLoader.get_code = get_code

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.frameworks.export import export
from halfbyte.simulator.profile import parse_profile, shipped_profile
from halfbyte.simulator.search import search
from halfbyte.simulator.search.space import Space
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.why import explain
from halfbyte.simulator.why.changes import candidate_changes

start = Config(gpu="x1", steps=8, batch_size=4, group_size=2)
new = start.replace(rollout_format="e3m2", train_format="e3m2", new_switch=True)
unmeasured = start.replace(rollout_format="e2m3", train_format="e2m3")
refusals = []
for tool in (simulate, search, explain):
    try:
        tool(unmeasured)
    except InputError as error:
        refusals.append(str(error))
shipped = shipped_profile().model_dump()
terms = {name.replace("mxfp8", "e2m3"): value for name, value in shipped["terms"].items()}
print(json.dumps({
    "schema": {knob["name"]: knob for knob in describe_schema()["knobs"]},
    "new": simulate(new),
    "stand_in": simulate(new.replace(rollout_format="mxfp8", train_format="mxfp8")),
    "calibrated": simulate(unmeasured, parse_profile(shipped | {"terms": terms})),
    "dense": simulate(new.replace(model="qwen3-8b")),
    "refusals": refusals,
    "searched": Space(start).choices.free,
    "best": search(new, only={"rollout_format": ["e3m2", "e2m3"]}, trials=12)["best"]["config"],
    "candidates": candidate_changes(start, plan_layout(start), research=True),
    "why": explain(new),
    "unsupported": [export(new, name)["unsupported"] for name in ("verl", "nemo-rl", "miles")],
}))
"""


@pytest.fixture(scope="module")
def extended():
    """What the tools answer in a process whose source has the additions."""
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM, json.dumps(ADDITIONS)], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.slow
def test_a_new_format_takes_its_stand_ins_errors_and_says_so(extended):
    new, stand_in = extended["new"], extended["stand_in"]
    assert new["summary"]["kl"] == pytest.approx(stand_in["summary"]["kl"], rel=0.02)
    assert any("those of mxfp8 stand in" in warning for warning in new["warnings"])


def test_a_format_without_a_stand_in_is_refused_until_it_is_calibrated(extended):
    assert ["calibrate --full --formats e2m3" in refusal for refusal in extended["refusals"]] == [True] * 3
    assert extended["calibrated"]["summary"]["kl"] == pytest.approx(
        extended["new"]["summary"]["kl"], rel=0.02
    )


def test_the_schema_lists_the_additions(extended):
    schema = extended["schema"]
    assert "e3m2" in schema["train_format"]["choices"]
    assert "x1" in schema["gpu"]["choices"]
    assert schema["new_switch"]["group"] == "Stabilizers"


def test_search_and_why_try_the_additions(extended):
    assert extended["searched"]["new_switch"] == [False, True]
    assert extended["searched"]["new_size"] == [1, 2, 4, 8]
    assert extended["best"]["rollout_format"] == "e3m2"
    for change in ({"new_switch": True}, {"new_size": 2}, {"new_size": 8}, {"rollout_format": "e3m2"}):
        assert change in extended["candidates"]
    assert extended["why"]["memory"]["gpu_gib"] == 200


def test_a_new_knob_is_inactive_where_it_says(extended):
    assert "new_switch" not in extended["new"]["inactive_knobs"]
    assert extended["dense"]["inactive_knobs"]["new_switch"]["reason"] == "Qwen3-8B has no router."


def test_exports_list_the_additions_as_unsupported(extended):
    assert all({"new_switch", "rollout_format"} <= set(knobs) for knobs in extended["unsupported"])


@pytest.mark.parametrize("name", sorted(STABILITY_KNOBS))
def test_a_knob_that_claims_not_to_affect_timing_does_not(name):
    def timed(value):
        config = Config(steps=8, batch_size=4, rollout_format="mxfp4", **{name: value})
        layout = plan_layout(config)
        return time_with_costs(config, layout, estimate_costs(config, layout)).summary

    first, *others = map(timed, KNOBS[name].values)
    assert others == [first] * len(others)
