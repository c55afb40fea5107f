"""A model's shape from its Hugging Face config.json, under the names that the families give to its parts."""

import re
from typing import Any, TypeGuard

from ...errors import InputError, quote
from ...parsing.knobs import MAX_NAME_CHARACTERS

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
LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
HIDDEN = ("hidden_size", "n_embd", "d_model", "n_embed")
HEADS = ("num_attention_heads", "n_head", "n_heads", "num_heads")
KV_HEADS = (
    "num_key_value_heads",
    "num_kv_heads",
    "kv_n_heads",
    "num_attention_groups",
    "multi_query_group_num",
)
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

ACTIVATION = ("hidden_act", "activation_function", "activation")

# What a family's code fixes, so that its files needn't say it.
TIED_FAMILIES = re.compile(r"gemma|gpt2|gpt_bigcode|bloom|opt$|cohere|starcoder2|falcon$|ernie4_5|smollm3")
GATED_GELU_FAMILIES = re.compile(r"gemma|grok|bitnet")
# Signs of layers that are more than one attention and one MLP, which is all that the costs describe.
FOREIGN = re.compile(
    r"mamba_|ssm_|state_size|hybrid_override_pattern|block_configs|conv_L_cache|zero_expert_num|compress_rat"
    r"|hidden_size_per_layer_input|is_encoder_decoder|jetmoe"
)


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


def is_huggingface(value: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(value, dict) and any(
        key in value for key in ("model_type", "architectures", *HIDDEN, *NESTS)
    )


def read_shape(file: dict[str, Any]) -> dict[str, Any]:
    """The fields of a CustomModel."""
    keys = Keys(file)
    signs = [keys.family, *(str(key) for key, value in keys.values.items() if value)]
    if sign := next(filter(FOREIGN.match, signs), None):
        raise refuse_file(
            f"has {quote(sign)}, so its layers are not a decoder's usual attention and MLP",
            "Choose a model of about its size.",
        )
    layers, hidden, heads = keys.needed(*LAYERS), keys.needed(*HIDDEN), keys.needed(*HEADS)
    if layers > 1024:
        raise refuse_file(f"has {quote(layers)} layers", "Check that figure.")
    shape = {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "vocabulary": keys.needed("vocab_size", "padded_vocab_size"),
        "tied_embeddings": keys.values.get("tie_word_embeddings", bool(TIED_FAMILIES.match(keys.family))),
        **_attention(keys),
        **_layer_kinds(keys, layers),
        **_mlp(keys, layers, hidden),
    }
    return {"name": _name(file, keys.family), **shape}


def _attention(keys: Keys) -> dict[str, Any]:
    if kv_rank := keys.count("kv_lora_rank"):
        return {
            "kv_heads": 1,
            "head_dim": keys.needed("qk_nope_head_dim"),
            "kv_rank": kv_rank,
            "query_rank": keys.count("q_lora_rank"),
            "rotary_dim": keys.count("qk_rope_head_dim"),
            "value_dim": keys.count("v_head_dim"),
        }
    one_kv_head = keys.values.get("multi_query") and not keys.values.get("new_decoder_architecture")
    return {
        "kv_heads": 1 if one_kv_head else keys.count(*KV_HEADS) or None,
        "head_dim": keys.count("head_dim", "attention_head_dim", "kv_channels") or None,
    }


def _layer_kinds(keys: Keys, layers: int) -> dict[str, Any]:
    """How many layers keep a window of the context, or none of it."""
    window_tokens, windowed, linear = 0, 0, 0
    if keys.values.get("use_sliding_window", True):
        window_tokens = keys.count("sliding_window", "attention_chunk_size")
    if kinds := keys.listed("layer_types"):
        windowed = kinds.count("sliding_attention") + kinds.count("chunked_attention")
        linear = kinds.count("linear_attention")
    elif interval := keys.count("full_attention_interval"):
        linear = layers - layers // interval
    elif flags := keys.listed("attn_type_list"):
        linear = flags.count(0)
    elif numbers := keys.listed("kda_layers"):
        linear = len(numbers)
    else:
        period = keys.count("sliding_window_pattern")
        windowed = layers - (layers // period if period else min(layers, keys.count("max_window_layers")))
    kinds_found = {"linear_layers": linear, "sparse_tokens": keys.count("index_topk")}
    if linear:  # A gated delta rule projects to queries, keys, values and a gate, and back from the values.
        key_width = keys.count("linear_num_key_heads") * keys.count("linear_key_head_dim")
        value_width = keys.count("linear_num_value_heads") * keys.count("linear_value_head_dim")
        kinds_found["linear_width"] = 2 * key_width + 3 * value_width
    if windowed and 0 < window_tokens <= 2**20:
        kinds_found |= {"window_layers": windowed, "window_tokens": window_tokens}
    return kinds_found


def _mlp(keys: Keys, layers: int, hidden: int) -> dict[str, Any]:
    activation = next(
        (keys.values[name] for name in ACTIVATION if isinstance(keys.values.get(name), str)), ""
    )
    states_ffn = any(name in keys.values for name in (*FFN, *EXPERT_FFN))
    ungated = "elu" in activation and not GATED_GELU_FAMILIES.match(keys.family)
    ffn = keys.count(*FFN) if states_ffn or not ungated else 4 * hidden
    experts = keys.count(*EXPERTS)
    dense_layers = layers - _expert_layers(keys, layers) if experts > 1 else layers
    if dense_layers == layers:
        _refuse_unknown_experts(keys, experts)
        return {"dense_ffn": ffn or keys.needed(*FFN), "ungated": ungated}

    expert_ffn = keys.count(*EXPERT_FFN) or keys.needed(*FFN)
    return {
        "dense_ffn": (keys.count("intermediate_size_mlp") or keys.needed(*FFN)) if dense_layers else 0,
        "ungated": ungated,
        "experts": experts,
        "top_k": keys.needed(*TOP_K),
        "expert_ffn": expert_ffn,
        "shared_ffn": keys.count(*SHARED_FFN) or keys.count(*SHARED) * expert_ffn,
        "dense_layers": dense_layers,
    }


def _expert_layers(keys: Keys, layers: int) -> int:
    if kinds := keys.listed("mlp_layer_types"):
        return layers - kinds.count("dense")
    if flags := keys.listed("moe_layer_freq"):
        return sum(map(bool, flags))
    if numbers := keys.listed("moe_layers"):
        return len(numbers)
    every, dense = keys.count(*MOE_EVERY) or 1, keys.listed("mlp_only_layers")[:layers]
    # DeepSeek counts its layers from 0, the rest from 1.
    offset = 0 if "moe_layer_freq" in keys.values else 1
    return sum(
        (layer + offset) % every == 0 and layer not in dense
        for layer in range(keys.count(*DENSE_FIRST), layers)
    )


def _refuse_unknown_experts(keys: Keys, experts: int) -> None:
    """Read as dense, such a model would be many times too small."""
    for key, value in keys.values.items():
        if not experts and "expert" in str(key) and isinstance(value, int) and value > 1:
            raise refuse_file(
                f"has {quote(key)}, but no number of experts under a known name", "Add num_experts."
            )


def _name(file: dict[str, Any], family: str) -> str | None:
    """From the content alone, so that a file gives the same result wherever it lies. Folders stay private."""
    origin = file.get("_name_or_path")
    name = re.split(r"[/\\]", origin.rstrip("/\\"))[-1] if isinstance(origin, str) else ""
    name = name.strip(".") or (family and f"Custom {family}")
    return "".join(filter(str.isprintable, name))[:MAX_NAME_CHARACTERS] or None
