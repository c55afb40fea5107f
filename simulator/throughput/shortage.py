"""What to tell the user about the trainer's layout, and how to mend one that doesn't fit."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict

from ..catalogue.gpus import GIB
from ..config import MAX_GPUS, Config
from ..errors import Changes, InputError, spell
from .layout import plan_layout
from .trainer.choice import LAYOUT_KNOBS, TrainerLayout
from .trainer.job import Sharding


class Shortage(TypedDict):
    reason: str  # With the way out.
    fix: Changes  # Empty if nothing that we tried fits.


def find_shortage(config: Config, trainer: TrainerLayout) -> Shortage | None:
    if trainer.fits:
        return None
    fix = next(_fixes(config, trainer), {})
    changes = ", ".join(f"{name}={spell(value)}" for name, value in fix.items())
    way_out = f"Set {changes}." if fix else "Choose a smaller model, a shorter horizon or a larger GPU."
    return {"reason": f"This won't start. {describe_shortage(trainer)} {way_out}", "fix": fix}


def describe_shortage(trainer: TrainerLayout) -> str:
    gpu = trainer.job.gpu
    cluster = f"On {trainer.job.gpus:,} x {gpu.label}, the trainer"
    if trainer.peak_bytes > gpu.memory_bytes:
        return (
            f"{cluster} needs {trainer.peak_bytes / GIB:,.0f} GiB of memory per GPU "
            f"{'even when offloaded' if trainer.offload else 'without offloading'}, and has {gpu.memory_gib:,.0f}."
        )
    if trainer.offload:
        return f"{cluster} would offload more than its hosts' memory is likely to hold."
    return f"{cluster} doesn't offload, and keeps more memory than the samplers leave it."


def _fixes(config: Config, trainer: TrainerLayout) -> Iterator[Changes]:
    """Another layout on the same GPUs, or else more of them. Each is checked on both sides."""
    sampler_gpus = config.sampler_gpus if config.placement == "split" else 0
    doubled = (
        sampler_gpus + (1 << shift) for shift in range(trainer.job.gpus.bit_length(), MAX_GPUS.bit_length())
    )
    for gpus in (config.gpus, *(count for count in doubled if count <= MAX_GPUS)):
        fix: Changes = {} if gpus == config.gpus else {"gpus": gpus}
        if fix and sampler_gpus:
            fix["sampler_gpus"] = sampler_gpus
        with suppress(InputError):
            found = plan_layout(config.replace(**dict.fromkeys(LAYOUT_KNOBS), **fix)).trainer
            if found.fits and not (fix and found.streams):
                # Spelt out, since the layout that doesn't fit may be set knob by knob.
                yield fix | {
                    name: value for name, value in found.knobs.items() if value != trainer.knobs[name]
                }


def list_trainer_warnings(config: Config, trainer: TrainerLayout) -> Iterator[str]:
    job = trainer.job
    changed = [name for name in Sharding._fields if getattr(config, name) not in (None, trainer.knobs[name])]
    if changed := [name for name in changed if name != "trainer_ep" or job.model.experts]:
        asked, used = (
            ", ".join(f"{name}={getattr(source, name)}" for name in changed)
            for source in (config, trainer.sharding)
        )
        yield (
            f"The trainer can't run {asked}, so the nearest is simulated: {used}. TP must divide the "
            f"{job.model.heads} heads, EP the experts, PP can't pass the {job.model.layers} layers, "
            f"and the degrees must fit in {job.gpus:,} x {job.gpu.label}."
        )
    if trainer.fits and trainer.streams:
        yield (
            f"The trainer is short of memory on {job.gpus:,} x {job.gpu.label}: it fits only with its optimizer "
            "on the host, which slows every update. Give it more GPUs."
        )
    if trainer.fits and trainer.working_gpus < job.gpus:
        yield (
            f"Only {trainer.working_gpus:,} of the trainer's {job.gpus:,} GPUs have work: its degrees leave the rest "
            f"over, or an update's {job.sequences:,.0f} sequences don't go round."
        )
