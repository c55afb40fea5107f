"""Tune one model's constants to the shipped cases, cross-validate them, and write its file in data/."""

import argparse
import json
import sys

from ..catalogue.cases import shipped_cases
from ..data import DATA
from ..data.rows import as_rows_of_json
from ..validation.parts import PARTS
from ..writing import write_atomically
from . import parts, stability, time
from .held_out import list_regressions

MODELS = {"time": time.retune, "stability": stability.retune}

parser = argparse.ArgumentParser("python -m halfbyte.simulator.tuning", description=__doc__)
parser.add_argument(
    "model",
    choices=[*PARTS, *MODELS],
    help="Each is tuned on top of the shipped constants of those before it.",
)
parser.add_argument(
    "--accept", action="store_true", help="Write the file even if a held-out error has risen."
)
arguments = parser.parse_args()
model, path = arguments.model, DATA / f"tuned_{arguments.model}.json"
tuned = parts.retune(model) if model in PARTS else MODELS[model](shipped_cases())
if not arguments.accept and (risen := list(list_regressions(json.loads(path.read_bytes()), tuned))):
    sys.exit(f"{' '.join(risen)} {path.name} is unchanged. Find the cause, or run again with --accept.")
write_atomically(path, as_rows_of_json(tuned, "predictions"))
