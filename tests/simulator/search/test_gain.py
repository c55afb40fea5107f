"""The baseline that plans and reports use."""

import pytest
from pytest import approx

from halfbyte.simulator import Config
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.search import split_gain
from halfbyte.simulator.search.gain import best_synchronous_bf16

pytestmark = pytest.mark.slow

SMALL = Config(steps=40, batch_size=16, group_size=4)


def test_a_gain_over_the_best_synchronous_bf16_is_asynchrony_times_precision():
    config = SMALL.replace(off_policy=3, rollout_format="mxfp8", kv_format="fp8", cuda_graphs=False)
    split = split_gain(predict(config))
    baseline = split["baseline"]
    assert {"off_policy": 0, "rollout_format": "bf16", "kv_format": "bf16", "gpus": 16}.items() <= baseline[
        "config"
    ].items()
    plain = [predict(SMALL.replace(placement="colocated", sampler_tp=tp)).summary for tp in (1, 2, 4, 8)]
    assert baseline["summary"]["tokens_per_s"] >= 0.98 * max(each["tokens_per_s"] for each in plain)
    assert split["total"]["ratio"] == approx(split["asynchrony"]["ratio"] * split["precision"]["ratio"])
    in_bf16 = predict(config.replace(rollout_format="bf16", kv_format="bf16")).summary
    assert split["asynchrony"]["ratio"] == in_bf16["tokens_per_s"] / baseline["summary"]["tokens_per_s"]


def test_there_is_no_baseline_where_bf16_does_not_fit():
    assert best_synchronous_bf16(SMALL.replace(model="deepseek-v3", gpus=4), shipped_profile()) is None
