import json
from pathlib import Path

import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.catalogue.gpus import GPUS
from halfbyte.simulator.catalogue.models import MODELS
from halfbyte.simulator.config.relevance import inactive_knobs
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.throughput.shortage import find_shortage

KNOBS = [knob for knob in describe_schema()["knobs"] if knob["type"] != "object"]


def test_version_1_defaults_are_frozen():
    frozen = json.loads((Path(__file__).parents[1] / "saved" / "defaults_v1.json").read_text())
    assert Config().model_dump(include=set(frozen)) == frozen


@pytest.mark.parametrize(
    ("knobs", "follows"),
    [
        ({"model": "deepseek-v3"}, {"gpus": 128, "sampler_gpus": 32}),
        ({"model": "kimi-k2", "gpu": "h100"}, {"gpus": 512}),
        ({"model": "qwen2.5-1.5b"}, {"gpus": 16}),
        ({"gpus": 2}, {"sampler_gpus": 1}),
        ({"horizon": 1000}, {"mean_response_tokens": 500}),
        ({"sync_interval": 8}, {"off_policy": 7}),
        ({"placement": "colocated"}, {"off_policy": 0}),
        ({"horizon": 1000, "mean_response_tokens": None}, {"mean_response_tokens": 500}),
    ],
)
def test_knobs_that_are_left_out_follow(knobs, follows):
    assert Config(**knobs).model_dump(include=set(follows)) == follows


def test_replace_lets_followers_move_but_not_what_was_set():
    assert Config().replace(horizon=2048).mean_response_tokens == 1024
    assert Config(mean_response_tokens=700).replace(horizon=2048).mean_response_tokens == 700


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_model_runs_on_every_gpu_with_nothing_else_set(model):
    for gpu in GPUS:
        run = predict(Config(model=model, gpu=gpu, steps=2))
        assert run.summary["tokens_per_s"] > 0, gpu
        assert find_shortage(run.config, run.layout.trainer) is None, gpu


# A setting in which nearly every knob has something to act on.
LIVE = Config(
    model="glm-4.5-air",
    rollout_format="nvfp4",
    train_format="nvfp4",
    turns=2,
    off_policy=3,
    steps=20,
    max_concurrent=64,
)


@pytest.mark.slow
@pytest.mark.parametrize("knob", KNOBS, ids=lambda knob: knob["name"])
def test_every_value_of_every_knob_changes_the_result(knob):
    offer = inactive_knobs(LIVE).get(knob["name"], {"fix": {}})  # No one format has every correction.
    live = LIVE.replace(**offer["fix"])
    now = simulate(live)["config"][knob["name"]]
    if "choices" in knob:
        values = knob["choices"]
    elif knob["type"] == "boolean":
        values = [False, True]
    elif knob["name"] == "bf16_layers":
        values = ["", "3", "3,7"]
    elif now is None:
        values = [None, knob["stops"][0]]
    else:
        half = now // 2 if knob["type"] == "integer" else now / 2
        values = [now, half if half >= max(knob["minimum"], 1e-9) else now + 1]
    summaries = {json.dumps(simulate(live.replace(**{knob["name"]: value}))["summary"]) for value in values}
    assert len(summaries) == len(values)


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"of_policy": 2}, "Did you mean off_policy?"),
        ({"zzz": 2}, "Remove it. The knobs are "),
        ({"rollout_format": "nvpf4"}, "Did you mean nvfp4?"),
        ({"gpu": ["b200"]}, "gpu can't be a list. Choose from a100"),
        ({"off_policy": -1}, "whole number from 0 to 256"),
        ({"off_policy": 1.5}, "whole number"),
        ({"steps": True}, "steps can't be true"),
        ({"learning_rate": float("nan")}, "learning_rate can't be nan"),
        ({"four_over_six": "maybe"}, "Give true or false"),
        ({"horizon": "long", "gpus": 8}, "horizon can't be 'long'"),
    ],
)
def test_a_bad_value_is_explained(knobs, words):
    with pytest.raises(InputError) as caught:
        Config(**knobs)
    assert words in str(caught.value)
    assert caught.value.knob == next(iter(knobs))


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"sync_interval": 4, "off_policy": 1}, "would stall"),
        ({"sync_interval": 4, "off_policy": 1, "staleness_rule": "drop"}, "would stall"),
        ({"staleness_rule": "queue", "off_policy": 0}, "no room"),
        ({"gpus": 1, "model": "qwen3-8b"}, "a GPU for each side"),
        ({"gpus": 8, "sampler_gpus": 8}, "none to train"),
        ({"sampler_tp": 8}, "only 4 sample"),
        ({"mean_response_tokens": 9000}, "cuts every completion at 8,192"),
        ({"minibatches": 64}, "only 32 prompts"),
        ({"model": "deepseek-v3", "gpus": 8}, "doesn't fit"),
        ({"model": "qwen3-235b-a22b", "sampler_tp": 1}, "doesn't fit"),
    ],
)
def test_a_conflict_is_refused_with_a_fix_that_works(knobs, words):
    config = Config(**{"steps": 1} | knobs)
    with pytest.raises(InputError, match=words) as caught:
        simulate(config)
    assert simulate(config.replace(**caught.value.fix))["summary"]["tokens_per_s"] > 0


def test_samplers_that_flood_the_trainer_are_stopped_early(monkeypatch):
    monkeypatch.setattr("halfbyte.simulator.throughput.timing.MAX_EVENTS", 4_000_000)
    config = Config(staleness_rule="queue", gpus=512, sampler_gpus=511, horizon=16, prompt_tokens=1)
    with pytest.raises(InputError, match="much more than is trained") as caught:
        simulate(config)
    assert simulate(config.replace(**caught.value.fix))["summary"]["tokens_per_s"] > 0


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"sampler_gpus": 5, "sampler_tp": 2}, "leave 1 of the sampler GPUs idle"),
        ({"sampler_tp": 3}, "sampler_tp=4, the nearest that runs"),
        ({"gpus": 2}, "would offload"),
        ({"gpu": "h100", "rollout_format": "mxfp8"}, "MXFP8 is emulated"),
        ({"gpu": "rubin"}, "announced"),
        ({"length_growth": 3}, "to the horizon"),
        ({"off_policy": 16}, "too short"),
        ({"off_policy": 24, "steps": 100}, "no longer binds"),
        ({"staleness_rule": "drop"}, "tokens are dropped"),
        ({"staleness_rule": "queue"}, "tokens lag by up to"),
        ({"group_size": 1}, "the run learns nothing"),
    ],
)
def test_a_doubtful_setting_runs_with_a_warning(knobs, words):
    assert words in " ".join(simulate(Config(**{"steps": 20} | knobs))["warnings"])
    assert words not in " ".join(simulate(Config(steps=20))["warnings"])


def test_an_inactive_knob_becomes_active_under_its_offer():
    for base in (
        Config(steps=4),
        Config(steps=4, model="qwen3-8b", placement="colocated", bf16_last_fraction=1),
    ):
        inactive = simulate(base)["inactive_knobs"]
        assert {"bf16_shared_experts", "backward", "turn_wait_s"} <= set(inactive)
        for knob, entry in inactive.items():
            assert knob not in simulate(base.replace(**entry["fix"]))["inactive_knobs"]
