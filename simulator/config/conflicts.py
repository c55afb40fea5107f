"""Values that are fine alone, but refused together."""

from ..errors import refuse
from .config import Config


def check_conflicts(config: Config) -> None:
    _check_workload(config)
    check_cluster(config)
    _check_asynchrony(config)
    _check_layers(config)


def _check_layers(config: Config) -> None:
    if not (listed := config.listed_bf16_layers) or listed[-1] < (layers := config.model_shape.layers):
        return
    raise refuse(
        "bf16_layers",
        f"bf16_layers lists layer {listed[-1]}, but those of {config.model_shape.label} run from 0 to {layers - 1}.",
        bf16_layers=",".join(str(layer) for layer in listed if layer < layers) or "none",
    )


def _check_workload(config: Config) -> None:
    if config.mean_response_tokens > config.horizon:
        raise refuse(
            "mean_response_tokens",
            f"mean_response_tokens is {config.mean_response_tokens:,.10g}, "
            f"but horizon cuts every completion at {config.horizon:,} tokens.",
            mean_response_tokens=max(1, config.horizon // 2),
        )
    if config.minibatches > config.batch_size:
        raise refuse(
            "minibatches",
            f"minibatches is {config.minibatches}, but batch_size gives only {config.batch_size} prompts to share.",
            minibatches=config.batch_size,
        )


def check_cluster(config: Config) -> None:
    if config.placement == "colocated":
        return
    if config.gpus == 1:
        raise refuse(
            "gpus",
            "placement=split needs a GPU for each side, but gpus is 1.",
            placement="colocated",
        )
    if config.sampler_gpus >= config.gpus:
        raise refuse(
            "sampler_gpus",
            f"sampler_gpus is {config.sampler_gpus} and gpus is {config.gpus}, which leaves none to train.",
            sampler_gpus=config.gpus // 2,
        )


def _check_asynchrony(config: Config) -> None:
    if config.staleness_rule == "queue":
        if config.off_policy == 0:
            raise refuse(
                "off_policy",
                "staleness_rule=queue keeps off_policy finished batches, so at 0 it has no room for any.",
                off_policy=1,
            )
    elif config.sync_interval > config.off_policy + 1:
        raise refuse(
            "sync_interval",
            f"With sync_interval at {config.sync_interval}, the samplers fall {config.sync_interval - 1} "
            f"behind the trainer, but off_policy allows a lag of {config.off_policy}: the run would stall.",
            off_policy=config.sync_interval - 1,
        )
