"""More of the timeline than a result carries."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator.result.trace import chrome_trace, detailed_timeline

from ..openapi import config_body
from ..requests import compute_json, config_from, read_object

router = APIRouter(prefix="/api")


@router.post("/timeline", openapi_extra=config_body())
async def timeline(request: Request) -> Response:
    """A result's `timeline`, with every rollout, or with a few thousand if there are more."""
    config, profile = config_from(request, await read_object(request))
    return await compute_json(request, detailed_timeline, config, profile)


@router.post("/trace", openapi_extra=config_body())
async def trace(request: Request) -> Response:
    """The same as a Chrome trace, for Perfetto."""
    config, profile = config_from(request, await read_object(request))
    return await compute_json(request, chrome_trace, config, profile)
