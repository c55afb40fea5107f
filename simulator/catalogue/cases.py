"""Case files: lists of published measurements, each with the knobs that its source states."""

from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError, closest, quote
from ..parsing.syntaxes import cause, parse_json
from ..parsing.text import decode

SHIPPED_FILES = ("runs.json", "throughput.json", "stability.json")
# Knobs that a case may state under `extra`, beside other settings of its stack.
STACK_SETTINGS = ("engine", "cuda_graphs", "offload", "dynamic_batch")
MAX_CASES, MAX_CASE_KEYS = 5000, 200
EXAMPLE = '[{"id": "mine", "config": {"off_policy": 4}, "measured": {"step_time_s": 95}}]'
TIME_FIELDS = ("step_time_s", "tokens_per_s", "tokens_per_s_per_gpu", "generation_s", "train_s", "sync_s")
PART_FIELDS = ("output_tokens_per_s_per_gpu", "tpot_ms", "forward_tokens_per_s_per_gpu")
POSITIVE_FIELDS = (*TIME_FIELDS, *PART_FIELDS, "logprob_gap", "kl", "collapse_step")


class Case(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    id: str
    study: str = ""  # Cases of one study ran on one stack, so their ratios and scores compare.
    source: str = ""
    config: dict[str, Any]
    measured: Annotated[dict[str, bool | int | float | None], Field(min_length=1)]
    ratios_only: bool = False
    note: str = ""
    part: Literal["decode", "train", "sync"] | None = None  # What it measures alone. None is a whole run.
    load: dict[str, Any] = {}  # The benchmark that a part ran.
    inferred: list[str] = []  # Knobs that were worked out from the source's other figures.
    same_run_as: str | None = None
    extra: dict[str, Any] = {}  # Settings and figures that have no name here.

    @property
    def is_timed(self) -> bool:
        return any(map(self.has, TIME_FIELDS))

    def has(self, name: str) -> bool:
        return self.measured.get(name) is not None

    def value(self, name: str) -> float:
        return float(self.measured.get(name) or 0)


@cache
def shipped_cases() -> list[Case]:
    folder = files("halfbyte.simulator.data")
    return [case for name in SHIPPED_FILES for case in parse_cases(folder.joinpath(name).read_bytes(), name)]


@cache
def part_cases(part: str) -> list[Case]:
    name = f"{part}.json"
    return parse_cases(files("halfbyte.simulator.data").joinpath(name).read_bytes(), name)


def parse_cases(content: bytes, name: str) -> list[Case]:
    """A case's knobs are not checked here: one that can't be simulated is a miss, not a bad file."""
    way_out = f"Write a JSON list of cases, such as {EXAMPLE}."
    try:
        data = parse_json(decode(content, name).replace("\N{NO-BREAK SPACE}", " "))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {cause(error)}. {way_out}") from None
    if isinstance(data, dict):  # One case alone, or a report from `halfbyte validate --json`.
        data = data.get("cases", [data])
    if not isinstance(data, list) or not data:
        raise InputError(f"{name} holds no cases. {way_out}")
    if len(data) > MAX_CASES:
        raise InputError(f"{name} has {len(data):,} cases, past the limit of {MAX_CASES:,}. Split the file.")
    return [_parse_case(item, f"Case {number} of {name}", way_out) for number, item in enumerate(data, 1)]


def _parse_case(data: Any, name: str, way_out: str) -> Case:
    if not isinstance(data, dict):
        raise InputError(f"{name} is {quote(data)}, not a table. {way_out}")
    if any(isinstance(table, dict) and len(table) > MAX_CASE_KEYS for table in (data, data.get("measured"))):
        raise InputError(
            f"{name} has over {MAX_CASE_KEYS} keys or measurements, which is the limit. {way_out}"
        )
    try:
        case = Case.model_validate({key: value for key, value in data.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        place = quote(".".join(map(str, first["loc"][:2])))
        fault = "Input should be a finite number" if len(first["loc"]) > 2 else first["msg"]
        raise InputError(f"{name} is wrong at {place}: {fault}. {way_out}") from None
    for key in data.keys() - Case.model_fields.keys():
        if (guess := closest(key, Case.model_fields)) and guess not in data:
            raise InputError(f"{name} has the key {quote(key)}. Did you mean {guess}?")
    for field in filter(case.has, POSITIVE_FIELDS):
        given = data["measured"][field]
        if isinstance(given, bool) or not 1e-30 < case.value(field) < 1e30:
            raise InputError(
                f"{name} measures {field} as {quote(given)}. Give a number above 0, or leave it out."
            )
    if case.value("collapsed") not in (0, 1):
        raise InputError(
            f"{name} measures collapsed as {quote(case.measured['collapsed'])}. "
            "Give true or false, and the step as collapse_step."
        )
    stated = {name: case.extra[name] for name in STACK_SETTINGS if name in case.extra}
    return case.model_copy(update={"config": stated | case.config})
