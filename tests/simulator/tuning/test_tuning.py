"""Tuning finds constants that were hidden in made-up cases, and a fold sees nothing of what it predicts."""

from dataclasses import replace

import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.catalogue.cases import Case
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.stability.constants import CONSTANTS
from halfbyte.simulator.throughput.stack import StackConstants
from halfbyte.simulator.tuning.held_out import cross_validate
from halfbyte.simulator.tuning.stability import Run, tune_stability
from halfbyte.simulator.tuning.time import time_under, tune_stacks

pytestmark = pytest.mark.slow


def test_a_hidden_layer_latency_is_found():
    hidden = StackConstants(layer_s=150e-6)
    cases = []
    for model in ("qwen2.5-1.5b", "qwen3-8b", "qwen3-30b-a3b"):
        for batch_size in (2, 8, 128):
            knobs = {"model": model, "batch_size": batch_size, "off_policy": 0, "steps": 16}
            seconds = time_under(Config(**knobs), hidden).summary["generation_s"]
            cases.append(
                Case(
                    id=model, study=f"{model} {batch_size}", config=knobs, measured={"generation_s": seconds}
                )
            )
    stacks, _ = tune_stacks(cases, {"generic": StackConstants()}, rounds=1)
    assert stacks["generic"].layer_s == pytest.approx(150e-6, rel=0.3)


def test_a_hidden_floor_and_gain_are_found():
    hidden = CONSTANTS._replace(
        mismatch=replace(CONSTANTS.mismatch, engine_kl=0.002), drift=replace(CONSTANTS.drift, gain=3.0)
    )
    runs = []
    for model in ("qwen3-8b", "qwen3-30b-a3b"):
        for rate in (1e-7, 1e-6, 2e-6):
            knobs = {"model": model, "learning_rate": rate, "batch_size": 4, "off_policy": 0}
            made = predict(Config(**knobs), constants=hidden)
            step = made.summary["collapse_step"]
            measured = {"kl": made.summary["kl"], "collapsed": step is not None, "collapse_step": step}
            runs.append(Run(Case(id=model, config=knobs, measured=measured), made.config, made.timing))

    found = tune_stability(runs, CONSTANTS)
    assert found.mismatch.engine_kl == pytest.approx(0.002, rel=0.03)
    for run in runs:
        step = predict(run.config, timing=run.timing, constants=found).summary["collapse_step"]
        assert step == (
            run.case.measured["collapse_step"] and pytest.approx(run.case.value("collapse_step"), rel=0.25)
        )


def test_a_case_is_predicted_by_a_fit_without_its_group():
    cases = [Case(id=name, study=name[0], config={}, measured={"kl": 1}) for name in ("a1", "b1", "a2", "c1")]
    outcomes = cross_validate(
        cases, lambda case: case.study, lambda kept: [case.id for case in kept], lambda _, seen: seen
    )
    assert [outcome.predicted for outcome in outcomes] == [
        ["b1", "c1"],
        ["a1", "a2", "c1"],
        ["b1", "c1"],
        ["a1", "b1", "a2"],
    ]
