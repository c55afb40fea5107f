"""One update of the trainer, timed alone."""

import math
from typing import Literal

from pydantic import Field

from ...catalogue.cases import Case
from ...config import Config
from ...profile import Profile
from ...throughput.trainer.choice import choose_layout
from ...throughput.trainer.constants import TRAINER, TrainerConstants
from ...throughput.trainer.costs import Trainer, cost_format
from ...throughput.trainer.job import Sharding, describe_job
from .benchmark import Benchmark, Load, Part, read_load

SEQUENCES_PER_GPU = 32  # Where a case doesn't say: so many that the optimizer hardly counts.


class Update(Load):
    kind: Literal["pretraining", "sft", "synthetic", "rl_update"] = "rl_update"
    sequence_tokens: float = Field(ge=1, le=1e7)
    sequences: float | None = Field(None, ge=1, le=1e9)


def prepare(case: Case, profile: Profile | None) -> Benchmark:
    load, config = read_load(case, Update), Config(**case.config).with_local_gpu(profile)
    is_rl = load.kind in ("synthetic", "rl_update")
    if not is_rl:  # A benchmark that is tuned for speed says so if it recomputes, and quantizes every matmul.
        usual = {"recompute": "none", "backward": "quantized", "quantized_layers": "all_linear"}
        config = config.replace(**usual | config.explicit)
    spread = config.length_spread if load.kind == "rl_update" else 0
    job = describe_job(config, config.gpus)
    most_tokens = load.sequence_tokens * math.exp(2 * spread)
    if "horizon" in config.model_fields_set:
        most_tokens = max(load.sequence_tokens, job.most_tokens)
    job = job._replace(
        updates=1,
        sequences=load.sequences or SEQUENCES_PER_GPU * config.gpus,
        mean_tokens=load.sequence_tokens,
        most_tokens=most_tokens,
        spread=spread,
        is_rl=is_rl,
    )
    wanted = tuple(getattr(config, name) for name in Sharding._fields)
    shardings = choose_layout(job, wanted, config.offload, 1).shardings

    def run(constants: TrainerConstants) -> dict[str, float]:
        trainer = Trainer(job, shardings, cost_format(config, constants), constants)
        return {
            "tokens_per_s_per_gpu": job.tokens
            / job.gpus
            / (trainer.gradient_s() + trainer.optimizer_s()).item(),
            "forward_tokens_per_s_per_gpu": job.tokens / job.gpus / trainer.scoring_s().item(),
        }

    return run


LABELS = {"tokens_per_s_per_gpu": "Trainer rate", "forward_tokens_per_s_per_gpu": "Forward rate"}
PART = Part(prepare, TRAINER, LABELS, tuned_fields=tuple(LABELS), kind="error", scatter=0.15)
