"""What must hold for any configuration."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from halfbyte.simulator import Config, InputError, make_link, parse_link, simulate
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.throughput.engine.state import ADMIT, QUEUE, columns
from tests.simulator.throughput.toy import finished_state, toy_clusters

pytestmark = pytest.mark.slow

KNOBS = [knob for knob in describe_schema()["knobs"] if knob["type"] != "object"]
# These multiply the work, so they stay small. All others range over their whole bounds.
SMALL = {"steps": 12, "batch_size": 6, "group_size": 4, "turns": 4, "max_concurrent": 12, "gpus": 64}
SMALL |= {"sampler_gpus": 16, "sampler_tp": 8, "minibatches": 3, "sync_interval": 4, "off_policy": 8}

thorough = settings(max_examples=250, suppress_health_check=list(HealthCheck))


def values_of(knob):
    if "choices" in knob:
        return st.sampled_from(knob["choices"])
    if knob["type"] == "boolean":
        return st.booleans()
    if knob["type"] == "string":  # A list of layers.
        return st.sampled_from(["", "0", "1,2"])
    numbers = st.integers if knob["type"] == "integer" else st.floats
    return numbers(knob["minimum"], SMALL.get(knob["name"], knob["maximum"]))


any_knobs = st.fixed_dictionaries(
    {
        knob["name"]: values_of(knob)
        for knob in KNOBS
        if knob["name"] in ("steps", "batch_size", "max_concurrent")
    },
    optional={
        knob["name"]: values_of(knob)
        for knob in KNOBS
        if knob["name"] not in ("steps", "batch_size", "max_concurrent")
    },
)


def unfinished_tokens(state):
    rollouts = columns(state.rollouts)
    total = rollouts["tokens"][rollouts["length_tokens"] > 0].sum()
    replicas = columns(state.replicas)
    # A running rollout's count is stored relative to its replica's iterations.
    return total + (replicas["running"] * replicas["iterations"]).sum()


@thorough
@given(toy_clusters())
def test_every_token_is_trained_filtered_dropped_or_still_held(cluster):
    state = finished_state(*cluster)
    run, groups = columns(state.runs)[0], columns(state.groups)
    held = unfinished_tokens(state) + groups["tokens"][groups["in_use"]].sum()
    trained = columns(state.steps)["tokens"].sum()
    assert run["generated_tokens"] == trained + run["filtered_tokens"] + run["dropped_tokens"] + held
    assert (columns(state.replicas)["cached_tokens"] <= state.rules.kv_capacity_tokens).all()


@thorough
@given(toy_clusters())
def test_admit_and_drop_never_exceed_off_policy(cluster):
    state = finished_state(*cluster)
    steps = columns(state.steps)
    if state.rules.staleness_rule != QUEUE:
        assert steps["max_staleness"].max() <= state.rules.off_policy
    if state.rules.staleness_rule == ADMIT:
        assert steps["total_dropped_tokens"][-1] == 0
    assert (steps["staleness_sum"] >= 0).all()
    assert (steps["staleness_sum"] <= steps["max_staleness"] * steps["tokens"]).all()


def follow_fixes(knobs):
    """The configuration that the offered fixes lead to, and its result."""
    for _ in range(8):
        try:
            return Config(**knobs), simulate(Config(**knobs))
        except InputError as error:
            if not error.fix:
                assert "More GPUs would not help" in str(error)
                reject()
            knobs = knobs | error.fix
    raise AssertionError(f"The fixes go in circles: {knobs}")


@settings(thorough, max_examples=150)
@given(any_knobs)
def test_the_offered_fixes_lead_to_a_result_with_sane_numbers(knobs):
    config, result = follow_fixes(knobs)
    json.dumps(result, allow_nan=False)
    summary, series = result["summary"], result["series"]
    assert summary["tokens_per_s"] > 0
    assert all(len(values) == config.steps for values in series.values())
    assert (np.diff(series["time_s"]) > 0).all()
    for share in [
        "sampler_utilization",
        "trainer_utilization",
        "dropped_share",
        "truncated_share",
        "final_reward",
    ]:
        assert 0 <= summary[share] <= 1
    assert summary["mean_staleness"] <= summary["max_staleness"]
    assert (
        (summary["stability_margin"] < 0)
        == (summary["collapse_risk"] >= 0.5)
        == bool(summary["collapse_step"])
    )
    again = simulate(Config(**result["config"]))
    # Only a stated mean of just half the horizon is then taken for a guess.
    is_half = result["config"]["mean_response_tokens"] == max(1, result["config"]["horizon"] / 2)
    is_lost = is_half and "mean_response_tokens" not in result["chosen"]
    ranged = () if is_lost else ("ranges", "unknowns", "gain", "verdict")
    for part in ("config", "summary", "series", "risk", *ranged):
        assert again[part] == result[part]


@settings(thorough, max_examples=40)
@given(any_knobs, st.data())
def test_a_knob_said_not_to_matter_does_not(knobs, data):
    config, result = follow_fixes(knobs)
    for knob in KNOBS:
        if inactive := result["inactive_knobs"].get(knob["name"]):
            moved = simulate(config.replace(**{knob["name"]: data.draw(values_of(knob))}))
            assert moved["summary"] == result["summary"], inactive["reason"]


@settings(thorough, max_examples=60)
@given(any_knobs)
def test_a_link_gives_back_exactly_the_knobs_that_were_set(knobs):
    assert parse_link(make_link(Config(**knobs))).config.explicit == knobs
