"""Stored summaries, so that a change to the model shows in the diff. Run as a module, it stores them anew."""

import json
from pathlib import Path

import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.config.scenarios import SCENARIOS
from halfbyte.simulator.data import MODEL_REVISION

STORED = Path(__file__).with_name("reference_results.json")


def summaries():
    return {scenario.name: simulate(Config(**scenario.config))["summary"] for scenario in SCENARIOS}


def test_results_move_only_with_the_models_revision():
    stored = json.loads(STORED.read_text())
    assert stored["model_revision"] == MODEL_REVISION
    for name, summary in summaries().items():
        # Loose enough for another CPU's last bits to reorder two events.
        for field, value in stored["summaries"][name].items():
            assert summary[field] == (None if value is None else pytest.approx(value, rel=0.02)), (
                name,
                field,
            )


if __name__ == "__main__":
    rounded = json.loads(json.dumps(summaries()), parse_float=lambda text: float(f"{float(text):.4g}"))
    STORED.write_text(json.dumps({"model_revision": MODEL_REVISION, "summaries": rounded}, indent=1) + "\n")
