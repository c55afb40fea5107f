"""Tuning finds constants that were hidden in made-up cases, and a fold sees nothing of what it predicts."""

from copy import deepcopy

import numpy as np
import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.catalogue.cases import Case
from halfbyte.simulator.data import tuned_part
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.stability.constants import DRIFT_NAMES, Constants
from halfbyte.simulator.stability.forecast import Forecast
from halfbyte.simulator.stability.load import log_load
from halfbyte.simulator.stability.mismatch import no_lag
from halfbyte.simulator.throughput.stack import StackConstants
from halfbyte.simulator.tuning.held_out import cross_validate, list_regressions
from halfbyte.simulator.tuning.stability import tune_stability
from halfbyte.simulator.tuning.time import time_under, tune_stacks
from halfbyte.simulator.validation.published import read_run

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


def test_a_hidden_floor_and_a_hidden_factor_are_found():
    hidden = Constants().with_values({"engine_kl": 0.002, "none_factor": 8.0, "capacity_kl": 0.005})
    rng, runs = np.random.default_rng(0), []
    for study in range(40):
        stack = rng.normal(0, hidden.drift.stack_spread)
        for correction in ("none", "truncated") * 2:
            knobs = {"model": "qwen3-8b", "off_policy": 0, "importance_correction": correction}
            made = Forecast(Config(**knobs), shipped_profile(), no_lag(Config()), hidden)
            load = log_load(made.exposure, hidden) + stack + rng.normal(0, hidden.drift.run_spread)
            collapsed = bool(load > made.ensemble.critical(made.exposure, 400))
            measured = {"kl": made.mismatch.steady_kl, "collapsed": collapsed}
            runs.append(
                read_run(Case(id="run", study=study, config=knobs, measured=measured), shipped_profile())
            )

    found = tune_stability(runs, Constants())
    doubts = dict(zip(DRIFT_NAMES, np.exp(np.linalg.norm(found.scatter, axis=1)), strict=True))
    assert found.mismatch.engine_kl == pytest.approx(0.002, rel=0.03)
    assert abs(np.log(found.drift.none_factor / 8)) < 2 * np.log(doubts["none_factor"])
    assert doubts["none_factor"] < 1.6
    assert (found.drift.gspo_factor, doubts["gspo_factor"]) == pytest.approx(
        (1, 2), rel=0.03
    )  # No run used it.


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


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("time", ["held_out", "runs", "step_time_s"]),
        ("decode", ["held_out", "tpot_ms"]),
        ("sync", ["held_out", "sync_s"]),
        ("stability", ["figures", "by_study", "brier"]),
    ],
)
def test_a_refit_that_predicts_worse_is_caught(model, keys):
    shipped = tuned_part(model)
    figure = worse = deepcopy(shipped)
    for key in keys:
        figure = figure[key]
    figure["value"] *= 1.2
    assert [figure["label"] in line for line in list_regressions(shipped, worse)] == [True]
    assert not list(list_regressions(worse, shipped))
