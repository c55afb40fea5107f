"""The trainer's layout, and the passes that it runs."""

from functools import partial

from .declaration import RunKnob
from .sampler import SamplerKnobs

trainer = partial(RunKnob, "Trainer")
degree = partial(trainer, bounds=(1, 1024), stops=(1, 2, 4, 8, 16, 32, 64), follows="chosen to fit")


class TrainerKnobs(SamplerKnobs):
    trainer_backend: str | None = trainer(
        "Backend",
        "How the trainer shards the model.",
        choices={"fsdp": "FSDP", "megatron": "Megatron"},
        follows="chosen to fit",
    ).field(None)
    trainer_tp: int | None = degree("Tensor parallel", "GPUs that share each matmul.").field(None)
    trainer_pp: int | None = degree("Pipeline stages", "Stages over which the layers are spread.").field(None)
    trainer_cp: int | None = degree(
        "Context parallel", "GPUs that share a sequence, as Ulysses does too."
    ).field(None)
    trainer_ep: int | None = degree("Expert parallel", "GPUs over which the experts are spread.").field(None)
    recompute: str | None = trainer(
        "Recompute",
        "Activations that the backward pass computes again, to save memory.",
        choices={"none": "None", "selective": "Selective", "full": "Full"},
        follows="chosen to fit",
    ).field(None)
    offload: bool | None = trainer(
        "Offload", "Move weights and optimizer state to host memory between phases.", follows="only if needed"
    ).field(None)
    recompute_logprobs: bool = trainer(
        "Old-policy pass", "The trainer scores the batch once more before it updates."
    ).field(True)
    reference_model: bool = trainer("Reference pass", "A frozen model scores the batch too.").field(False)
    critic: bool = trainer("Critic", "A value model of the same size is trained as well.").field(False)
    lora_rank: int = trainer(
        "LoRA rank", "0 trains all weights.", bounds=(0, 1024), stops=(0, 4, 8, 16, 32, 64, 128, 256)
    ).field(0)
