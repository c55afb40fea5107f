"""The collapse risk of the default workload, with the profile's errors at a quarter, 1 and 4 times.

python -m benchmarks.risk
"""

from halfbyte.simulator.config.scenarios import NVFP4_RECIPE
from tests.simulator.stability.forecasts import forecast, scaled_profile

SETTINGS = {
    "Naive NVFP4": {"rollout_format": "nvfp4"},
    "The NVFP4 recipe": NVFP4_RECIPE,
    "Plain MXFP4": {"rollout_format": "mxfp4", "train_format": "mxfp4"},
}

if __name__ == "__main__":
    print("| Errors | A quarter | As measured | 4 times |\n|---|---|---|---|")
    for name, knobs in SETTINGS.items():
        risks = (forecast(scaled_profile(times), off_policy=1, **knobs).risk for times in (0.25, 1, 4))
        print(f"| {name} |", " | ".join(f"{risk:.0%}" for risk in risks), "|")
