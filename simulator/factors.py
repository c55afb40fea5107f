"""How one team's cluster departs from the general model, as `halfbyte fit` finds it from a log."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Factor = Annotated[float, Field(ge=1e-3, le=1e3)]


class Factors(BaseModel):
    """Each multiplies a time or the mismatch, so above 1 is slower or worse."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sampling: Factor = 1.0
    training: Factor = 1.0
    push: Factor = 1.0
    overhead_s: Annotated[float, Field(ge=0, le=1e6)] = 0.0  # Added to every step.
    mismatch: Factor = 1.0


NO_FACTORS = Factors()
