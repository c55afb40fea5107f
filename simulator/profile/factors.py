"""How one team's cluster departs from the general model, as `halfbyte fit` finds it from a log, and that log's run."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from .alarms import Alarm

MAX_FACTOR = 1e3
MAX_OVERHEAD_S = 1e6

Factor = Annotated[float, Field(ge=1 / MAX_FACTOR, le=MAX_FACTOR)]
Name = Annotated[str, Field(max_length=80)]
FEW = Field(max_length=200)


class Factors(BaseModel):
    """Each multiplies a time or the mismatch, so above 1 is slower or worse."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sampling: Factor = 1.0
    training: Factor = 1.0
    push: Factor = 1.0
    # Added to every step. Below zero, it takes from the time that colocated GPUs need to change sides.
    overhead_s: Annotated[float, Field(ge=-MAX_OVERHEAD_S, le=MAX_OVERHEAD_S)] = 0.0
    mismatch: Factor = 1.0


NO_FACTORS = Factors()


class Target(BaseModel):
    """A steady-state mean of the log."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    value: float
    error: float | None = None  # The standard error, if there were several steps.


class FittedRun(BaseModel):
    """What the factors were solved from. Factors correct one revision of the model; this outlives it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model_revision: int
    knobs: Annotated[dict[Name, JsonValue], FEW]  # Those that were set, as a version 1 link lists them.
    adopted: Annotated[list[Name], FEW]  # Which of them the log filled in.
    framework: Name
    observed: Annotated[dict[Name, int | float], FEW]  # The log's medians, and its `steps`.
    times: Annotated[dict[Name, Target], FEW]  # What the four time factors reproduce.
    mismatch: Annotated[dict[Name, Target], FEW]  # `kl` or `logprob_gap`, before any rise.
    grown_by: tuple[float, float]  # By `length_growth`, at the first and the last step that `times` covers.
    undetermined: Annotated[list[Name], FEW]  # The factors that this run says nothing about.
    alarms: Annotated[list[Alarm], FEW] = []
