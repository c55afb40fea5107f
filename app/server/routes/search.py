"""Searches and maps. Both stream one JSON object a line, and work only while someone reads."""

from collections.abc import Generator, Iterable
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import InputError
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal, stream_map, stream_search
from halfbyte.simulator.search.stability_map import AXES
from halfbyte.simulator.search.stages import MAX_ASKED_TRIALS

from ..body import Body
from ..openapi import config_body
from ..requests import answer_lines, long_job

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
async def search(request: Request) -> Response:
    """Streams a search: each trial, and last the answer."""
    long_job(request)
    return await answer_lines(request, _search)


def _search(body: Body) -> Generator[Any, None, None]:
    options, trials = pop_search(body, Goal.model_fields), body.pop("trials", None)
    return stream_search(*body.setting(), trials=trials, **options)


def pop_search(body: Body, goal_keys: Iterable[str]) -> dict[str, Any]:
    """The options that a search and a plan share."""
    goal = Goal(**{name: body.pop(name, None) for name in goal_keys})
    fix, only = body.pop("fix", []), body.pop("only", {})
    if not isinstance(fix, list) or not all(isinstance(name, str) for name in fix):
        raise InputError('fix must be a list of knobs\' names, such as ["placement"].')
    if not isinstance(only, dict) or not all(isinstance(values, list) for values in only.values()):
        raise InputError('only must give each knob a list of values, such as {"off_policy": [1, 2]}.')
    return {"goal": goal, "fix": fix, "only": only, "research": body.pop_switch("research")}


@router.post("/map", openapi_extra=config_body(x=AXIS, y=AXIS))
async def stability_map(request: Request) -> Response:
    """Streams a map of two knobs: the axes, and then each cell."""
    long_job(request)
    return await answer_lines(request, _map)


def _map(body: Body) -> Generator[Any, None, None]:
    axes = {name: body.pop(name) for name in ("x", "y") if name in body}
    return stream_map(*body.setting(), **axes)
