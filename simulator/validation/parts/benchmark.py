"""What it takes to check one part of a step alone."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ...catalogue.cases import Case
from ...errors import InputError, quote
from ...profile import Profile

# From a part's constants to the fields that a case may measure.
Benchmark = Callable[[Any], dict[str, float]]


class Part(NamedTuple):
    # Reads a case once, so that tuning can try many constants on it. Raises InputError if it can't run.
    prepare: Callable[[Case, Profile | None], Benchmark]
    constants: Any  # The shipped ones.
    labels: dict[str, str]  # Of the fields. The first sets the part's range.
    tuned_fields: tuple[str, ...]
    kind: str  # Of its error figures.
    scatter: float  # In logarithms: of the cases within a study, and as much again between studies.


class Load(BaseModel):
    """A case's `load`: the benchmark that it ran."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


SomeLoad = TypeVar("SomeLoad", bound=Load)


def read_load(case: Case, shape: type[SomeLoad]) -> SomeLoad:
    try:
        return shape.model_validate({key: value for key, value in case.load.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"load is wrong at {quote(first['loc'][0])}: {first['msg']}. "
            f"A {case.part} case takes {', '.join(shape.model_fields)}."
        ) from None
