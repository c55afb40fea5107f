"""The published runs with their predictions, as tuning stored them."""

from functools import cache
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import InputError
from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.errors import quote
from halfbyte.simulator.validation.ledger import shipped_ledger
from halfbyte.simulator.validation.published import case_config
from halfbyte.simulator.validation.report import stored_evidence, stored_predictions

from ..requests import compute, json_response

router = APIRouter(prefix="/api/evidence")


@router.get("")
def evidence() -> Response:
    """Each case with its fitted and held-out predictions, the error figures, and the factors of the 80% ranges."""
    return json_response(_evidence())


@router.get("/case")
def case(id: str) -> dict[str, Any]:
    """One of those cases."""
    if found := next((each for each in stored_predictions() if each["id"] == id), None):
        return found
    raise InputError(f"No published run is called {quote(id)}. GET /api/evidence lists them.")


@router.get("/claims")
async def claims(request: Request) -> Response:
    """The ledger. It is simulated when first asked for, which takes seconds."""
    return json_response({"ledger": await compute(request, shipped_ledger)})


@cache
def _evidence() -> dict[str, Any]:
    """A case's `knobs` are those that its predictions were made with."""
    stored = stored_evidence()
    knobs = {each.id: case_config(each).explicit for each in shipped_cases()}
    return stored | {"cases": [each | {"knobs": knobs[each["id"]]} for each in stored["cases"]]}
