import json

import pytest

from halfbyte.simulator import Config, InputError, make_link, parse_link, simulate
from halfbyte.simulator.catalogue.gpus import BANDWIDTH_SHARE, COMPUTE_SHARE
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.profile import MeasuredGpu, shipped_profile
from tests.simulator.custom_files import CARD, GPU, LENGTHS, QWEN3_MOE


def profile_with(**card):
    return shipped_profile().model_copy(
        update={"gpu": MeasuredGpu(**card) if card else None, "details": None}
    )


def summary(profile=None, **knobs):
    return simulate(Config(steps=12, rollout_format="fp8", **knobs), profile)["summary"]


def test_a_presets_figures_give_the_presets_result():
    assert summary(custom_gpu=describe_schema()["gpu_presets"]["h20"]) == summary(gpu="h20")


def test_figures_take_units_and_one_can_be_changed_alone():
    typed = {
        "Name": "My card",
        "memory-gib": "96 GB",
        "memory_tb_per_s": "1800 GB/s",
        "bf16_tflops": "0.5 PFLOPS",
    }
    assert Config(gpu=typed) == Config(custom_gpu=GPU)
    smaller = Config(gpu=GPU).replace(**{"custom_gpu.memory_gib": 24})
    assert smaller == Config(custom_gpu=GPU | {"memory_gib": 24})
    assert smaller.gpus > Config(gpu=GPU).gpus


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"memory_gib": 80}, "lacks memory_tb_per_s, bf16_tflops"),
        (GPU | {"memory_tb_per_s": 3350}, "memory_tb_per_s can't be 3350"),
        (GPU | {"name": "\x1b[2J"}, "one line"),
        ("h100", "Give a table of name, memory_gib"),
    ],
)
def test_bad_figures_are_explained(table, words):
    with pytest.raises(InputError, match=words) as caught:
        Config(custom_gpu=table)
    assert caught.value.knob == "custom_gpu"


def test_a_card_that_attains_just_the_usual_shares_runs_like_its_preset():
    card = CARD | {
        "memory_tb_per_s": 3.35 * BANDWIDTH_SHARE,
        "bf16_tflops": 989 * COMPUTE_SHARE,
        "fp8_tflops": 1979 * COMPUTE_SHARE,
    }
    assert summary(profile_with(**card), gpu="local") == pytest.approx(summary(gpu="h100"))


def test_an_unknown_card_sets_the_cluster_size_and_says_that_its_links_are_assumed():
    result = simulate(
        Config(gpu="local", steps=4), profile_with(**CARD | {"name": "RTX 4090", "memory_gib": 24})
    )
    assert result["config"]["gpus"] == 32
    assert "can't measure its links" in " ".join(result["warnings"])


@pytest.mark.parametrize("profile", [None, profile_with()], ids=["shipped", "made on a CPU"])
def test_the_local_card_needs_a_profile_that_has_one(profile):
    with pytest.raises(InputError, match="profile in use has none") as caught:
        simulate(Config(gpu="local"), profile)
    assert caught.value.knob == "gpu"


def test_a_result_on_the_local_card_is_input_without_its_profile_and_a_link_needs_no_figures():
    profile = profile_with(**CARD)
    result = simulate(Config(gpu="local", steps=8), profile)
    assert simulate(Config(**result["config"]))["summary"] == result["summary"]
    link = make_link(Config(gpu="local", steps=8).with_local_gpu(profile), profile)
    assert "custom_gpu" not in link
    assert simulate(*parse_link(link)[:2])["summary"] == result["summary"]


def test_all_three_survive_json_and_can_key_a_cache():
    config = Config(model=QWEN3_MOE, gpu=GPU, response_lengths=LENGTHS, steps=8)
    result = simulate(config)
    assert json.loads(json.dumps(result["config"])) == result["config"]
    assert simulate(Config(**result["config"]))["summary"] == result["summary"]
    assert len({config, Config(**config.model_dump()), config.replace(seed=1)}) == 2
