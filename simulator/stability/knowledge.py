"""What is known or assumed about the user's stack."""

from typing import Any

from ..config import KNOBS, Config
from ..errors import InputError
from ..profile import Profile
from ..profile.outcomes import KnownRun
from .constants import Constants
from .ensemble import Ensemble, Observation, draw_ensemble
from .load import Exposure, describe_exposure
from .mismatch import Lag, estimate_mismatch, find_lag, no_lag

# The assumption is about a setting and not one run of it, so it counts as this many runs that all held.
ASSUMED_RUNS = 10
DEFAULTS = Config().model_dump()
OPTIMIZATION = ("optimizer", "learning_rate")
SYNCHRONOUS_BF16: dict[str, Any] = {
    name: DEFAULTS[name]
    for name, knob in KNOBS.items()
    if knob.group in ("Asynchrony", "Precision", "Stabilizers") and name not in OPTIMIZATION
} | {"off_policy": 0, "kv_format": "bf16"}
ALGORITHM = ("importance_correction", "ratio_level", "loss", "kl_coef", "lora_rank")
PLAIN = {name: DEFAULTS[name] for name in (*OPTIMIZATION, *ALGORITHM, "steps")}


def assumes_bf16_holds(config: Config, profile: Profile) -> bool:
    """A run that held adds to the assumption, so good news raises no risk. A collapse ends it."""
    return config.assume_bf16_holds and not any(run.collapsed for run in profile.known_runs)


def find_ensemble(config: Config, profile: Profile, constants: Constants) -> Ensemble:
    known = [_observe(run, profile, constants) for run in profile.known_runs]
    if assumes_bf16_holds(config, profile):
        exposure = baseline_exposure(config.model_copy(update=PLAIN), profile, constants)
        known.append(Observation(exposure, PLAIN["steps"], collapsed=False, runs=ASSUMED_RUNS))
    return draw_ensemble(constants, known)


def baseline_exposure(config: Config, profile: Profile, constants: Constants) -> Exposure:
    """Of synchronous BF16 without stabilizers, on the same workload with the same algorithm.

    It has the default importance correction, or none if the setting has none.
    """
    uncorrected = {"importance_correction": "none"} if config.importance_correction == "none" else {}
    baseline = config.model_copy(update=SYNCHRONOUS_BF16 | uncorrected)
    return find_exposure(baseline, profile, no_lag(baseline), constants)


def find_exposure(config: Config, profile: Profile, lag: Lag, constants: Constants) -> Exposure:
    return describe_exposure(config, estimate_mismatch(config, profile, lag, constants))


def _observe(run: KnownRun, profile: Profile, constants: Constants) -> Observation:
    knobs: dict[str, Any] = run.knobs
    try:
        config = Config(**knobs).with_local_gpu(profile)
        exposure = find_exposure(config, profile, find_lag(config, profile.factors), constants)
    except InputError as error:
        raise InputError(
            f"A run whose outcome the profile holds can't be simulated. {error} Or run `halfbyte fit` again.",
            knob="profile",
        ) from None
    return Observation(exposure, run.steps, run.collapsed)
