"""The shipped files."""

import json
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent
FIT: dict[str, Any] = json.loads((DATA / "fit.json").read_bytes())

# Raise this whenever a change moves results, so that the page can tell the holder of an older link.
MODEL_REVISION = 2
