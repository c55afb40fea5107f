"""Why a configuration runs as it does. Each answer takes many runs, and they take turns with the sliders'."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import Config
from halfbyte.simulator.prediction import predict
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.why import PARTS, rank_changes

from .openapi import config_body
from .requests import compute, config_from, json_response, read_object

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
async def changes(request: Request) -> Response:
    """The single changes that gain most throughput, and those that gain most margin."""
    config, profile = config_from(request, await read_object(request))
    trials = rank_changes(config, profile or shipped_profile())
    while not await request.is_disconnected():
        if ranking := await _in_turn(request, config, partial(next, trials)):
            return json_response(ranking)
    return Response(status_code=CLIENT_GONE)


async def _in_turn(request: Request, config: Config, work: Callable[[], Any]) -> Any:
    """Queue the work like a run of this configuration's size."""
    return await compute(request, lambda _: work(), config)
