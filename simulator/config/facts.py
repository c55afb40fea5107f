"""What follows from the user's own model and lengths, for them to check against what they know."""

from typing import Any

from ..catalogue.formats import BF16_BYTES
from .config import Config
from .custom.lengths import PERCENTS


def describe_custom(config: Config) -> dict[str, dict[str, Any]]:
    facts: dict[str, dict[str, Any]] = {}
    if config.custom_model:
        shape = config.custom_model.shape
        facts["custom_model"] = {
            "parameters": shape.parameters,
            "active_parameters": shape.active_parameters,
            "kv_bytes_per_token": shape.kv_values_per_token() * BF16_BYTES,
            # What stops growing with the context: recurrent state, and windows once they are full.
            "state_bytes_per_sequence": shape.state_bytes_per_sequence()
            + shape.window_values_per_sequence * BF16_BYTES,
        }
    if lengths := config.response_lengths:
        facts["response_lengths"] = {
            "mean_tokens": lengths.mean_tokens(lengths.longest),
            "percents": PERCENTS,
        }
    return facts
