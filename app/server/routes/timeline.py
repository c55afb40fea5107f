"""More of the timeline than a result carries."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator.result.trace import chrome_trace, detailed_timeline

from ..openapi import config_body
from ..requests import answer

router = APIRouter(prefix="/api")


@router.post("/timeline", openapi_extra=config_body())
async def timeline(request: Request) -> Response:
    """A result's `timeline`, with every rollout, or with a few thousand if there are more."""
    return await answer(request, lambda body: detailed_timeline(*body.setting()))


@router.post("/trace", openapi_extra=config_body())
async def trace(request: Request) -> Response:
    """The same as a Chrome trace, for Perfetto."""
    return await answer(request, lambda body: chrome_trace(*body.setting()))
