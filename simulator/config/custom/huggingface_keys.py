"""The keys of a Hugging Face config.json, wherever it keeps them."""

import re
from typing import Any

from ...errors import InputError, quote

NESTS = ("thinker_config", "text_config", "language_config", "llm_config")
PART_KEYS = ("kv_n_heads", "ffn_hidden_size", "moe_num_experts", "moe_top_k", "kda_layers")
BY_HAND = "Or describe the model by the fields of custom_model."
# What a family's files leave out where it has the usual value.
IMPLIED: dict[str, dict[str, Any]] = {
    "bloom": {"activation": "gelu"},
    "falcon": {"activation": "gelu"},
    "gemma2": {"sliding_window_pattern": 2},
    "gemma3_text": {
        "sliding_window_pattern": 6,
        "vocab_size": 262_208,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
    },
    "llama4_text": {"sliding_window_pattern": 4, "n_shared_experts": 1},
}


class Keys:
    """Those of the language model, without the ones that are null."""

    def __init__(self, file: dict[str, Any]) -> None:
        values = file
        for nest in NESTS:
            if isinstance(values.get(nest), dict):
                values = {"tie_word_embeddings": values.get("tie_word_embeddings"), **values[nest]}
        for part in ("attn_config", "ffn_config", "linear_attn_config"):
            if isinstance(values.get(part), dict):
                values = {key: entry for key, entry in values[part].items() if key in PART_KEYS} | values
        family = values.get("model_type") or file.get("model_type")
        self.family = family if isinstance(family, str) else ""
        stated = {key: value for key, value in values.items() if value is not None}
        self.values = IMPLIED.get(self.family, {}) | stated

    def count(self, *names: str) -> int:
        """Under the first name that has one, or else 0."""
        for name in names:
            value = self.values.get(name, 0)
            if isinstance(value, list) and value and all(item == value[0] for item in value[1:]):
                value = value[0]  # Some families repeat a figure for each layer.
            if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value.strip()):
                value = int(value)
            if not (isinstance(value, int | float) and 0 <= value < 2**31 and value % 1 == 0):
                raise refuse_file(f"has {name} as {quote(value)}", "Give one whole number for all layers.")
            if value:
                return int(value)
        return 0

    def needed(self, *names: str) -> int:
        if count := self.count(*names):
            return count
        raise refuse_file(
            f"has no {names[0]}", "Use the config.json that lies beside the weights, or add that key."
        )

    def listed(self, name: str) -> list[Any]:
        value = self.values.get(name)
        return value if isinstance(value, list) else []


def refuse_file(cause: str, way_out: str) -> InputError:
    return InputError(f"The model's config.json {cause}. {way_out} {BY_HAND}", knob="custom_model")
