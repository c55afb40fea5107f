"""The published runs with their predictions, as tuning stored them."""

from typing import Any

from fastapi import APIRouter

from halfbyte.simulator.validation.report import stored_evidence

router = APIRouter()


@router.get("/api/evidence")
def evidence() -> dict[str, Any]:
    """Each case with its fitted and held-out predictions, the error figures, and the factors of the 80% ranges."""
    return stored_evidence()
