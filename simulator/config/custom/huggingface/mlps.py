"""Dense MLPs and experts, as fields of a CustomModel."""

from collections import Counter
from typing import Any

from .keys import Keys
from .layers import listed_kinds

FFN = ("intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner")
EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts", "num_routed_experts")
TOP_K = (
    "num_experts_per_tok",
    "num_experts_per_token",
    "experts_per_token",
    "top_k_experts",
    "moe_topk",
    "moe_top_k",
    "moe_k",
)
EXPERT_FFN = (
    "moe_intermediate_size",
    "expert_intermediate_size",
    "expert_ffn_hidden_size",
    "moe_ffn_hidden_size",
)
SHARED = ("n_shared_experts", "num_shared_experts", "num_shared_expert", "moe_num_shared_experts")
SHARED_FFN = (
    "shared_expert_intermediate_size",
    "moe_shared_expert_intermediate_size",
    "shared_intermediate_size",
    "share_expert_dim",
)
DENSE_FIRST = ("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index")
MOE_EVERY = ("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step", "moe_layer_interval")

EXPERT_HIDDEN = ("moe_latent_size", "routed_expert_hidden_size")
MLP_KINDS = {"dense": "mlp", "sparse": "moe", "moe": "moe", "hash_moe": "moe"}


def read_mlps(keys: Keys, layers: Counter[str], hidden: int) -> dict[str, Any]:
    ungated, experts = bool(keys.get("ungated_mlp")), keys.count(*EXPERTS)
    fields = {"ungated": ungated, "mlp_only_layers": layers["mlp"] + layers["moe"]}
    if fields["mlp_only_layers"]:
        moe_layers, dense_layers = layers["moe"], layers["mlp"]
    else:
        moe_layers = _expert_layers(keys, layers.total()) if experts > 1 else 0
        dense_layers = layers.total() - moe_layers
    # Gemma 4 keeps its dense MLP beside the experts, where it is the same as a shared one.
    beside_experts = keys.get("enable_moe_block")
    keys.skip(
        *MOE_EVERY, *DENSE_FIRST, "mlp_only_layers", "mlp_layer_types", "moe_layer_end_index", "moe_layers"
    )
    ffn = keys.count("intermediate_size_mlp", *FFN) or (4 * hidden if ungated else 0)
    if not moe_layers:
        keys.skip(*TOP_K, *EXPERT_FFN, *SHARED, *SHARED_FFN, *EXPERT_HIDDEN)
        if keys.family == "granitemoehybrid":  # Its dense models have the shared MLP alone.
            ffn = keys.count(*SHARED_FFN)
        return fields | {"dense_ffn": ffn or keys.needed(*FFN)}

    keys.skip("num_expert_group", "num_expert_groups", "shared_moe_mode", "mlp_intermediate_size")
    expert_ffn = keys.count(*EXPERT_FFN) or keys.needed(*FFN)
    shared_experts = keys.count(*SHARED)
    return fields | {
        "dense_ffn": (ffn or keys.needed(*FFN)) if dense_layers else 0,
        "experts": keys.needed(*EXPERTS),
        "top_k": keys.needed(*TOP_K),
        "expert_ffn": expert_ffn,
        "expert_hidden": keys.count(*EXPERT_HIDDEN),
        "shared_ffn": keys.count(*SHARED_FFN) or (ffn if beside_experts else shared_experts * expert_ffn),
        "dense_layers": dense_layers,
    }


def _expert_layers(keys: Keys, layers: int) -> int:
    if keys.get("mlp_layer_types"):
        return listed_kinds(keys, "mlp_layer_types", MLP_KINDS, layers).count("moe")
    if keys.listed("moe_layer_freq"):
        return listed_kinds(keys, "moe_layer_freq", {0: "mlp", 1: "moe"}, layers).count("moe")
    if numbers := keys.listed("moe_layers"):
        return len(numbers)
    every, dense = keys.count(*MOE_EVERY) or 1, keys.listed("mlp_only_layers")[:layers]
    # DeepSeek counts its layers from 0, the rest from 1.
    offset = 0 if keys.get("moe_layer_freq") else 1
    last = keys.get("moe_layer_end_index")
    end = min(layers, last + 1) if isinstance(last, int) and last >= 0 else layers
    return sum(
        (layer + offset) % every == 0 and layer not in dense for layer in range(keys.count(*DENSE_FIRST), end)
    )
