"""Warnings about what the user brought."""

from collections.abc import Iterator

from ..config import Config
from ..config.custom.gpu import preset_named

FEW_RESPONSES = 200


def custom_warnings(config: Config) -> list[str]:
    return [*_about_model(config), *_about_gpu(config), *_about_lengths(config)]


def _about_model(config: Config) -> Iterator[str]:
    if (custom := config.custom_model) is None:
        return
    if config.model != "custom":
        yield f"custom_model is not used, since model is {config.model}. Set model=custom to use it."
        return
    if custom.window_layers and custom.window_tokens < config.prompt_tokens + config.horizon:
        yield (
            f"{custom.window_layers} of {custom.layers} layers attend to a window of {custom.window_tokens:,} tokens. "
            "Their cache and attention are scaled at the mean length, which no published run has checked."
        )
    if 0 < custom.sparse_tokens < config.prompt_tokens + config.horizon:
        yield (
            f"The model attends to {custom.sparse_tokens:,} chosen tokens, but is costed as attending to all, "
            "so long rollouts are faster than shown."
        )
    if custom.linear_layers:
        yield (
            f"{custom.linear_layers} of {custom.layers} layers use linear attention. Their weights count, "
            "but their state and its updates don't, so sampling is slower than shown."
        )


def _about_gpu(config: Config) -> Iterator[str]:
    if (custom := config.custom_gpu) is None:
        return
    if config.gpu not in ("custom", "local"):
        yield f"custom_gpu is not used, since gpu is {config.gpu}. Set gpu=custom to use it."
    elif config.gpu == "local" and not preset_named(custom.name):
        yield (
            f"One GPU can't measure its links, so {custom.nvlink_gb_per_s:g} GB/s in a node and "
            f"{custom.network_gb_per_s:g} GB/s between nodes are assumed. Use gpu=custom to give yours."
        )


def _about_lengths(config: Config) -> Iterator[str]:
    if (custom := config.response_lengths) is None:
        return
    measured = custom.mean_tokens(config.horizon)
    if abs(config.mean_response_tokens / measured - 1) > 0.01:
        yield (
            f"The measured lengths, with a mean of {measured:,.0f} tokens, are scaled to a mean of "
            f"{config.mean_response_tokens:,.0f}. Leave out mean_response_tokens to use them as they are."
        )
    if 0.01 <= custom.capped_share < 1 and custom.count >= FEW_RESPONSES and config.horizon > custom.longest:
        yield (
            f"About {custom.capped_share:.0%} of the measured responses stop at {custom.longest:,} tokens, which looks "
            "like a cut. Under this longer horizon they would have gone on, so steps would take longer."
        )
    if custom.count < FEW_RESPONSES:
        yield f"Only {custom.count} lengths were measured, too few to show the long tail that a batch waits for."
