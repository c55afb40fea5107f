"""The trainer's layout, and the passes that it runs."""

from functools import partial

from ...catalogue.frameworks import FRAMEWORKS
from .declaration import RunKnob, When
from .sampler import SamplerKnobs

CHOSEN = "the fastest that fits"
trainer = partial(RunKnob, "Trainer")
# A search may leave these to be chosen, and has no values of its own for them.
layout = partial(trainer, search=lambda _: ())
degree = partial(layout, bounds=(1, 1024), stops=(1, 2, 4, 8, 16, 32, 64), follows=CHOSEN)


class TrainerKnobs(SamplerKnobs):
    trainer_backend: str | None = layout(
        "Backend",
        "FSDP gathers the weights in every pass; Megatron splits them, and shards only the optimizer.",
        choices={"fsdp": "FSDP", "megatron": "Megatron"},
        follows=CHOSEN,
    ).field(None)
    trainer_tp: int | None = degree(
        "Tensor parallel", "GPUs that share each matmul, and wait on all-reduces."
    ).field(None)
    trainer_pp: int | None = degree(
        "Pipeline stages",
        "Stages over which the layers are spread; they idle as each update fills and drains.",
    ).field(None)
    trainer_cp: int | None = degree(
        "Context parallel", "GPUs that share a sequence and its activations; Ulysses counts too."
    ).field(None)
    trainer_ep: int | None = degree(
        "Expert parallel",
        "GPUs over which the experts are spread, and among which tokens are exchanged.",
        inactive=[
            When(
                lambda config: not config.model_shape.experts,
                "{config.model_shape.label} has no experts.",
                {"model": "qwen3-30b-a3b"},
            )
        ],
    ).field(None)
    recompute: str | None = layout(
        "Recompute",
        "Activations that the backward pass computes again, to save memory.",
        choices={"none": "None", "selective": "Selective", "full": "Full"},
        follows=f"full under FSDP, otherwise {CHOSEN}",
    ).field(None)
    offload: bool | None = layout(
        "Offload", "Move weights and optimizer state to host memory between phases.", follows="only if needed"
    ).field(None)
    dynamic_batch: bool = trainer(
        "Dynamic batching",
        "Micro-batches are packed by tokens. Off, each has a fixed number of sequences: as many as fit at full length.",
        why=lambda config: (True,),
    ).field(True)
    recompute_logprobs: bool = trainer(
        "Old-policy pass", "The trainer scores the batch once more before it updates."
    ).field(True)
    reference_model: bool = trainer(
        "Reference pass", "A frozen model scores the batch too.", follows="off, but on under NeMo RL"
    ).field(lambda knobs: FRAMEWORKS[knobs["framework"]].reference_model)
    critic: bool = trainer("Critic", "A value model of the same size is trained as well.").field(False)
    lora_rank: int = trainer(
        "LoRA rank",
        "Adapters need few gradients and little optimizer state; 0 trains all weights. "
        "We take them to bear ten times the learning rate, which few published runs test.",
        bounds=(0, 1024),
        stops=(0, 4, 8, 16, 32, 64, 128, 256),
    ).field(0)
