"""Tune one model's constants to the shipped cases, cross-validate them, and write its file in data/."""

import argparse

from ..catalogue.cases import shipped_cases
from ..data import DATA
from ..data.rows import as_rows_of_json
from ..writing import write_atomically
from . import stability, time

MODELS = {"time": time.retune, "stability": stability.retune}

parser = argparse.ArgumentParser("python -m halfbyte.simulator.tuning", description=__doc__)
parser.add_argument(
    "model", choices=MODELS, help="Stability is tuned on the lags that the shipped time model gives."
)
model = parser.parse_args().model
write_atomically(DATA / f"tuned_{model}.json", as_rows_of_json(MODELS[model](shipped_cases()), "predictions"))
