"""Find the constants marked `fitted` from published runs: `python -m benchmarks.fit [time|mismatch]`.

It prints them, to be copied into simulator/constants.py. Each is drawn toward a prior guess, since
the cases alone can't tell some of them apart.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import least_squares

from halfbyte.simulator import Config
from halfbyte.simulator.constants import MISMATCH, TIME
from halfbyte.simulator.costs import estimate_costs
from halfbyte.simulator.layout import plan_layout
from halfbyte.simulator.mismatch import estimate_mismatch
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.timing import time_run, time_with_costs

from .published import Summary, gap_errors, load_cases, time_errors

TIME_PRIORS = {
    "layer_latency_s": 110e-6,  # What Qwen's one-sequence decode rates on H20 leave after the weights' traffic.
    "sequence_overhead_s": 30e-6,
    "all_reduce_hop_s": 20e-6,
    "quantize_launch_s": 5e-6,
    "train_traffic_bytes": 100.0,
    "expert_traffic_factor": 3.0,
    "quantize_traffic_bytes": 30.0,
    "update_latency_s": 0.1,
}
MISMATCH_PRIORS = {"noise_kl": 0.004}
PRIOR_WEIGHT = 0.15  # Being e times off a prior costs as much as a 15% error in one case.

timing_of = cache(time_run)


def fit(priors: dict[str, float], errors: Callable[[dict[str, float]], list[float]]) -> None:
    def values(log_factors: np.ndarray) -> dict[str, float]:
        return {
            name: prior * math.exp(x) for (name, prior), x in zip(priors.items(), log_factors, strict=True)
        }

    def residuals(shifted: np.ndarray) -> list[float]:
        return [*errors(values(shifted - 10)), *(PRIOR_WEIGHT * (shifted - 10))]

    # The engine's output has small jumps, so differences need wide steps. SciPy's are relative, hence the shift.
    start = np.full(len(priors), 10.0)
    found = least_squares(
        residuals, start, loss="soft_l1", f_scale=0.15, diff_step=0.005, max_nfev=15, x_scale=0.1
    )
    for name, value in values(found.x - 10).items():
        print(f"{name} = {value:.2g}")


def fit_time() -> None:
    cases, _ = load_cases("throughput")

    def errors(values: dict[str, float]) -> list[float]:
        def summarize(config: Config) -> Summary:
            layout = plan_layout(config)
            return time_with_costs(
                config, layout, estimate_costs(config, layout, replace(TIME, **values))
            ).summary

        absolute, relative = time_errors(cases, summarize)
        return absolute + relative

    fit(TIME_PRIORS, errors)


def fit_mismatch() -> None:
    cases, _ = load_cases("stability")

    def errors(values: dict[str, float]) -> list[float]:
        def summarize(config: Config) -> Summary:
            timing, constants = timing_of(config), replace(MISMATCH, **values)
            mismatch = estimate_mismatch(config, shipped_profile(), timing, constants)
            kl = float(mismatch.kl[timing.steady].mean())
            return {"kl": kl, "logprob_gap": math.sqrt(kl / constants.kl_per_squared_gap)}

        return gap_errors(cases, summarize)

    fit(MISMATCH_PRIORS, errors)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["time", "mismatch"]:
        {"time": fit_time, "mismatch": fit_mismatch}[part]()
