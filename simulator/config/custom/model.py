"""A model from its shape."""

from functools import lru_cache, partial
from typing import Any, Self

from ...catalogue.shape import Experts, Latent, Model, Pooling, Recurrence, Sparse, Window
from ...errors import InputError
from ...parsing.knobs import Knob
from .huggingface import is_huggingface, read_shape
from .table import CustomTable

size = partial(Knob, "Shape", bounds=(1, 2**20))
optional = partial(Knob, "Shape", bounds=(0, 2**20))
tokens = partial(optional, unit="tokens")
layer_count = partial(Knob, "Shape", bounds=(0, 1024))


class CustomModel(CustomTable):
    """The defaults belong to link version 1. A part that the model lacks is 0."""

    owner = "custom_model"

    name: str = Knob("Shape", "Name", "What results call it.").field("Custom model")
    layers: int = size("Layers", "Without multi-token-prediction layers.", bounds=(1, 1024)).field()
    hidden: int = size("Hidden size", "Width of the residual stream.").field()
    vocabulary: int = size("Vocabulary", "Rows of the embedding table.", bounds=(1, 2**24)).field()
    tied_embeddings: bool = Knob("Shape", "Tied embeddings", "The head reuses that table.").field(False)
    heads: int = size("Heads", "Query heads.", bounds=(1, 4096)).field()
    kv_heads: int = size("KV heads", "Key and value heads.", bounds=(1, 4096), follows="heads").field(
        lambda shape: shape["heads"]
    )
    head_dim: int = size(
        "Head size", "Under MLA, without the rotary part.", follows="hidden over heads"
    ).field(lambda shape: max(1, shape["hidden"] // shape["heads"]))
    dense_ffn: int = optional("MLP width", "Of a layer without experts.").field(0)
    ungated: bool = Knob("Shape", "Ungated MLP", "Two matrices in place of three.").field(False)
    value_dim: int = optional("Value size", "If it differs from the head size.").field(0)
    gated_attention: bool = Knob("Shape", "Gated attention", "A projection gates its output.").field(False)
    keys_as_values: bool = Knob("Shape", "Keys as values", "In layers without a window.").field(False)
    mlp_only_layers: int = layer_count("MLP-only layers", "Above 0, the other layers have no MLP.").field(0)
    max_context_tokens: int = tokens("Context", "The longest that it is made for.", bounds=(0, 2**31)).field(
        0
    )

    experts: int = optional("Routed experts", "In each layer that has them.").field(0)
    top_k: int = optional("Experts per token", "Routed ones.").field(0)
    expert_ffn: int = optional("Expert width", "Of one routed expert.").field(0)
    shared_ffn: int = optional("Shared width", "Of all shared experts together.").field(0)
    dense_layers: int = layer_count("Dense layers", "Layers without experts, in a model with them.").field(0)
    expert_hidden: int = optional("Expert input", "Of routed experts, if not the hidden size.").field(0)

    kv_rank: int = optional("KV rank", "Above 0, the attention is MLA.").field(0)
    query_rank: int = optional("Query rank", "Under MLA or pooling; 0 if queries are not compressed.").field(
        0
    )
    rotary_dim: int = optional("Rotary size", "Under MLA.").field(0)

    window_layers: int = layer_count("Windowed layers", "Layers that attend to a window only.").field(0)
    window_tokens: int = tokens("Window", "Tokens that those keep.").field(0)
    window_kv_heads: int = optional("Window KV heads", "If they differ from the other layers'.").field(0)
    window_head_dim: int = optional("Window head size", "If it differs from the other layers'.").field(0)

    sparse_tokens: int = tokens("Sparse attention", "Tokens that an indexer picks to attend to.").field(0)
    index_heads: int = optional("Indexer heads", "Under sparse attention.").field(0)
    index_dim: int = optional("Indexer head size", "Under sparse attention.").field(0)

    linear_layers: int = layer_count("Linear layers", "Of linear attention or Mamba: no KV cache.").field(0)
    linear_width: int = optional("Linear width", "Their projections' weights over the hidden size.").field(0)
    linear_state_bytes: int = optional(
        "Linear state", "Of one such layer and sequence; 0 estimates it from the width.", bounds=(0, 2**31)
    ).field(0)

    output_rank: int = optional("Output rank", "Above 0, attention pools tokens, as in DeepSeek-V4.").field(0)
    output_groups: int = optional("Output groups", "Groups of heads, each projected to that rank.").field(0)
    sparse_pool_layers: int = layer_count("Sparse pooled layers", "They read the entries picked.").field(0)
    sparse_pool_tokens: int = tokens("Sparse pool", "Tokens in one entry of those.").field(0)
    dense_pool_layers: int = layer_count("Dense pooled layers", "They read all their entries.").field(0)
    dense_pool_tokens: int = tokens("Dense pool", "Tokens in one entry of those.").field(0)

    @classmethod
    def read(cls, value: object) -> Self:
        """Its own fields, or the content of a Hugging Face config.json."""
        return super().read(read_shape(value) if is_huggingface(value) else value)

    @classmethod
    def check(cls, given: dict[str, Any]) -> None:
        def get(name: str) -> int:
            return int(given.get(name, 0))

        is_moe, layers = get("experts") > 0, get("layers")
        mixer_layers, pooled_layers = (
            layers - get("mlp_only_layers"),
            get("sparse_pool_layers") + get("dense_pool_layers"),
        )
        faults = {
            "has more kv_heads than heads": get("kv_heads") > get("heads"),
            "has experts, so it needs expert_ffn": is_moe and not get("expert_ffn"),
            "needs a top_k from 1 to its number of experts": is_moe
            and not 0 < get("top_k") <= get("experts"),
            "describes experts, but their number is 0": not is_moe
            and any(map(get, ("top_k", "expert_ffn", "shared_ffn", "expert_hidden"))),
            "has experts, but dense_layers leaves no layer for them": is_moe
            and get("dense_layers") >= (get("mlp_only_layers") or layers),
            "has dense layers, so it needs dense_ffn": (get("dense_layers") or not is_moe)
            and not get("dense_ffn"),
            "has window_layers, so it needs window_tokens": get("window_layers") and not get("window_tokens"),
            "has more window_layers and linear_layers than layers": get("window_layers")
            + get("linear_layers")
            > mixer_layers,
            "needs one layer with a KV cache, but all are linear_layers": get("linear_layers")
            == mixer_layers,
            "has pooled layers, so it needs output_rank": pooled_layers and not get("output_rank"),
            "has more pooled layers than window_layers": pooled_layers > get("window_layers"),
            "has output_rank, so it needs query_rank, output_groups and a window in every layer": get(
                "output_rank"
            )
            and not (get("query_rank") and get("output_groups") and get("window_layers") == layers),
        }
        if fault := next((fault for fault, applies in faults.items() if applies), None):
            raise InputError(f"custom_model {fault}. Check those figures.", knob=cls.owner)

    @property
    def shape(self) -> Model:
        return _shape(self)


@lru_cache(maxsize=64)  # A Model works out its matrices once.
def _shape(custom: CustomModel) -> Model:
    window = Window(
        custom.window_layers, custom.window_tokens, custom.window_kv_heads, custom.window_head_dim
    )
    return Model(
        label=custom.name,
        layers=custom.layers,
        hidden=custom.hidden,
        heads=custom.heads,
        kv_heads=1 if custom.kv_rank else custom.kv_heads,
        dense_ffn=custom.dense_ffn,
        vocabulary=custom.vocabulary,
        experts=_experts(custom) if custom.experts else None,
        latent=Latent(custom.query_rank, custom.kv_rank, custom.rotary_dim) if custom.kv_rank else None,
        tied_embeddings=custom.tied_embeddings,
        head_dim=custom.head_dim,
        value_dim=0 if custom.value_dim == custom.head_dim else custom.value_dim,
        mlp_matrices=2 if custom.ungated else 3,
        gated_attention=custom.gated_attention,
        keys_as_values=custom.keys_as_values,
        window=window if window.layers else None,
        recurrence=_recurrence(custom) if custom.linear_layers else None,
        sparse=Sparse(custom.sparse_tokens, custom.index_heads, custom.index_dim)
        if custom.sparse_tokens
        else None,
        pooling=_pooling(custom) if custom.output_rank else None,
        mlp_only_layers=custom.mlp_only_layers,
        max_context_tokens=custom.max_context_tokens,
    )


def _experts(custom: CustomModel) -> Experts:
    shared = custom.shared_ffn / custom.expert_ffn
    return Experts(
        custom.experts, custom.top_k, shared, custom.expert_ffn, custom.dense_layers, custom.expert_hidden
    )


def _recurrence(custom: CustomModel) -> Recurrence:
    """Left out, the width is attention's, and the state Qwen3-Next's: 128 bytes for each unit of width."""
    width = custom.linear_width or 2 * (custom.heads + custom.kv_heads) * custom.head_dim
    return Recurrence(custom.linear_layers, width, custom.linear_state_bytes or 128 * width)


def _pooling(custom: CustomModel) -> Pooling:
    return Pooling(
        custom.sparse_pool_layers,
        custom.sparse_pool_tokens or 1,
        custom.dense_pool_layers,
        custom.dense_pool_tokens or 1,
        custom.query_rank,
        custom.output_groups,
        custom.output_rank,
    )
