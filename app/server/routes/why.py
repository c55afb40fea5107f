"""Why a configuration runs as it does. Each answer takes many runs."""

from collections.abc import Generator
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.why import PARTS, rank_changes

from ..body import Body
from ..openapi import config_body
from ..requests import answer, answer_lines
from .search import RESEARCH

router = APIRouter(prefix="/api/why")


@router.post("", openapi_extra=config_body())
async def why(request: Request) -> Response:
    """The bottleneck, each side's time and memory, the format's waterfall, and what dropping does."""
    return await answer(request, _why)


def _why(body: Body) -> dict[str, Any]:
    config, profile = body.setting()
    profile = profile or shipped_profile()
    run = predict(config, profile)
    return {name: part(run, profile) for name, part in PARTS.items()}


@router.post("/changes", openapi_extra=config_body(research=RESEARCH))
async def changes(request: Request) -> Response:
    """One JSON object a line: the progress, and last the single changes that gain most throughput or margin."""
    return await answer_lines(request, _changes)


def _changes(body: Body) -> Generator[Any, None, None]:
    research = body.pop_switch("research")
    config, profile = body.setting()
    yield from rank_changes(config, profile or shipped_profile(), research=research)
