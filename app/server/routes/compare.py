"""Several settings against the first."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import InputError
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.comparison import compare
from halfbyte.simulator.result.prediction import predict

from ..openapi import config_body
from ..requests import compute, config_from, json_response, read_object

MOST_SETTINGS = 8
SETTINGS = {"type": "array", "items": {"type": "object"}, "minItems": 1, "maxItems": MOST_SETTINGS}

router = APIRouter(prefix="/api")


@router.post("/compare", openapi_extra=config_body(settings=SETTINGS))
async def comparisons(request: Request) -> Response:
    """The gain and the change in risk of each of `settings`, with ranges, against the body's own knobs."""
    body = await read_object(request)
    settings = body.pop("settings", None)
    is_listed = isinstance(settings, list) and 0 < len(settings) <= MOST_SETTINGS
    if not is_listed or not all(isinstance(each, dict) and "profile" not in each for each in settings):
        raise InputError(
            f'settings must list 1 to {MOST_SETTINGS} objects of knobs, such as [{{"off_policy": 4}}]. '
            "They share the baseline's profile."
        )
    config, profile = config_from(request, body)
    profile = profile or shipped_profile()
    baseline = await compute(request, predict, config, profile)
    shared = {"profile": body["profile"]} if "profile" in body else {}
    found: list[object] = []
    for knobs in settings:
        try:
            run = await compute(request, predict, config_from(request, knobs | shared)[0], profile)
        except InputError as error:
            if error.status != InputError.status:  # The server is full.
                raise
            found.append({"refusal": str(error)})
        else:
            found.append(compare(run, baseline, profile))
    return json_response({"comparisons": found})
