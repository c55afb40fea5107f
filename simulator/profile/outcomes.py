"""A run of the user's whose outcome is known. It holds only what was observed, so it outlives any model."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from .factors import FEW, Name

MAX_KNOWN_RUNS = 16
MAX_KNOWN_STEPS = 10**7


class KnownRun(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    knobs: Annotated[dict[Name, JsonValue], FEW]  # Those that were set, as a version 1 link lists them.
    steps: Annotated[
        int, Field(ge=1, le=MAX_KNOWN_STEPS)
    ]  # That it held for, or the one at which it collapsed.
    collapsed: bool
