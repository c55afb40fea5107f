"""Several settings against the first."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.comparison import compare
from halfbyte.simulator.result.prediction import predict

from ..body import Body
from ..openapi import config_body
from ..requests import answer

MOST_SETTINGS = 8
SETTINGS = {"type": "array", "items": {"type": "object"}, "minItems": 1, "maxItems": MOST_SETTINGS}

router = APIRouter(prefix="/api")


@router.post("/compare", openapi_extra=config_body(settings=SETTINGS))
async def comparisons(request: Request) -> Response:
    """The gain and the change in risk of each of `settings`, with ranges, against the body's own knobs."""
    return await answer(request, _compare)


def _compare(body: Body) -> dict[str, object]:
    settings = body.pop_settings(1, MOST_SETTINGS)
    config, profile = body.setting()
    profile = profile or shipped_profile()
    baseline = predict(config, profile)
    found: list[object] = []
    for knobs in settings:
        try:
            found.append(compare(predict(Config(**knobs), profile), baseline, profile))
        except InputError as error:
            found.append({"refusal": str(error)})
    return {"comparisons": found}
