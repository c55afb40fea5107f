"""A model's shape from its Hugging Face config.json. What the costs don't describe is refused by name."""

import re
from typing import Any, TypeGuard

from ....parsing.knobs import MAX_NAME_CHARACTERS
from .keys import NESTS, Keys
from .layers import count_layers
from .mixers import read_mixers
from .mlps import read_mlps

HIDDEN = ("hidden_size", "n_embd", "d_model", "n_embed")
CONTEXT = ("max_position_embeddings", "model_max_length", "n_positions", "max_seq_len", "seq_length")


def is_huggingface(value: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(value, dict) and any(
        key in value for key in ("model_type", "architectures", *HIDDEN, *NESTS)
    )


def read_shape(file: dict[str, Any]) -> dict[str, Any]:
    """The fields of a CustomModel."""
    keys = Keys(file)
    layers, hidden = count_layers(keys), keys.needed(*HIDDEN)
    shape = {
        "name": _name(file, keys.family),
        "layers": layers.total(),
        "hidden": hidden,
        "vocabulary": keys.needed("vocab_size", "padded_vocab_size"),
        "tied_embeddings": keys.get("tie_word_embeddings", False),
        "max_context_tokens": _context_tokens(keys),
        **read_mixers(keys, layers, hidden),
        **read_mlps(keys, layers, hidden),
    }
    if keys.count("word_embed_proj_dim") not in (0, hidden):
        raise keys.cannot_cost("has embeddings narrower than its layers")
    # The first adds one vector a layer. The second counts only with hidden_size_per_layer_input, which is refused.
    keys.skip("attn_res_block_size", "vocab_size_per_layer_input")
    keys.refuse_unread()
    return shape


def _context_tokens(keys: Keys) -> int:
    """Some files give the length after YaRN's extension, and some the one before."""
    stated, rope = keys.count(*CONTEXT), keys.get("rope_scaling") or keys.get("rope_parameters")
    match rope:
        case {"factor": int() | float() as factor, "original_max_position_embeddings": int(original)}:
            return max(stated, int(factor * original)) if 0 < factor * original < 2**31 else stated
    return stated


def _name(file: dict[str, Any], family: str) -> str | None:
    """From the content alone, so that a file gives the same result wherever it lies. Folders stay private."""
    origin = file.get("_name_or_path")
    name = re.split(r"[/\\]", origin.rstrip("/\\"))[-1] if isinstance(origin, str) else ""
    name = name.strip(".") or (family and f"Custom {family}")
    return "".join(filter(str.isprintable, name))[:MAX_NAME_CHARACTERS] or None
