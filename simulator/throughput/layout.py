"""How the GPUs divide into sampler replicas and a trainer."""

from typing import Any, NamedTuple

from ..config import Config
from ..config.conflicts import check_conflicts
from .replica import kv_capacity_tokens, replica_gpus, sampling_gpus
from .trainer.choice import TrainerLayout, plan_trainer


class Layout(NamedTuple):
    replicas: int
    tp: int
    kv_capacity_tokens: int  # Of one replica.
    idle_gpus: int  # Of the samplers.
    trainer: TrainerLayout

    @property
    def trainer_gpus(self) -> int:
        return self.trainer.job.gpus

    @property
    def knobs(self) -> dict[str, Any]:
        """As they are run, whether they were set or left out."""
        return {"sampler_tp": self.tp} | self.trainer.knobs


def plan_layout(config: Config) -> Layout:
    colocated = config.placement == "colocated"
    sampler_gpus = sampling_gpus(config)
    trainer_gpus = config.gpus if colocated else config.gpus - sampler_gpus
    if trainer_gpus < 1:
        check_conflicts(config)  # Which refuses it, with a fix.
    tp = replica_gpus(config, sampler_gpus)
    return Layout(
        replicas=sampler_gpus // tp,
        tp=tp,
        kv_capacity_tokens=kv_capacity_tokens(config, tp),
        trainer=plan_trainer(config, trainer_gpus),
        idle_gpus=sampler_gpus % tp,
    )
