"""The published runs with their predictions, as the last fit stored them."""

from typing import Any

from fastapi import APIRouter

from halfbyte.simulator.catalogue.cases import shipped_cases
from halfbyte.simulator.data import FIT

router = APIRouter()


@router.get("/api/evidence")
def evidence() -> dict[str, Any]:
    """Each case with its fitted and held-out predictions, the error figures, and the factors of the 80% ranges."""
    rows = zip(shipped_cases(), FIT["predictions"], strict=True)
    cases = [case.model_dump() | predictions for case, predictions in rows]
    return {"cases": cases, "figures": FIT["figures"], "range_factors": FIT["range_factors"]}
