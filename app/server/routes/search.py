"""Searches and maps. Both stream one JSON object a line, and work only while someone reads."""

import time
from collections.abc import AsyncIterator, Generator, Iterator
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from halfbyte.simulator import InputError
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal, stream_map, stream_search
from halfbyte.simulator.search.stability_map import AXES
from halfbyte.simulator.search.stages import MAX_ASKED_TRIALS

from ..openapi import config_body
from ..requests import compute, config_from, long_job, read_object

CHUNK_S = 0.1
UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}  # The second is for nginx.
SHARE = {"type": "number", "minimum": 0, "maximum": 1}
RESEARCH = {"type": "boolean", "description": "Also try formats and corrections that no framework runs."}
SEARCH_KEYS: dict[str, dict[str, Any]] = {
    "max_risk": SHARE,
    "max_reward_loss": SHARE,
    "baseline_reward": SHARE,
    "research": RESEARCH,
    "objective": {"enum": ["throughput", "time_to_reward"]},
    "target_reward": SHARE,
    "fix": {"type": "array", "items": {"type": "string"}},
    "only": {"type": "object", "additionalProperties": {"type": "array"}},
    "trials": {"type": "integer", "minimum": 1, "maximum": MAX_ASKED_TRIALS},
}
AXIS = {"enum": list(AXES)}

router = APIRouter(prefix="/api")


@router.get("/search")
def searched_knobs() -> dict[str, Any]:
    """The knobs that a search may change, and its default goal."""
    return {"knobs": SEARCHED_KNOBS, "goal": Goal().model_dump()}


@router.post("/search", openapi_extra=config_body(**SEARCH_KEYS))
async def search(request: Request) -> StreamingResponse:
    """Streams a search: each trial, and last the answer."""
    body = await read_object(request)
    goal = Goal(**{name: body.pop(name, None) for name in Goal.model_fields})
    (fix, only), trials = pop_locks(body), body.pop("trials", None)
    research = pop_research(body)
    config, profile = config_from(request, body)
    events = stream_search(config, profile, goal, fix=fix, only=only, trials=trials, research=research)
    return await streamed(request, events)


def pop_locks(body: dict[str, Any]) -> tuple[list[str], dict[str, list[object]]]:
    fix, only = body.pop("fix", []), body.pop("only", {})
    if not isinstance(fix, list) or not all(isinstance(name, str) for name in fix):
        raise InputError('fix must be a list of knobs\' names, such as ["placement"].')
    if not isinstance(only, dict) or not all(isinstance(values, list) for values in only.values()):
        raise InputError('only must give each knob a list of values, such as {"off_policy": [1, 2]}.')
    return fix, only


def pop_research(body: dict[str, Any]) -> bool:
    research = body.pop("research", False)
    if not isinstance(research, bool):
        raise InputError("research must be true or false.")
    return research


@router.post("/map", openapi_extra=config_body(x=AXIS, y=AXIS))
async def stability_map(request: Request) -> StreamingResponse:
    """Streams a map of two knobs: the axes, and then each cell."""
    body = await read_object(request)
    axes = {name: body.pop(name) for name in ("x", "y") if name in body}
    return await streamed(request, stream_map(*config_from(request, body), **axes))


async def streamed(request: Request, items: Generator[Any, None, None]) -> StreamingResponse:
    long_job(request)
    first = await compute(request, _next_lines, items, 0)  # While a refusal can still have its status.

    async def chunks() -> AsyncIterator[bytes]:
        try:
            yield first
            while lines := await compute(request, _next_lines, items, CHUNK_S):
                yield lines
        except InputError as error:
            yield to_json({"error": error.as_json()}) + b"\n"
        finally:
            items.close()

    return StreamingResponse(chunks(), media_type="application/x-ndjson", headers=UNBUFFERED)


def _next_lines(items: Iterator[Any], span_s: float) -> bytes:
    """At least one, unless the items have ended."""
    lines, end_s = b"", time.monotonic() + span_s
    for item in items:
        lines += to_json(item) + b"\n"
        if time.monotonic() >= end_s:
            break
    return lines
