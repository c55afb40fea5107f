"""The shipped files."""

import json
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent
# What `make fit` found for each model: its constants, held-out predictions, error figures and range factors.
TUNED_TIME: dict[str, Any] = json.loads((DATA / "tuned_time.json").read_bytes())
TUNED_STABILITY: dict[str, Any] = json.loads((DATA / "tuned_stability.json").read_bytes())

# Raise this whenever a change moves results, so that the page can tell the holder of an older link.
MODEL_REVISION = 3
