"""The shipped files."""

import json
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent
# What `make fit` found for each model: its constants, held-out predictions, error figures and range factors.
TUNED_TIME: dict[str, Any] = json.loads((DATA / "tuned_time.json").read_bytes())
TUNED_STABILITY: dict[str, Any] = json.loads((DATA / "tuned_stability.json").read_bytes())

# Raise this whenever a change moves results, so that the page can tell the holder of an older link.
MODEL_REVISION = 3


@cache
def tuned_part(part: str) -> dict[str, Any]:
    """The same for one part of a step, which is tuned to measurements of that part alone."""
    return dict(json.loads((DATA / f"tuned_{part}.json").read_bytes()))
