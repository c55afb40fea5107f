"""Why a configuration runs as it does. Each answer takes many runs."""

from collections.abc import AsyncIterator
from functools import partial

from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse
from pydantic_core import to_json

from halfbyte.simulator import InputError
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.why import PARTS, rank_changes

from ..openapi import config_body
from ..requests import compute, config_from, json_response, read_object
from .search import RESEARCH, UNBUFFERED, pop_research

router = APIRouter(prefix="/api/why")


@router.post("", openapi_extra=config_body())
async def why(request: Request) -> Response:
    """The bottleneck, each side's time and memory, the format's waterfall, and what dropping does."""
    config, profile = config_from(request, await read_object(request))
    profile = profile or shipped_profile()
    run = await compute(request, predict, config, profile)
    return json_response({name: await compute(request, part, run, profile) for name, part in PARTS.items()})


@router.post("/changes", openapi_extra=config_body(research=RESEARCH))
async def changes(request: Request) -> StreamingResponse:
    """One JSON object a line: the progress, and last the single changes that gain most throughput or margin."""
    body = await read_object(request)
    research = pop_research(body)
    config, profile = config_from(request, body)
    next_item = partial(next, rank_changes(config, profile or shipped_profile(), research=research), None)
    first = await compute(request, next_item)  # While a refusal can still have its status.

    async def lines(item: object) -> AsyncIterator[bytes]:
        try:
            while item:
                yield to_json(item) + b"\n"
                item = await compute(request, next_item)
        except InputError as error:  # The server is full, or the client has left.
            yield to_json({"error": error.as_json()}) + b"\n"

    return StreamingResponse(lines(first), media_type="application/x-ndjson", headers=UNBUFFERED)
