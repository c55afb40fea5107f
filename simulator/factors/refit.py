"""A saved fit, brought up to this revision of the model."""

import math
from collections.abc import Mapping
from functools import lru_cache

from ..config import Config
from ..data import MODEL_REVISION
from ..data.rows import shorten
from ..profile import Profile
from ..profile.factors import NO_FACTORS, Factors, Target
from ..stability.constants import CONSTANTS
from ..stability.mismatch import estimate_mismatch, find_lag
from ..throughput.fitted_run import config_of
from .solving import Estimate, Solver, scaled, trial_config

KL_POWERS = {"kl": 1, "logprob_gap": 2}  # KL grows as this power of each.
MAX_LEVEL = 1e9  # Far past what any factor reaches, and still safe to square.


def refitted(profile: Profile) -> Profile:
    """The profile to simulate with. Its factors are those under which the logged run keeps its figures.

    A fit without its run can't be solved again, and its time factors would correct costs that have changed.
    """
    if profile.fit is None or (profile.run and profile.run.model_revision == MODEL_REVISION):
        return profile
    if profile.run is None:
        return profile.model_copy(update={"fit": Factors(mismatch=profile.fit.mismatch)})
    run = profile.run.model_copy(update={"model_revision": MODEL_REVISION})
    factors = _solve_again(profile.model_dump_json(exclude={"details"}))
    return profile.model_copy(update={"fit": factors, "run": run})


def rematched(profile: Profile) -> Profile:
    """For a profile whose terms have changed under its fit: the logged run keeps its mismatch."""
    if profile.fit is None or profile.run is None:
        return profile
    config = config_of(profile.run).with_local_gpu(profile)
    return profile.model_copy(
        update={"fit": match_mismatch(config, profile, _estimates(profile.run.mismatch))}
    )


@lru_cache(maxsize=64)
def _solve_again(profile_json: str) -> Factors:
    profile = Profile.model_validate_json(profile_json)
    assert profile.run
    config = config_of(profile.run).with_local_gpu(profile)
    start = NO_FACTORS.model_copy(update={"mismatch": profile.factors.mismatch})
    solver = Solver(trial_config(config, profile.run.grown_by), start, _estimates(profile.run.times))
    timed = profile.model_copy(update={"fit": rounded(solver.factors)})
    return match_mismatch(config, timed, _estimates(profile.run.mismatch))


def match_mismatch(config: Config, profile: Profile, level: Mapping[str, Estimate]) -> Factors:
    """The profile's factors, with the mismatch that gives the logged `kl` or `logprob_gap`."""
    field = next((field for field in KL_POWERS if field in level and level[field].value > 0), None)
    if field is None:
        return profile.factors
    per_squared_gap = CONSTANTS.mismatch.kl_per_squared_gap
    logged_kl = min(level[field].value, MAX_LEVEL) ** KL_POWERS[field] * (
        1 if field == "kl" else per_squared_gap
    )
    kl = estimate_mismatch(config, profile, find_lag(config, profile.factors)).steady_kl
    return rounded(scaled(profile.factors, ["mismatch"], logged_kl / kl))


def rounded(factors: Factors) -> Factors:
    return Factors(**{name: shorten(value) for name, value in factors})


def _estimates(targets: Mapping[str, Target]) -> dict[str, Estimate]:
    """Only what no timer covers, and the wait, can be zero or less."""
    return {
        field: Estimate(target.value, math.nan if target.error is None else target.error)
        for field, target in targets.items()
        if target.value > 0 or field in ("unexplained_s", "waiting_s")
    }
