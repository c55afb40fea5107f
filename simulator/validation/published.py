"""A published stability case as a run to forecast, or to learn from."""

from collections.abc import Iterable
from typing import NamedTuple

from ..catalogue.cases import Case
from ..config import Config
from ..profile import Profile
from ..stability.constants import CONSTANTS, Constants
from ..stability.ensemble import Ensemble, Observation
from ..stability.knowledge import find_exposure
from ..stability.mismatch import Lag, find_lag

CLUSTER_KNOBS = {"gpus", "sampler_gpus", "placement"}
MOST_KNOWN = 12  # Of a study's runs, so that the work doesn't grow as its square.


class Run(NamedTuple):
    case: Case
    config: Config
    profile: Profile
    lag: Lag

    def observe(self, constants: Constants) -> Observation:
        exposure = find_exposure(self.config, self.profile, self.lag, constants)
        steps = int(self.case.value("collapse_step")) or self.config.steps
        return Observation(exposure, steps, bool(self.case.value("collapsed")))


def case_config(case: Case) -> Config:
    """Nothing is assumed of the stack. Where a default would misdescribe a study of stability, it gives way."""
    config = Config(**case.config).replace(assume_bf16_holds=False)
    if case.is_timed:
        return config
    if config.rollout_format in ("fp8", "int8") and "quantized_layers" not in case.config:
        config = config.replace(quantized_layers="all_linear")  # As in every source that says.
    if config.loss == "clipped" and case.extra.get("clip") == "none":
        config = config.replace(loss="unclipped")
    if config.off_policy > 1 and CLUSTER_KNOBS.isdisjoint(config.model_fields_set):  # To reach that lag.
        trainer_gpus = config.gpus // 2
        return config.replace(gpus=8 * trainer_gpus, sampler_gpus=7 * trainer_gpus)
    return config


def read_run(case: Case, profile: Profile) -> Run:
    config = case_config(case).with_local_gpu(profile)
    return Run(case, config, profile, find_lag(config, profile.factors))


def risks_given_others(
    run: Run, runs: Iterable[Run], constants: Constants = CONSTANTS
) -> dict[str, list[float]]:
    """Its risk for someone who knew the outcome of one other run of its study, for each such run."""
    if not (run.case.study and run.case.has("collapsed")):
        return {}
    known = [each for each in runs if each.case.study == run.case.study and each.case.has("collapsed")]
    exposure = run.observe(constants).exposure
    return {
        "risks_given_others": [
            Ensemble(constants, [other.observe(constants)]).risk(exposure, run.config.steps)
            for other in known[:MOST_KNOWN]
            if other is not run
        ]
    }
