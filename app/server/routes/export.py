"""A configuration as a framework's arguments."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator.frameworks import export

from ..openapi import config_body
from ..requests import compute, config_from, json_response, read_object

router = APIRouter(prefix="/api")


@router.post("/export/{framework}", openapi_extra=config_body(model_path={"type": "string"}))
async def export_arguments(request: Request, framework: str) -> Response:
    """For verl, nemo-rl or miles: the arguments, the knobs that they leave out, and warnings."""
    body = await read_object(request)
    model_path = body.pop("model_path", None)
    config, _ = config_from(request, body)
    return json_response(await compute(request, lambda: export(config, framework, model_path)))
