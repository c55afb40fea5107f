import pytest

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.search import stream_map
from halfbyte.simulator.search.stability_map import AXES, MOST_TICKS, make_axis
from halfbyte.simulator.throughput.layout import plan_layout

SMALL = Config(steps=40, batch_size=8, group_size=4)


def knobs_at(head, cell):
    return head["x"]["ticks"][cell["column"]]["knobs"] | head["y"]["ticks"][cell["row"]]["knobs"]


def test_by_default_it_is_lag_against_precision_and_each_cell_is_what_simulate_gives():
    head, *cells = stream_map(SMALL)
    own = simulate(SMALL)["summary"]
    assert len(cells) == len(head["x"]["ticks"]) * len(head["y"]["ticks"]) > 100
    for cell in cells[::17]:
        knobs = knobs_at(head, cell)
        assert knobs.keys() == {"off_policy", "rollout_format", "train_format"}
        assert knobs["rollout_format"] == knobs["train_format"]
        summary = simulate(SMALL.replace(**knobs))["summary"]
        assert all(
            cell[name] == summary[name] for name in ("tokens_per_s", "stability_margin", "collapse_risk")
        )
        assert cell["difference"]["ratio"] == summary["tokens_per_s"] / own["tokens_per_s"]


@pytest.mark.parametrize("name", AXES)
def test_any_knob_is_an_axis_with_the_present_setting_on_it(name):
    config = Config(off_policy=7, gpus=24, learning_rate=1.23e-6, rollout_format="nvfp4", seed=99)
    axis = make_axis(name, config)
    assert 2 <= len({tick["label"] for tick in axis["ticks"]}) == len(axis["ticks"]) <= MOST_TICKS
    present = config.model_dump() | plan_layout(config).knobs
    is_set = present.get(name, True) is not None
    assert sum(tick["knobs"].items() <= present.items() for tick in axis["ticks"]) == is_set
    for tick in axis["ticks"]:
        assert config.replace(**tick["knobs"]).explicit.items() >= tick["knobs"].items()


def test_a_refused_cell_carries_its_reason():
    head, *cells = stream_map(SMALL, x="off_policy", y="staleness_rule")
    refused = [(knobs_at(head, cell), cell["refusal"]) for cell in cells if "refusal" in cell]
    assert [knobs for knobs, _ in refused] == [{"off_policy": 0, "staleness_rule": "queue"}]
    assert "no room" in refused[0][1]


def test_it_says_what_is_emulated_inactive_or_out_of_memory():
    head, *cells = stream_map(SMALL.replace(gpu="h100", offload=False), x="sampler_gpus", y="four_over_six")
    assert head["notes"] == ["Four Over Six has no effect here. Only NVFP4 has this choice."]
    assert cells[0]["trainer_fits"] and not cells[-1]["trainer_fits"]
    labels = {tick["label"] for tick in make_axis("precision", Config(gpu="h100"))["ticks"]}
    assert {"FP8", "NVFP4*", "NVFP4 W4A16"} < labels


def test_a_large_run_is_timed_on_a_window_and_says_so():
    config = Config(batch_size=128, gpus=64, steps=300)
    _, cell, *_ = stream_map(config, x="routing_replay", y="optimizer")
    assert not cell["in_full"]
    assert cell["tokens_per_s"] == pytest.approx(simulate(config)["summary"]["tokens_per_s"], rel=0.03)


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        ("precision", "train_format", "Both axes would set train_format"),
        ("of_policy", "gpus", "Did you mean off_policy"),
        ("custom_model", "gpus", "no axis"),
    ],
)
def test_bad_axes_are_explained(x, y, words):
    with pytest.raises(InputError, match=words):
        next(stream_map(SMALL, x=x, y=y))
