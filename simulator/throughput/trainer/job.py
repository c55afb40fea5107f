"""What the trainer has to do in a step, and the ways in which its GPUs can share that."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...catalogue.gpus import Gpu
from ...catalogue.models import Model
from ...config import Config

Column = NDArray[np.float64]

# Float32 master weights, and two moments or one.
OPTIMIZER_BYTES = {"adam": 12, "muon": 8, "sgd": 8}
BACKENDS = ("fsdp", "megatron")
RECOMPUTES = ("none", "selective", "full")


class Job(NamedTuple):
    """It leaves out the formats, so that a layout is chosen once for all of them."""

    model: Model
    gpu: Gpu
    gpus: int
    updates: int
    sequences: float  # In one update.
    mean_tokens: float  # Of a sequence, with its prompt, like the next.
    most_tokens: float
    spread: float
    is_packed: bool
    scoring_passes: int  # Forward passes before the updates: the old policy's, and the reference's.
    has_reference: bool
    has_critic: bool
    trained_share: float  # Of the parameters. Below 1 under LoRA.
    optimizer_bytes: float  # For each trained parameter.
    is_rl: bool = True  # Otherwise tuned pretraining: fused, interleaved, and never waiting for the host.

    @property
    def models(self) -> int:
        return 1 + self.has_critic

    @property
    def tokens(self) -> float:
        """In one update."""
        return self.sequences * self.mean_tokens

    @property
    def pairs_per_token(self) -> float:
        """Half the length of the sequence that the mean token is in."""
        return min(self.most_tokens, self.mean_tokens * math.exp(self.spread**2)) / 2

    @property
    def longest_tokens(self) -> float:
        """About the longest sequence of an update."""
        score = math.sqrt(2 * math.log(max(1, self.sequences / 2)))
        return min(
            self.most_tokens, self.mean_tokens * math.exp(self.spread * max(0, score - self.spread / 2))
        )

    @property
    def expert_parameters(self) -> float:
        return sum(each.parameters for each in self.model.matrices if each.kind == "routed")

    @property
    def routed_values(self) -> float:
        """What one token sends to its experts, over all layers."""
        return (
            self.model.moe_layers * self.model.experts.top_k * self.model.routed_hidden
            if self.model.experts
            else 0
        )

    @property
    def matmul_inputs(self) -> float:
        """Values per token, over all layers."""
        return sum(each.inputs_per_token for each in self.model.matrices)


def trained_share(config: Config) -> float:
    """An adapter of rank r adds r x (m + n) weights to a matrix of m x n."""
    model = config.model_shape
    width = model.experts.ffn if model.experts else model.dense_ffn
    return min(1, config.lora_rank * (1 / model.hidden + 1 / width)) or 1


def describe_job(config: Config, gpus: int) -> Job:
    return Job(
        model=config.model_shape,
        gpu=config.gpu_figures,
        gpus=gpus,
        updates=config.minibatches,
        sequences=config.batch_size * config.group_size / config.minibatches,
        mean_tokens=config.input_tokens + config.mean_response_tokens,
        most_tokens=config.input_tokens + config.horizon,
        spread=config.response_lengths.spread if config.response_lengths else config.length_spread,
        is_packed=config.dynamic_batch,
        scoring_passes=config.recompute_logprobs + config.reference_model,
        has_reference=config.reference_model,
        has_critic=config.critic,
        trained_share=trained_share(config),
        optimizer_bytes=OPTIMIZER_BYTES[config.optimizer],
    )


class Sharding(NamedTuple):
    """The knobs of that name."""

    trainer_backend: str
    trainer_tp: int
    trainer_pp: int
    trainer_cp: int
    trainer_ep: int
    recompute: str


class Shardings:
    """Several at once, as columns, so that choosing among hundreds is as quick as costing one."""

    def __init__(self, job: Job, rows: Column) -> None:
        """A row is a `Sharding`, with each choice as its index."""
        self.rows = rows
        backend, self.tp, self.pp, self.cp, self.ep, recompute = rows.T
        self.is_fsdp = backend == BACKENDS.index("fsdp")
        self.is_selective, self.is_full = (recompute == RECOMPUTES.index(name) for name in RECOMPUTES[1:])
        self.gpus = usable_gpus(job.gpus, rows)
        self.dp = self.gpus / (self.tp * self.pp * self.cp)
        self.stage_layers = np.ceil(job.model.layers / self.pp)  # Of the fullest stage.
        self.stage_share = self.stage_layers / job.model.layers
        # What one GPU multiplies with. Under FSDP it gathers them, a layer at a time.
        self.dense_parameters = (job.model.parameters - job.expert_parameters) * self.stage_share / self.tp
        self.expert_ranks = np.maximum(self.ep, self.tp)
        self.expert_parameters = job.expert_parameters * self.stage_share / self.expert_ranks
        self.parameters = self.dense_parameters + self.expert_parameters

    @classmethod
    def of(cls, job: Job, sharding: Sharding) -> "Shardings":
        backend, *degrees, recompute = sharding
        return cls(
            job, np.array([[BACKENDS.index(backend), *degrees, RECOMPUTES.index(recompute)]], dtype=float)
        )

    def __getitem__(self, index: int) -> Sharding:
        backend, tp, pp, cp, ep, recompute = map(int, self.rows[index])
        return Sharding(BACKENDS[backend], tp, pp, cp, ep, RECOMPUTES[recompute])


def usable_gpus(gpus: int, rows: Column) -> Column:
    """A stage's GPUs form whole groups for attention, and the same GPUs form whole groups for the experts."""
    _, tp, pp, cp, ep, _ = rows.astype(np.int64).T
    unit = pp * np.lcm(tp * cp, ep)
    return np.asarray(gpus // unit * unit, dtype=np.float64)
