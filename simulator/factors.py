"""How one team's cluster departs from the general model, as `halfbyte fit` finds it from a log."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_FACTOR = 1e3
MAX_OVERHEAD_S = 1e6

Factor = Annotated[float, Field(ge=1 / MAX_FACTOR, le=MAX_FACTOR)]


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
