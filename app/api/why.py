"""Why a configuration runs as it does. Each answer takes many runs, and they take turns with the sliders'."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse
from pydantic_core import to_json

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.prediction import predict
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.why import PARTS, rank_changes

from .openapi import config_body
from .requests import compute, config_from, json_response, read_object
from .search import UNBUFFERED

router = APIRouter(prefix="/api/why")

CLIENT_GONE = 499  # nginx's code. Nobody receives it, but logs show it.


@router.post("", openapi_extra=config_body())
async def why(request: Request) -> Response:
    """The bottleneck, each side's time and memory, the format's waterfall, and what dropping does."""
    config, profile = config_from(request, await read_object(request))
    profile = profile or shipped_profile()
    run = await compute(request, predict, config, profile)
    answer: dict[str, Any] = {}
    for name, part in PARTS.items():
        if await request.is_disconnected():
            return Response(status_code=CLIENT_GONE)
        answer[name] = await _in_turn(request, config, partial(part, run, profile))
    return json_response(answer)


@router.post("/changes", openapi_extra=config_body())
async def changes(request: Request) -> StreamingResponse:
    """One JSON object a line: the progress, and last the single changes that gain most throughput or margin."""
    config, profile = config_from(request, await read_object(request))
    next_item = partial(next, rank_changes(config, profile or shipped_profile()), None)
    first = await _in_turn(request, config, next_item)  # While a refusal can still have its status.

    async def lines(item: object) -> AsyncIterator[bytes]:
        try:
            while item:
                yield to_json(item) + b"\n"
                item = await _in_turn(request, config, next_item)
        except InputError as error:  # The queue is full.
            yield to_json({"error": error.as_json()}) + b"\n"

    return StreamingResponse(lines(first), media_type="application/x-ndjson", headers=UNBUFFERED)


async def _in_turn(request: Request, config: Config, work: Callable[[], Any]) -> Any:
    """Queue the work like a run of this configuration's size."""
    return await compute(request, lambda _: work(), config)
