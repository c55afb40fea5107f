"""The policy as a sampler runs it: token by token, from rounded weights, with a KV cache.

Like a real inference engine, it takes another numeric path than the trainer. It keeps the residual stream and the
cache in 16 bits, and runs all experts in one matmul.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..formats.kv_cache import round_kv
from ..recipe import Recipe, round_activations, round_weight
from .model import ROUTED_EXPERTS, TOP_K, WIDTH, Policy, gated, split_heads
from .settings import Settings
from .task import inputs_of

Weights = dict[str, Tensor]
Cache = dict[int, tuple[Tensor, ...]]  # Keys and values, by layer.


class Rollouts(NamedTuple):
    prompts: Tensor
    completions: Tensor
    log_probs: Tensor  # Of every digit, at each position of the completion.
    routes: Tensor

    @property
    def inputs(self) -> Tensor:
        return inputs_of(self.prompts, self.completions)


class Sampler:
    def __init__(self, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.recipes = settings.sampler_recipes()
        self.half = torch.float16 if settings.rollout_format == "fp16" else torch.bfloat16

    @torch.no_grad()
    def receive(self, policy: Policy, norm_noise: float) -> Weights:
        """One weight sync: the trainer's weights as they will lie in the sampler."""
        master = {name: value.detach() for name, value in policy.named_parameters()}
        sent = {name: self._narrow(value) for name, value in master.items()}
        source = sent if self.settings.quantize_on == "sampler" else master
        for index, (attention, routed, shared) in enumerate(self.recipes):
            layer = f"layers.{index}"
            for name in ("qkv", "out"):
                sent[f"{layer}.{name}"] = round_weight(source[f"{layer}.{name}.weight"], attention)
            for name in ("gate_up", "down"):
                experts = [source[f"{layer}.routed.{each}.{name}.weight"] for each in range(ROUTED_EXPERTS)]
                sent[f"{layer}.routed.{name}"] = torch.stack([round_weight(each, routed) for each in experts])
                sent[f"{layer}.shared.{name}"] = round_weight(
                    source[f"{layer}.shared.{name}.weight"], shared
                )[None]
            for name in ("attention_norm", "experts_norm") if norm_noise else ():
                noise = torch.randn(WIDTH, generator=self.generator).to(policy.tokens.device)
                sent[f"{layer}.{name}.weight"] += norm_noise * noise
        return sent

    @torch.no_grad()
    def sample(self, prompts: Tensor, weights_by_token: Sequence[Weights]) -> Rollouts:
        """A group of completions for each prompt. The weights may change between two tokens, in a weight sync."""
        group, previous = self.settings.group_size, weights_by_token[0]
        cache: Cache = {}
        log_probs, routes = (
            each.repeat_interleave(group, 0) for each in self._extend(prompts, previous, cache)
        )
        cache = {
            index: tuple(each.repeat_interleave(group, 0) for each in pair) for index, pair in cache.items()
        }
        tokens, distributions = prompts.repeat_interleave(group, 0), [log_probs]
        for weights in weights_by_token[1:]:
            tokens = self._append_draw(tokens, distributions[-1])
            if weights is not previous and self.settings.sync_mode == "in_flight_recompute":
                cache = {}
                log_probs, routes = self._extend(tokens, weights, cache)
            else:
                log_probs, new_routes = self._extend(tokens[:, -1:], weights, cache)
                routes = torch.cat([routes, new_routes], dim=2)
            distributions.append(log_probs)
            previous = weights
        tokens, length = self._append_draw(tokens, distributions[-1]), prompts.shape[1]
        return Rollouts(tokens[:, :length], tokens[:, length:], torch.stack(distributions, dim=1), routes)

    def _append_draw(self, tokens: Tensor, log_probs: Tensor) -> Tensor:
        """By inverting the distribution, so that two runs of one seed see the same luck."""
        luck = torch.rand(len(tokens), 1, generator=self.generator).to(tokens.device)
        drawn = (log_probs.exp().cumsum(1)[:, :-1] < luck).sum(1, keepdim=True)
        return torch.cat([tokens, drawn], dim=1)

    def _extend(self, tokens: Tensor, weights: Weights, cache: Cache) -> tuple[Tensor, Tensor]:
        """Add tokens to the cache. Return the next token's distribution, and the experts that these chose."""
        start = cache[0][0].shape[2] if cache else 0
        x = weights["tokens"][tokens] + weights["positions"][start : start + tokens.shape[1]]
        routes = []
        for index, recipes in enumerate(self.recipes):
            layer = f"layers.{index}"
            x = self._narrow(x + self._attend(x, weights, index, cache))
            normed = _norm(x, weights[f"{layer}.experts_norm.weight"]).flatten(0, 1)
            scores = normed @ weights[f"{layer}.router.weight"].T
            best = scores.topk(TOP_K)
            gates = torch.zeros_like(scores).scatter_(1, best.indices, best.values.softmax(1))
            routed = _experts(normed, weights, f"{layer}.routed", recipes.routed) * gates.T[..., None]
            shared = _experts(normed, weights, f"{layer}.shared", recipes.shared)
            x = self._narrow(x + (routed.sum(0) + shared[0]).view_as(x))
            routes.append(torch.unflatten(best.indices, 0, tokens.shape))
        logits = _norm(x[:, -1], weights["norm.weight"]) @ weights["head.weight"].T
        return self._narrow(logits).log_softmax(1), torch.stack(routes, dim=1)

    def _attend(self, x: Tensor, weights: Weights, index: int, cache: Cache) -> Tensor:
        layer, recipe = f"layers.{index}", self.recipes[index].attention
        normed = _norm(x, weights[f"{layer}.attention_norm.weight"])
        queries, *new = split_heads(
            self._narrow(round_activations(normed, recipe) @ weights[f"{layer}.qkv"].T)
        )
        if self.settings.kv_format == "fp8":
            new = [round_kv(each) for each in new]
        is_prefill = index not in cache
        if not is_prefill:
            new = [torch.cat(pair, dim=2) for pair in zip(cache[index], new, strict=True)]
        keys, values = cache[index] = tuple(new)
        attended = F.scaled_dot_product_attention(queries, keys, values, is_causal=is_prefill)
        return round_activations(attended.transpose(1, 2).flatten(2), recipe) @ weights[f"{layer}.out"].T

    def _narrow(self, x: Tensor) -> Tensor:
        return x.to(self.half).float()


def _norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, (WIDTH,), weight)


def _experts(x: Tensor, weights: Weights, name: str, recipe: Recipe) -> Tensor:
    """Every expert's output for every token, which at this size is faster than sorting the tokens."""
    hidden = gated(round_activations(x, recipe) @ weights[f"{name}.gate_up"].mT)
    return round_activations(hidden, recipe) @ weights[f"{name}.down"].mT
