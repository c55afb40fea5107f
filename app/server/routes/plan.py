"""Plans, which stream as searches do, and reports."""

from collections.abc import Generator, Iterable
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.catalogue.gpus import GPUS
from halfbyte.simulator.config.links import DEFAULT_ORIGIN
from halfbyte.simulator.plan import Question, plan, read_question, stream_plan
from halfbyte.simulator.plan.question import AIMS
from halfbyte.simulator.plan.report import (
    FORMATS,
    MOST_SETTINGS,
    Options,
    check_format,
    render,
    report_on_plan,
    report_on_settings,
)

from ..body import Body
from ..openapi import TEXT, config_body
from ..requests import answer, answer_lines, long_job
from .search import SEARCH_KEYS, SHARE, pop_search

NUMBER_OR_TEXT = {"type": ["number", "string"]}
QUESTION_KEYS: dict[str, dict[str, Any]] = {
    "deadline": NUMBER_OR_TEXT | {"description": "Seconds, a duration such as 5d, or a date."},
    "budget": NUMBER_OR_TEXT,
    "prices": {"type": "object", "additionalProperties": NUMBER_OR_TEXT},
    "gpu_types": {"type": "array", "items": TEXT},
    "confidence": SHARE,
    "minimize": {"enum": list(AIMS)},
    "max_gpus": {"type": "integer", "minimum": 1},
    "begin": TEXT | {"description": "A date and time. Its offset is that of every other date."},
}
LIMITS = ("max_risk", "max_reward_loss", "baseline_reward")
PLAN_KEYS = QUESTION_KEYS | {name: SEARCH_KEYS[name] for name in (*LIMITS, "fix", "only", "research")}
REPORT_KEYS: dict[str, dict[str, Any]] = {
    "settings": {"type": "array", "items": {"type": "object"}, "maxItems": MOST_SETTINGS - 1},
    "plan": {"type": "boolean"},
    "format": {"enum": list(FORMATS)},
    **dict.fromkeys(("question", "origin", "launch_framework", "model_path"), TEXT),
}

router = APIRouter(prefix="/api")


@router.post("/plan", openapi_extra=config_body(**PLAN_KEYS))
async def make_plan(request: Request) -> Response:
    """Streams each new `leader` among the plans, and last the answer."""
    long_job(request)
    return await answer_lines(request, _plan)


def _plan(body: Body) -> Generator[Any, None, None]:
    terms, search = _pop_terms(body), pop_search(body, LIMITS)
    config, profile = body.setting()
    return stream_plan(config, _question(config, terms), profile, **search)


@router.post("/report", openapi_extra=config_body(**PLAN_KEYS, **REPORT_KEYS), response_class=Response)
async def make_report(request: Request) -> Response:
    """A report that compares `settings` with the body's own knobs, or with `plan`, plans from them."""
    long_job(request)
    return await answer(request, _report)


def _report(body: Body) -> Response:
    terms, search = _pop_terms(body), pop_search(body, LIMITS)
    format_ = check_format(body.pop("format", "html"))
    settings, planned = body.pop_settings(0, MOST_SETTINGS - 1), body.pop_switch("plan")
    texts = (body.pop(name, None) for name in ("question", "launch_framework", "model_path"))
    options = Options(body.pop("origin", DEFAULT_ORIGIN), *texts)
    config, profile = body.setting()
    if planned:
        if settings:
            raise InputError("A plan starts from one setting. Leave out settings, or plan.")
        question = _question(config, terms)
        report = report_on_plan(config, plan(config, question, profile, **search), question, profile, options)
    else:
        configs = [config, *(Config(**knobs).with_local_gpu(profile) for knobs in settings)]
        question = _question(config, terms, [each.gpu for each in configs])
        report = report_on_settings(configs, question, profile, search["goal"], options)
    headers = {"Content-Disposition": f'attachment; filename="halfbyte-{FORMATS[format_]}"'}
    return Response(render(report, format_), headers=headers, media_type=f"text/{format_}")


def _pop_terms(body: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name in QUESTION_KEYS if (value := body.pop(name, None)) is not None}


def _question(config: Config, terms: dict[str, Any], gpu_types: Iterable[str] = ()) -> Question:
    prices, named = terms.pop("prices", {}), terms.pop("gpu_types", [])
    if (
        not isinstance(prices, dict)
        or not isinstance(named, list)
        or max(len(prices), len(named)) > len(GPUS) + 2
    ):
        raise InputError(
            'Name each type of GPU once: as "prices": {"h200": 3.5}, or as "gpu_types": ["h200"].'
        )
    return read_question(config, prices=list(prices.items()), gpu_types=[*named, *gpu_types], **terms)
