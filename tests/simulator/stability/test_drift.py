import numpy as np
import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.stability.constants import CONSTANTS
from halfbyte.simulator.stability.drift import empty_ensemble, evolve, simulate_drift
from halfbyte.simulator.stability.dynamics import Dynamics, many_runs, typical_run


def one_quiet_run(gain, steps=20_000):
    flat, one = np.ones(steps), np.ones(1)
    dynamics = Dynamics(
        gain * flat, 0.01 * flat, one, one, np.zeros((steps, 1), np.float32), 0.1, 6.0, 0.3, 0.8
    )
    ensemble = empty_ensemble(dynamics)
    return evolve(dynamics, 1.0, ensemble), ensemble


def stability(level, steps=400):
    prediction = predict(Config(steps=4))
    config, mismatch = Config(steps=steps), prediction.mismatch._replace(kl=np.full(steps, level))
    typical = typical_run(config, mismatch, {"floor": mismatch.kl}, np.full(steps, 4096), CONSTANTS)
    return simulate_drift(many_runs(typical, config, mismatch, CONSTANTS.drift))


def test_drift_rests_where_growth_equals_correction():
    # 0.016 (1 + d) = 0.1 d / (1 + d) at d = 1/4.
    collapsed, ensemble = one_quiet_run(0.016)
    assert collapsed == 0
    assert ensemble.drift[-1, 0] == pytest.approx(0.25)


def test_without_noise_the_edge_is_a_quarter_of_the_capacity():
    assert [one_quiet_run(gain)[0] for gain in (0.0249, 0.0251)] == [0, 1]


def test_collapse_is_the_first_step_under_half_of_the_peak():
    _, ensemble = one_quiet_run(0.04)
    reward = ensemble.reward[:, 0]
    assert ensemble.collapse_step[0] == 1 + np.argmax(reward < np.maximum.accumulate(reward) / 2)


def test_half_of_the_runs_collapse_at_the_critical_mismatch():
    critical = 0.002 * stability(0.002).critical_ratio
    assert stability(0.99 * critical).collapse_risk < 0.5 <= stability(1.01 * critical).collapse_risk
    assert 0.05 < stability(0.85 * critical).collapse_risk < 0.4


def test_a_longer_run_begins_like_a_shorter_one_and_risks_more():
    level = 0.002 * stability(0.002).critical_ratio
    short, long = stability(level, 400), stability(level, 800)
    assert long.series["reward"][:400].tolist() == short.series["reward"].tolist()
    assert long.collapse_risk > short.collapse_risk


def test_long_noisy_updates_cost_reward_without_any_mismatch():
    def ceiling(**knobs):
        config = Config(off_policy=0, steps=5, **knobs)
        found = predict(config)
        lengths = found.timing.series["mean_response_tokens"]
        return typical_run(
            config, found.mismatch, found.weighted_kl_by_step, lengths, CONSTANTS
        ).reward_ceiling

    assert ceiling() == pytest.approx(CONSTANTS.reward.reward_ceiling, abs=0.005)
    assert ceiling(learning_rate=1e-5) < ceiling() - 0.1
    assert ceiling(learning_rate=1e-5, batch_size=256) > ceiling(learning_rate=1e-5) + 0.1
    assert ceiling(learning_rate=1e-5, optimizer="sgd") < ceiling(learning_rate=1e-5)
