"""How many layers there are of each kind, from whichever list or pattern a family uses."""

from collections import Counter
from typing import Any

from ....errors import quote
from .keys import Keys, refuse_file

LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
MAX_LAYERS = 1024

MIXERS = {
    **dict.fromkeys(
        ["full_attention", "attention", "indexed_attention", "deepseek_sparse_attention"], "full"
    ),
    **dict.fromkeys(["sliding_attention", "chunked_attention"], "window"),
    **dict.fromkeys(["linear_attention", "mamba"], "linear"),
}
POOLS = {"compressed_sparse_attention": "sparse_pool", "heavily_compressed_attention": "dense_pool"}
# Each key that lists the layers, with the kind that each entry stands for. Nemotron-H's have one block each.
LISTS: dict[str, dict[Any, str]] = {
    "layers_block_type": MIXERS | {"moe": "moe", "mlp": "mlp"},
    "hybrid_override_pattern": {"*": "full", "M": "linear", "E": "moe", "-": "mlp"},
    "layer_types": MIXERS | POOLS,
    "hybrid_layer_pattern": {0: "full", 1: "window"},
    "attn_type_list": {0: "linear", 1: "full"},
    "compress_ratios": {0: "window", 4: "sparse_pool", 128: "dense_pool"},
}
PERIODS = ("sliding_window_pattern", "_sliding_window_pattern")


def count_layers(keys: Keys) -> Counter[str]:
    keys.skip(*LISTS, *PERIODS, "full_attention_interval", "max_window_layers", "sliding_windows")
    keys.skip("linear_kda_layers", "linear_full_attn_layers", "use_sliding_window")
    if (layers := keys.count(*LAYERS)) > MAX_LAYERS:
        raise refuse_file(f"has {quote(layers)} layers", "Check that figure.")
    for name, kinds in LISTS.items():
        if keys.get(name):
            return Counter(listed_kinds(keys, name, kinds, layers or MAX_LAYERS + 1))

    layers = keys.needed(*LAYERS)
    if numbers := keys.listed("linear_kda_layers"):
        return Counter(linear=len(numbers), full=layers - len(numbers))
    if interval := keys.count("full_attention_interval"):
        return Counter(linear=layers - layers // interval, full=layers // interval)
    if not window_tokens(keys):
        return Counter(full=layers)
    period = keys.count(*PERIODS)
    full = layers // period if period else min(layers, keys.count("max_window_layers"))
    return Counter(window=layers - full, full=full)


def listed_kinds(keys: Keys, name: str, kinds: dict[Any, str], layers: int) -> list[str]:
    """Entries past the last layer are for multi-token prediction."""
    entries = keys.get(name)
    if not isinstance(entries, list | str) or len(entries) < keys.count(*LAYERS):
        raise refuse_file(f"has a {name} that doesn't list every layer", "Give one entry for each.")
    for entry in entries[:layers]:
        if not isinstance(entry, int | str) or entry not in kinds:
            raise keys.cannot_cost(f"has {quote(entry)} in {name}")
    return [kinds[entry] for entry in entries[:layers]]


def window_tokens(keys: Keys) -> int:
    tokens = keys.count("sliding_window", "sliding_window_size", "attention_chunk_size")
    return tokens if keys.get("use_sliding_window", True) and tokens <= 2**20 else 0
