"""Tune one model's constants to the shipped cases, cross-validate them, and write its file in data/."""

import argparse

from ..catalogue.cases import shipped_cases
from ..data import DATA
from ..data.rows import as_rows_of_json
from ..validation.parts import PARTS
from ..writing import write_atomically
from . import parts, stability, time

MODELS = {"time": time.retune, "stability": stability.retune}

parser = argparse.ArgumentParser("python -m halfbyte.simulator.tuning", description=__doc__)
parser.add_argument(
    "model",
    choices=[*PARTS, *MODELS],
    help="Each is tuned on top of the shipped constants of those before it.",
)
model = parser.parse_args().model
tuned = parts.retune(model) if model in PARTS else MODELS[model](shipped_cases())
write_atomically(DATA / f"tuned_{model}.json", as_rows_of_json(tuned, "predictions"))
