"""Attention, windows and recurrences, as fields of a CustomModel."""

from collections import Counter
from typing import Any

from ....catalogue.shape import Recurrence, delta_net, kimi_delta, mamba2
from .keys import Keys, refuse_file, whole_number
from .layers import LISTS, POOLS, listed_kinds, window_tokens

HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads")
KV_HEADS = (
    "num_key_value_heads",
    "num_kv_heads",
    "kv_n_heads",
    "num_attention_groups",
    "multi_query_group_num",
)
HEAD_DIM = ("head_dim", "attention_head_dim", "kv_channels")


def read_mixers(keys: Keys, layers: Counter[str], hidden: int) -> dict[str, Any]:
    fields = _attention(keys, hidden)
    if windowed := layers["window"] + layers["sparse_pool"] + layers["dense_pool"]:
        fields |= _window(keys, windowed, fields)
    window_tokens(keys)  # A window that no layer uses changes nothing.
    if keys.family == "deepseek_v4":
        fields |= _pooling(keys, layers)
    elif layers["sparse_pool"] or layers["dense_pool"]:
        raise keys.cannot_cost("has compressed attention")
    if keys.count("index_topk"):
        fields |= _indexer(keys, layers.total())
    if layers["linear"]:
        _, width, state_bytes = _recurrence(keys, layers["linear"], hidden)
        fields |= {
            "linear_layers": layers["linear"],
            "linear_width": width,
            "linear_state_bytes": state_bytes,
        }
    return fields


def _attention(keys: Keys, hidden: int) -> dict[str, Any]:
    heads, kv_heads, head_dim = keys.needed(*HEADS), keys.count(*KV_HEADS), keys.count(*HEAD_DIM)
    keys.skip("qk_head_dim", "mla_use_nope", "multi_query_attention")
    if keys.get("use_bidirectional_attention") not in (None, False, "vision"):
        raise keys.cannot_cost("has use_bidirectional_attention")
    fields = {
        "heads": heads,
        "value_dim": keys.count("v_head_dim"),
        "gated_attention": bool(keys.count("attn_output_gate", "mla_use_output_gate")),
    }
    if kv_rank := keys.count("kv_lora_rank"):
        return fields | {
            "kv_heads": 1,
            "head_dim": keys.needed("qk_nope_head_dim"),
            "kv_rank": kv_rank,
            "query_rank": keys.count("q_lora_rank"),
            "rotary_dim": keys.count("qk_rope_head_dim"),
        }
    one_kv_head = keys.get("multi_query") and not keys.get("new_decoder_architecture")
    return fields | {
        "kv_heads": 1 if one_kv_head else kv_heads or heads,
        "head_dim": head_dim or hidden // heads,
    }


def _window(keys: Keys, layers: int, attention: dict[str, Any]) -> dict[str, Any]:
    if not (tokens := window_tokens(keys)):
        return {}
    fields = {"window_layers": layers, "window_tokens": tokens}
    for name, field in (("swa_num_attention_heads", "heads"), ("swa_v_head_dim", "value_dim")):
        if keys.count(name) not in (0, attention[field]):
            raise keys.cannot_cost(f"has a {name} unlike that of its other layers")
    kv_heads, head_dim = attention["kv_heads"], attention["head_dim"]
    if keys.family == "gemma4_text":  # Its usual keys are the windowed layers'.
        return (
            fields | {"window_kv_heads": kv_heads, "window_head_dim": head_dim} | _gemma_full(keys, kv_heads)
        )
    implied_kv_heads = 2 * kv_heads if keys.family == "mimo_v2_flash" else 0
    return fields | {
        "window_kv_heads": keys.count("swa_num_key_value_heads") or implied_kv_heads,
        "window_head_dim": 0 if keys.count("swa_head_dim") == head_dim else keys.count("swa_head_dim"),
    }


def _gemma_full(keys: Keys, kv_heads: int) -> dict[str, Any]:
    """transformers saves the full layers' figures layer by layer."""
    shared = bool(keys.get("attention_k_eq_v"))
    full_kv_heads, full_dim = keys.count("num_global_key_value_heads"), keys.count("global_head_dim")
    full = {"num_key_value_heads": (shared and full_kv_heads) or kv_heads, "head_dim": full_dim or 512}
    if by_layer := keys.get("per_layer_config"):
        first, *rest = by_layer.values() if isinstance(by_layer, dict) else [None]
        if not (isinstance(first, dict) and first.keys() <= full.keys() and all(it == first for it in rest)):
            raise keys.cannot_cost("has layers of several shapes in per_layer_config")
        full |= {name: whole_number(name, value) for name, value in first.items()}
    return {"kv_heads": full["num_key_value_heads"], "head_dim": full["head_dim"], "keys_as_values": shared}


def _pooling(keys: Keys, layers: Counter[str]) -> dict[str, Any]:
    if not any(map(keys.get, LISTS)):
        raise refuse_file("has no compress_ratios", "Use the config.json that lies beside the weights.")
    tokens = {kind: ratio for ratio, kind in LISTS["compress_ratios"].items()}
    if keys.get("compress_rates") not in (None, {name: tokens[kind] for name, kind in POOLS.items()}):
        raise keys.cannot_cost("has other compress_rates than 4 and 128")
    keys.skip("num_hash_layers", "hc_sinkhorn_iters")
    return {
        "query_rank": keys.needed("q_lora_rank"),
        "output_rank": keys.needed("o_lora_rank"),
        "output_groups": keys.needed("o_groups"),
        **{f"{kind}_layers": layers[kind] for kind in POOLS.values()},
        **{f"{kind}_tokens": tokens[kind] for kind in POOLS.values()},
    }


def _indexer(keys: Keys, layers: int) -> dict[str, Any]:
    if keys.get("indexer_types"):  # Refuses layers that share an indexer.
        listed_kinds(keys, "indexer_types", {"full": "full"}, layers)
    return {
        "sparse_tokens": keys.count("index_topk"),
        "index_heads": keys.needed("index_n_heads"),
        "index_dim": keys.needed("index_head_dim"),
    }


def _recurrence(keys: Keys, layers: int, hidden: int) -> Recurrence:
    state_format = keys.get("mamba_ssm_dtype") or keys.get("mamba_ssm_cache_dtype")
    value_bytes = 2 if state_format in ("bfloat16", "float16") else 4
    if keys.count("linear_num_value_heads"):
        return delta_net(
            layers,
            key_heads=keys.needed("linear_num_key_heads"),
            value_heads=keys.needed("linear_num_value_heads"),
            key_dim=keys.needed("linear_key_head_dim"),
            value_dim=keys.needed("linear_value_head_dim"),
            kernel=keys.needed("linear_conv_kernel_dim"),
            value_bytes=value_bytes,
        )
    if keys.family == "kimi_linear":
        heads, dim = keys.needed("linear_num_heads"), keys.needed("linear_head_dim")
        kernel = keys.needed("linear_short_conv_kernel_size", "linear_conv_kernel_dim")
        return kimi_delta(
            layers, hidden, heads, dim, kernel, full_gate=bool(keys.get("linear_use_full_rank_gate"))
        )
    if heads := keys.count("mamba_num_heads", "mamba_n_heads"):
        keys.skip("expand", "mamba_expand", "chunk_size", "mamba_chunk_size", "time_step_rank")
        return mamba2(
            layers,
            heads,
            dim=keys.needed("mamba_head_dim", "mamba_d_head"),
            state_dim=keys.needed("ssm_state_size", "mamba_d_state", "mamba_state_dim"),
            groups=keys.needed("n_groups", "mamba_n_groups", "mamba_num_groups"),
            kernel=keys.needed("conv_kernel", "mamba_d_conv"),
            value_bytes=value_bytes,
        )
    raise keys.cannot_cost("has linear layers that are not Gated DeltaNet, KDA or Mamba-2")
