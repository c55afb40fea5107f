"""A reading as JSON. The server keeps nothing, so the page holds it between an upload and each fit."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError

from ..errors import InputError, quote
from ..pacing import checkpoint
from .logged_run import MAX_STEPS_KEPT
from .metrics import Vocabulary
from .reading import LARGEST_VALUE, LINES_NAMED, MAX_STEP, MAX_UNKNOWN_TIMERS, Reading, Skipped, last_wins

MAX_FILES = 32
MAX_UPDATES_KEPT = 4 * MAX_STEPS_KEPT

Text = Annotated[str, Field(max_length=1000)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Step = Annotated[int, Field(ge=0, le=MAX_STEP)]
Value = Annotated[float, Field(gt=-LARGEST_VALUE, lt=LARGEST_VALUE)]


def _paced(pairs: Any) -> Any:
    checkpoint()  # pydantic holds the GIL everywhere else.
    return pairs


class SentSkipped(BaseModel):
    reason: Text
    count: Count
    lines: Annotated[list[Count], Field(min_length=1, max_length=LINES_NAMED)]


class SentReading(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Text
    kind: Text = ""
    run: Text | None = None
    metrics: dict[
        str,
        Annotated[
            list[tuple[Step, Value | None]], Field(min_length=1, fail_fast=True), AfterValidator(_paced)
        ],
    ]
    signs: Annotated[list[str], Field(fail_fast=True)] = []
    unknown_timers: Annotated[
        dict[Text, tuple[Annotated[float, Field(ge=0, lt=1e30)], Annotated[Count, Field(ge=1)]]],
        Field(max_length=MAX_UNKNOWN_TIMERS),
    ] = {}
    total_steps: Step | None = None
    printed_knobs: Annotated[dict[Text, JsonValue], Field(max_length=200)] = {}
    lines: Count = 0
    lines_used: Count = 0
    repeated_steps: Count = 0
    skipped: Annotated[list[SentSkipped], Field(max_length=16)] = []
    notes: Annotated[list[Text], Field(max_length=16)] = []
    problem: Text | None = None


READINGS = TypeAdapter(Annotated[list[SentReading], Field(min_length=1, max_length=MAX_FILES)])


def pack_reading(names: Vocabulary, reading: Reading) -> dict[str, Any]:
    metrics, is_cut = {}, False
    for name, (steps, values) in reading.metrics.items():
        kept = slice(-(MAX_UPDATES_KEPT if name in names.by_update else MAX_STEPS_KEPT), None)
        is_cut |= len(steps[kept]) < len(steps)
        pairs = zip(steps[kept].tolist(), values[kept].tolist(), strict=True)
        metrics[name] = [(step, value if value == value else None) for step, value in pairs]
    note = f"The page keeps only the last {MAX_STEPS_KEPT:,} steps. `halfbyte fit` counts them all."
    return vars(reading) | {
        "run": reading.run and reading.run[:200],
        "metrics": metrics,
        "signs": sorted(reading.signs),
        "skipped": [vars(entry) for entry in reading.skipped],
        "notes": reading.notes + [note] * is_cut,
    }


def unpack_readings(names: Vocabulary, data: Any) -> list[Reading]:
    try:
        return [_unpack(names, sent) for sent in READINGS.validate_python(data)]
    except ValidationError as error:
        first = error.errors()[0]
        place = quote(".".join(map(str, ("logs", *first["loc"]))))
        raise InputError(
            f"The body is wrong at {place}: {first['msg']}. "
            f"Give `logs` a list of up to {MAX_FILES} answers of POST /api/logs."
        ) from None


def _unpack(names: Vocabulary, sent: SentReading) -> Reading:
    metrics = {}
    for name, pairs in sent.metrics.items():
        checkpoint()
        steps, values = np.array(pairs, dtype=np.float64).T
        if (
            name in names.metrics
            and not np.isnan((series := last_wins(steps.astype(np.int32), values)).values).all()
        ):
            metrics[name] = series
    return Reading(
        **sent.model_dump(exclude={"metrics", "signs", "skipped"}),
        metrics=metrics,
        signs=set(sent.signs) & names.signs,
        skipped=[Skipped(**entry.model_dump()) for entry in sent.skipped],
    )
