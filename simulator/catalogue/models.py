"""The models on offer, and the counts that follow from their shapes. docs/accuracy.md gives the sources."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple


class Latent(NamedTuple):
    """Multi-head latent attention (MLA)."""

    query_rank: int = 1536  # 0 where queries are not compressed.
    kv_rank: int = 512
    rotary_dim: int = 64
    value_dim: int = 128


class Experts(NamedTuple):
    routed: int
    top_k: int
    shared: float  # In widths of a routed expert.
    ffn: int
    dense_first_layers: int


class Matrices(NamedTuple):
    """All the weight matrices of one kind, over all layers."""

    kind: Literal["attention", "mlp", "routed", "shared", "head"]
    parameters: float
    matmuls: float  # In a forward pass, with fused ones counted once.
    inputs_per_token: float  # Values that enter those matmuls.
    active_share: float = 1.0  # Of the parameters, for one token.


@dataclass(frozen=True)
class Model:
    label: str
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    dense_ffn: int
    vocabulary: int
    experts: Experts | None = None
    latent: Latent | None = None
    tied_embeddings: bool = False
    head_dim: int = 128  # Under MLA, without the rotary part.
    mlp_matrices: int = 3  # 2 without a gate.
    uncached_layers: float = 0  # The layers' worth of context that windows and linear attention don't keep.
    linear_layers: int = 0
    linear_width: int = 0  # Weights of such a layer's attention, over the hidden size.

    @property
    def has_shared_experts(self) -> bool:
        return self.experts is not None and self.experts.shared > 0

    @property
    def moe_layers(self) -> int:
        return self.layers - self.experts.dense_first_layers if self.experts else 0

    @cached_property
    def matrices(self) -> list[Matrices]:
        """What a token is multiplied with. Routers, norms and biases are too small to count."""
        attention_inputs = self.layers * (self.hidden + self.heads * self._value_dim)
        linear = self.linear_width * self.hidden or self._attention_parameters
        attention = (
            self.layers - self.linear_layers
        ) * self._attention_parameters + self.linear_layers * linear
        found = [
            Matrices("attention", attention, 2 * self.layers, attention_inputs),
            Matrices("head", self.vocabulary * self.hidden, 1, self.hidden),
        ]
        dense_layers = self.experts.dense_first_layers if self.experts else self.layers
        found.append(self._mlps("mlp", dense_layers, self.dense_ffn, 1, 1))
        if experts := self.experts:
            layers = self.layers - dense_layers
            found.append(self._mlps("routed", layers, experts.ffn, experts.routed, experts.top_k))
            found.append(self._mlps("shared", layers, experts.ffn, experts.shared, experts.shared))
        return [matrices for matrices in found if matrices.parameters]

    @property
    def embedding_parameters(self) -> int:
        """The input table, which takes memory but no arithmetic."""
        return 0 if self.tied_embeddings else self.vocabulary * self.hidden

    @property
    def parameters(self) -> float:
        return self.embedding_parameters + sum(matrices.parameters for matrices in self.matrices)

    @property
    def active_parameters(self) -> float:
        """For one token, counted as publishers do: with both embedding tables."""
        return self.embedding_parameters + sum(item.parameters * item.active_share for item in self.matrices)

    def kv_values_per_token(self, tp: int = 1) -> float:
        """On each GPU of a replica. The cache splits by KV head, so MLA's single latent does not split."""
        if self.latent:
            return self._cached_layers * (self.latent.kv_rank + self.latent.rotary_dim)
        return self._cached_layers * 2 * self.head_dim * self.kv_heads / min(tp, self.kv_heads)

    def attention_flops_per_pair(self, *, decoding: bool) -> float:
        """Forward FLOPs for one token to attend to one other. MLA decodes in its wider latent space."""
        width = 2 * self.latent.kv_rank if self.latent and decoding else self.head_dim + self._value_dim
        rotary = self.latent.rotary_dim if self.latent else 0
        return 2 * self._cached_layers * self.heads * (width + rotary)

    @property
    def _cached_layers(self) -> float:
        return self.layers - self.uncached_layers

    @property
    def _value_dim(self) -> int:
        return self.latent.value_dim if self.latent else self.head_dim

    @property
    def _attention_parameters(self) -> int:
        output = self.heads * self._value_dim * self.hidden
        if self.latent is None:
            return 2 * output + 2 * self.kv_heads * self.head_dim * self.hidden
        query_rank, kv_rank, rotary, value_dim = self.latent
        query_width = self.heads * (self.head_dim + rotary)
        query = query_rank * (self.hidden + query_width) if query_rank else self.hidden * query_width
        key_value = self.hidden * (kv_rank + rotary) + kv_rank * self.heads * (self.head_dim + value_dim)
        return query + key_value + output

    def _mlps(
        self, kind: Literal["mlp", "routed", "shared"], layers: int, ffn: int, copies: float, active: float
    ) -> Matrices:
        parameters = layers * copies * self.mlp_matrices * self.hidden * ffn
        inputs = layers * (self.hidden + active * ffn)
        matmuls = 0 if kind == "shared" else 2 * layers  # Engines fuse shared experts with the routed ones.
        return Matrices(kind, parameters, matmuls, inputs, active / copies if copies else 0)


MODELS = {
    "qwen3-30b-a3b": Model("Qwen3-30B-A3B", 48, 2048, 32, 4, 0, 151_936, Experts(128, 8, 0, 768, 0)),
    "qwen3-235b-a22b": Model("Qwen3-235B-A22B", 94, 4096, 64, 4, 0, 151_936, Experts(128, 8, 0, 1536, 0)),
    "glm-4.5-air": Model("GLM-4.5-Air", 46, 4096, 96, 8, 10_944, 151_552, Experts(128, 8, 1, 1408, 1)),
    "deepseek-v3": Model(
        "DeepSeek-V3", 61, 7168, 128, 1, 18_432, 129_280, Experts(256, 8, 1, 2048, 3), Latent()
    ),
    "kimi-k2": Model("Kimi-K2", 61, 7168, 64, 1, 18_432, 163_840, Experts(384, 8, 1, 2048, 1), Latent()),
    "qwen3-32b": Model("Qwen3-32B", 64, 5120, 64, 8, 25_600, 151_936),
    "qwen3-8b": Model("Qwen3-8B", 36, 4096, 32, 8, 12_288, 151_936),
    "llama-3.1-8b": Model("Llama-3.1-8B", 32, 4096, 32, 8, 14_336, 128_256),
    "qwen2.5-32b": Model("Qwen2.5-32B", 64, 5120, 40, 8, 27_648, 152_064),
    "qwen2.5-7b": Model("Qwen2.5-7B", 28, 3584, 28, 4, 18_944, 152_064),
    "qwen2.5-3b": Model("Qwen2.5-3B", 36, 2048, 16, 2, 11_008, 151_936, tied_embeddings=True),
    "qwen2.5-1.5b": Model("Qwen2.5-1.5B", 28, 1536, 12, 2, 8960, 151_936, tied_embeddings=True),
}
