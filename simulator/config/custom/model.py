"""A model from its shape."""

from functools import lru_cache, partial
from typing import Any, Self

from ...catalogue.models import Experts, Latent, Model
from ...errors import InputError
from ...parsing.knobs import Knob
from .huggingface import is_huggingface, read_shape
from .table import CustomTable

size = partial(Knob, "Shape", bounds=(1, 2**20))
optional = partial(Knob, "Shape", bounds=(0, 2**20))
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

    experts: int = optional("Routed experts", "In each layer that has them.").field(0)
    top_k: int = optional("Experts per token", "Routed ones.").field(0)
    expert_ffn: int = optional("Expert width", "Of one routed expert.").field(0)
    shared_ffn: int = optional("Shared width", "Of all shared experts together.").field(0)
    dense_layers: int = layer_count("Dense layers", "Layers without experts, in a model with them.").field(0)

    kv_rank: int = optional("KV rank", "Above 0, the attention is MLA.").field(0)
    query_rank: int = optional("Query rank", "Under MLA; 0 if queries are not compressed.").field(0)
    rotary_dim: int = optional("Rotary size", "Under MLA.").field(0)
    value_dim: int = optional("Value size", "Under MLA, if it differs from the head size.").field(0)

    window_layers: int = layer_count("Windowed layers", "Layers that attend to a window only.").field(0)
    window_tokens: int = optional("Window", "Tokens that those keep.", unit="tokens").field(0)
    sparse_tokens: int = optional(
        "Sparse attention", "Tokens that it picks to attend to.", unit="tokens"
    ).field(0)
    linear_layers: int = layer_count("Linear layers", "Layers of linear attention, with no KV cache.").field(
        0
    )
    linear_width: int = optional("Linear width", "Their projections' weights over the hidden size.").field(0)

    @classmethod
    def read(cls, value: object) -> Self:
        """Its own fields, or the content of a Hugging Face config.json."""
        return super().read(read_shape(value) if is_huggingface(value) else value)

    @classmethod
    def check(cls, given: dict[str, Any]) -> None:
        def get(name: str) -> int:
            return int(given.get(name, 0))

        is_moe, layers = get("experts") > 0, get("layers")
        faults = {
            "has more kv_heads than heads": get("kv_heads") > get("heads"),
            "has experts, so it needs expert_ffn": is_moe and not get("expert_ffn"),
            "needs a top_k from 1 to its number of experts": is_moe
            and not 0 < get("top_k") <= get("experts"),
            "describes experts, but their number is 0": not is_moe
            and any(map(get, ("top_k", "expert_ffn", "shared_ffn"))),
            "has experts, but dense_layers leaves no layer for them": is_moe
            and get("dense_layers") >= layers,
            "has dense layers, so it needs dense_ffn": (get("dense_layers") or not is_moe)
            and not get("dense_ffn"),
            "has window_layers, so it needs window_tokens": get("window_layers") and not get("window_tokens"),
            "has more window_layers and linear_layers than layers": get("window_layers")
            + get("linear_layers")
            > layers,
            "needs one layer with a KV cache, but all are linear_layers": get("linear_layers") == layers,
        }
        if fault := next((fault for fault, applies in faults.items() if applies), None):
            raise InputError(f"custom_model {fault}. Check those figures.", knob=cls.owner)

    def shape(self, context_tokens: float) -> Model:
        """A windowed layer counts as the share of a typical context that its window holds."""
        beyond_window = max(0.0, 1 - self.window_tokens / context_tokens)
        return _shape(self, self.linear_layers + self.window_layers * beyond_window)


@lru_cache(maxsize=64)  # A Model works out its matrices once.
def _shape(custom: CustomModel, uncached_layers: float) -> Model:
    experts = latent = None
    if custom.experts:
        experts = Experts(
            custom.experts,
            custom.top_k,
            custom.shared_ffn / custom.expert_ffn,
            custom.expert_ffn,
            custom.dense_layers,
        )
    if custom.kv_rank:
        latent = Latent(
            custom.query_rank, custom.kv_rank, custom.rotary_dim, custom.value_dim or custom.head_dim
        )
    return Model(
        label=custom.name,
        layers=custom.layers,
        hidden=custom.hidden,
        heads=custom.heads,
        kv_heads=1 if latent else custom.kv_heads,
        dense_ffn=custom.dense_ffn,
        vocabulary=custom.vocabulary,
        experts=experts,
        latent=latent,
        tied_embeddings=custom.tied_embeddings,
        head_dim=custom.head_dim,
        mlp_matrices=2 if custom.ungated else 3,
        uncached_layers=uncached_layers,
        linear_layers=custom.linear_layers,
        linear_width=custom.linear_width,
    )
