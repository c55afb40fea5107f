"""A model's shape, and the counts that follow from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple


class Latent(NamedTuple):
    """Multi-head latent attention (MLA)."""

    query_rank: int = 1536  # 0 where queries are not compressed.
    kv_rank: int = 512
    rotary_dim: int = 64


class Experts(NamedTuple):
    routed: int
    top_k: int
    shared: float  # In widths of a routed expert.
    ffn: int
    dense_first_layers: int = 0
    hidden: int = 0  # What the routed ones read and write, if narrower than the model.


class Window(NamedTuple):
    """Layers that keep only the latest tokens."""

    layers: int
    tokens: int
    kv_heads: int = 0  # Like the next, 0 if as in the other layers.
    head_dim: int = 0


class Recurrence(NamedTuple):
    """Layers of linear attention or Mamba, which keep a state of fixed size in place of a cache."""

    layers: int
    width: int  # One layer's weights, over the hidden size.
    state_bytes: int  # Of one layer, for one sequence.


class Sparse(NamedTuple):
    """An indexer scans a small key of each token, and picks those that attention reads."""

    tokens: int
    index_heads: int
    index_dim: int


class Pooling(NamedTuple):
    """DeepSeek-V4's attention. Beside its window, a layer may keep one entry for each run of tokens."""

    sparse_layers: int  # These read the entries that the indexer picks, the dense ones all of theirs.
    sparse_run_tokens: int
    dense_layers: int
    dense_run_tokens: int
    query_rank: int
    output_groups: int
    output_rank: int


class Matrices(NamedTuple):
    """All the weight matrices of one kind, over all layers."""

    kind: Literal["attention", "mlp", "routed", "shared", "head"]
    parameters: float
    matmuls: float  # In a forward pass, with fused ones counted once.
    inputs_per_token: float  # Values that enter those matmuls.
    active_share: float = 1.0  # Of the parameters, for one token.


class Cache(NamedTuple):
    """One kind of KV cache, over the layers that have it."""

    layers: int
    kv_heads: int
    values_per_head: int
    flops_per_pair: int  # In one layer.
    decode_flops_per_pair: int
    kept_tokens: float = math.inf
    read_tokens: float = math.inf
    run_tokens: int = 1  # Pooled into one entry.

    def values_per_token(self, tp: int) -> float:
        """The cache splits by KV head, so MLA's single latent does not split."""
        return self.layers * self.values_per_head * self.kv_heads / min(tp, self.kv_heads) / self.run_tokens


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
    value_dim: int = 0  # If it differs from `head_dim`.
    mlp_matrices: int = 3  # 2 without a gate.
    gated_attention: bool = False
    keys_as_values: bool = False  # In the layers without a window, one projection gives both.
    window: Window | None = None
    recurrence: Recurrence | None = None
    sparse: Sparse | None = None
    pooling: Pooling | None = None
    mlp_only_layers: int = 0  # Above 0, as in Nemotron-H, the other layers have no MLP.
    max_context_tokens: int = 0  # 0 if unknown.
    # Windows and sparse attention cost their share of this context. An endless one leaves what keeps growing.
    typical_context_tokens: float = math.inf

    @property
    def has_shared_experts(self) -> bool:
        return self.experts is not None and self.experts.shared > 0

    @property
    def mlp_layers(self) -> int:
        """With or without experts."""
        return self.mlp_only_layers or self.layers

    @property
    def moe_layers(self) -> int:
        return self.mlp_layers - self.experts.dense_first_layers if self.experts else 0

    @property
    def mixer_layers(self) -> int:
        """With attention or a recurrence."""
        return self.layers - self.mlp_only_layers

    @property
    def latent_layers(self) -> int:
        return self._attention_layers if self.latent else 0

    @property
    def blocks(self) -> int:
        """Mixers and MLPs. Under tensor parallelism, each ends in an all-reduce."""
        return self.mixer_layers + self.mlp_layers

    @property
    def routed_hidden(self) -> int:
        """Values that a token sends to each of its experts."""
        return (self.experts and self.experts.hidden) or self.hidden

    @cached_property
    def matrices(self) -> list[Matrices]:
        """What a token is multiplied with. Routers, norms and biases are too small to count."""
        mixer_inputs = self.mixer_layers * (self.hidden + self.heads * (self.value_dim or self.head_dim))
        found = [
            Matrices("attention", self._mixer_parameters, 2 * self.mixer_layers, mixer_inputs),
            Matrices("head", self.vocabulary * self.hidden, 1, self.hidden),
            self._mlps("mlp", self.mlp_layers - self.moe_layers, self.dense_ffn, 1, 1),
        ]
        if experts := self.experts:
            layers = self.moe_layers
            found.append(self._mlps("routed", layers, experts.ffn, experts.routed, experts.top_k))
            shared = self._mlps("shared", layers, experts.ffn, experts.shared, experts.shared)
            # Every token also passes the projections into and out of narrow experts.
            projections = 2 * layers * self.hidden * experts.hidden
            found.append(shared._replace(parameters=shared.parameters + projections))
        return [matrices for matrices in found if matrices.parameters]

    @property
    def embedding_parameters(self) -> int:
        """The input table, which takes memory but no arithmetic."""
        return 0 if self.tied_embeddings else self.vocabulary * self.hidden

    @cached_property
    def parameters(self) -> float:
        return self.embedding_parameters + sum(matrices.parameters for matrices in self.matrices)

    @cached_property
    def active_parameters(self) -> float:
        """For one token, counted as publishers do: with both embedding tables."""
        return self.embedding_parameters + sum(item.parameters * item.active_share for item in self.matrices)

    def kv_values_per_token(self, tp: int = 1) -> float:
        """Held on each GPU of a replica, for one token of context."""
        return sum(cache.values_per_token(tp) * self._share(cache.kept_tokens) for cache in self._caches)

    def kv_values_read_per_pair(self, tp: int = 1) -> float:
        """What a decode step reads of that. Only sparse attention reads less than it holds."""
        return sum(cache.values_per_token(tp) * self._read_share(cache) for cache in self._caches)

    def attention_flops_per_pair(self, *, decoding: bool) -> float:
        """Forward FLOPs for one token to attend to one before it."""
        flops = 0.0
        for cache in self._caches:
            share = self._read_share(cache)
            # Over a whole sequence the first tokens see all before them: a trapezoid's share of the triangle.
            per_layer = (
                cache.decode_flops_per_pair * share
                if decoding
                else cache.flops_per_pair * share * (2 - share)
            )
            flops += cache.layers * per_layer / cache.run_tokens
        return flops

    @property
    def window_values_per_sequence(self) -> float:
        """Held by windows that are full."""
        windows = (cache for cache in self._caches if cache.kept_tokens < math.inf)
        return sum(cache.values_per_token(1) * cache.kept_tokens for cache in windows)

    def state_bytes_per_sequence(self, tp: int = 1) -> float:
        """Recurrent state on each GPU of a replica. It splits by head, and keeps its format under an FP8 cache."""
        return self.recurrence.layers * self.recurrence.state_bytes / tp if self.recurrence else 0.0

    def state_traffic_bytes_per_token(self, tp: int = 1) -> float:
        """Decoding a token reads its sequence's whole state and writes it back."""
        return 2 * self.state_bytes_per_sequence(tp)

    @property
    def recurrence_flops_per_token(self) -> float:
        """In a forward pass: three multiply-adds for each float32 of state, to decay, write and read it."""
        return 6 * self.state_bytes_per_sequence() / 4

    def _share(self, tokens: float) -> float:
        return 1.0 if tokens >= self.typical_context_tokens else tokens / self.typical_context_tokens

    def _read_share(self, cache: Cache) -> float:
        return self._share(min(cache.kept_tokens, cache.read_tokens))

    @property
    def _attention_layers(self) -> int:
        return self.mixer_layers - (self.recurrence.layers if self.recurrence else 0)

    @cached_property
    def _caches(self) -> list[Cache]:
        window = self.window or Window(0, 0)
        whole = self._cache(self._attention_layers - window.layers, self.kv_heads, self.head_dim)
        windowed = self._cache(
            window.layers, window.kv_heads or self.kv_heads, window.head_dim or self.head_dim
        )
        caches = [windowed._replace(kept_tokens=window.tokens)]
        if pooling := self.pooling:
            caches.append(whole._replace(layers=pooling.dense_layers, run_tokens=pooling.dense_run_tokens))
            whole = whole._replace(layers=pooling.sparse_layers, run_tokens=pooling.sparse_run_tokens)
        if sparse := self.sparse:
            flops = 2 * sparse.index_heads * sparse.index_dim
            caches.append(Cache(whole.layers, 1, sparse.index_dim, flops, flops, run_tokens=whole.run_tokens))
            whole = whole._replace(read_tokens=sparse.tokens * whole.run_tokens)
        return [cache for cache in (*caches, whole) if cache.layers]

    def _cache(self, layers: int, kv_heads: int, head_dim: int) -> Cache:
        width = head_dim + (self.value_dim or head_dim)
        if self.latent:  # MLA decodes in its wider latent space.
            _, kv_rank, rotary = self.latent
            flops, decode_flops = (2 * self.heads * (values + rotary) for values in (width, 2 * kv_rank))
            return Cache(layers, 1, kv_rank + rotary, flops, decode_flops)
        flops = 2 * self.heads * width
        return Cache(layers, kv_heads, head_dim if self.pooling else width, flops, flops)

    @property
    def _mixer_parameters(self) -> int:
        window, recurrence = self.window or Window(0, 0), self.recurrence or Recurrence(0, 0, 0)
        recurrent = recurrence.layers * recurrence.width * self.hidden
        if self.pooling:
            return recurrent + self._pooled_attention_parameters(self.pooling)
        whole = self._attention_parameters(self.kv_heads, self.head_dim)
        if self.keys_as_values:
            whole -= self.hidden * self.kv_heads * self.head_dim
        whole += self._indexer_parameters((self.latent and self.latent.query_rank) or self.hidden)
        windowed = self._attention_parameters(
            window.kv_heads or self.kv_heads, window.head_dim or self.head_dim
        )
        return recurrent + (self._attention_layers - window.layers) * whole + window.layers * windowed

    def _attention_parameters(self, kv_heads: int, head_dim: int) -> int:
        value_dim = self.value_dim or head_dim
        output = (1 + self.gated_attention) * self.heads * value_dim * self.hidden
        if self.latent is None:
            return output + self.hidden * (self.heads * head_dim + kv_heads * (head_dim + value_dim))
        query_rank, kv_rank, rotary = self.latent
        query_width = self.heads * (head_dim + rotary)
        query = query_rank * (self.hidden + query_width) if query_rank else self.hidden * query_width
        key_value = self.hidden * (kv_rank + rotary) + kv_rank * self.heads * (head_dim + value_dim)
        return query + key_value + output

    def _pooled_attention_parameters(self, pooling: Pooling) -> int:
        width, entry = self.heads * self.head_dim, self.hidden * self.head_dim
        query = pooling.query_rank * (self.hidden + width)
        output = pooling.output_rank * (width + pooling.output_groups * self.hidden)
        # Pooling projects an entry and a gate, twice as wide where the runs overlap, as the sparse layers' do.
        index_pooling = 3 * self.hidden * self.sparse.index_dim if self.sparse else 0
        sparse = 4 * entry + index_pooling + self._indexer_parameters(pooling.query_rank)
        pools = pooling.sparse_layers * sparse + pooling.dense_layers * 2 * entry
        return self._attention_layers * (query + entry + output) + pools

    def _indexer_parameters(self, query_inputs: int) -> int:
        _, heads, dim = self.sparse or (0, 0, 0)
        return query_inputs * heads * dim + self.hidden * (heads + dim)

    def _mlps(
        self, kind: Literal["mlp", "routed", "shared"], layers: int, ffn: int, copies: float, active: float
    ) -> Matrices:
        hidden = self.routed_hidden if kind == "routed" else self.hidden
        parameters = layers * copies * self.mlp_matrices * hidden * ffn
        inputs = layers * (hidden + active * ffn)
        matmuls = 0 if kind == "shared" else 2 * layers  # Engines fuse shared experts with the routed ones.
        return Matrices(kind, parameters, matmuls, inputs, active / copies if copies else 1)


def at_context(model: Model, context_tokens: float) -> Model:
    """The model as it costs in a run whose sequences reach about this length."""
    return _at_context(model, context_tokens) if model.window or model.sparse else model


@lru_cache(maxsize=64)  # A Model works out its matrices once.
def _at_context(model: Model, context_tokens: float) -> Model:
    return replace(model, typical_context_tokens=context_tokens)


def delta_net(
    layers: int,
    key_heads: int,
    value_heads: int,
    key_dim: int,
    value_dim: int,
    kernel: int,
    value_bytes: int = 4,
) -> Recurrence:
    """Gated DeltaNet projects to queries, keys, values, a gate and two rates a head, and back from the values."""
    keys, values = key_heads * key_dim, value_heads * value_dim
    state_bytes = values * key_dim * value_bytes + _convolution_bytes(2 * keys + values, kernel)
    return Recurrence(layers, 2 * keys + 3 * values + 2 * value_heads, state_bytes)


def kimi_delta(layers: int, hidden: int, heads: int, dim: int, kernel: int, *, full_gate: bool) -> Recurrence:
    """KDA's decay passes through a rank of one head's size, and so does its output gate unless it is full."""
    inner = heads * dim
    low_rank = dim + round(dim * inner / hidden)
    width = 4 * inner + heads + low_rank + (inner if full_gate else low_rank)
    return Recurrence(layers, width, inner * dim * 4 + _convolution_bytes(3 * inner, kernel))


def mamba2(
    layers: int, heads: int, dim: int, state_dim: int, groups: int, kernel: int, value_bytes: int = 4
) -> Recurrence:
    inner = heads * dim
    convolved = inner + 2 * groups * state_dim
    state_bytes = inner * state_dim * value_bytes + _convolution_bytes(convolved, kernel)
    return Recurrence(layers, convolved + 2 * inner + heads, state_bytes)


def _convolution_bytes(channels: int, kernel: int) -> int:
    """A short convolution keeps its last inputs, in BF16."""
    return 2 * channels * (kernel - 1)
