"""What we assume of a replica's memory, and of a group's lengths."""

from dataclasses import dataclass

from ..catalogue.constants import constant


@dataclass(frozen=True)
class SamplerConstants:
    workspace_bytes: float = constant(
        3.0 * 2**30,
        "published",
        "Memory per GPU that holds neither weights nor KV; NeMo RL's logs imply 0 to 6 GiB",
    )
    useful_sequences: float = constant(
        32, "assumed", "A KV cache is useful when it holds this many sequences of mean length"
    )
    headroom_tokens: float = constant(
        256, "assumed", "Room for growth that each rollout must have before a replica takes another"
    )
    group_correlation: float = constant(
        0.6, "assumed", "Share of log-length variance that a group has in common"
    )


SAMPLER = SamplerConstants()
