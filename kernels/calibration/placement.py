"""Where a model's layers live: on GPUs, in main memory or on disk. accelerate moves them as they are needed."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import get_max_memory
from torch import Tensor, nn
from transformers import PreTrainedModel

from .anatomy import dissect
from .errors import CalibrationError
from .rollouts import Batch

Place = int | str  # A GPU's index, "cpu" or "disk".

BF16_BYTES = 2
# Beside the weights that it keeps, a device needs room for these.
WORKING_LAYERS = 3  # One that is visiting, its rounded copy, and the quantizers' temporaries.
WORKING_HIDDEN_STATES = 100  # One for each pass, and those inside a layer.
RANKED_FORMATS = 6  # At most. Each has a pass for every layer.
WORKING_SCORES = 5  # Eager attention's, and two copies in float32 around the softmax.
WORKING_LOGITS = 5
WORKING_BYTES = 10**9
# Main memory that feeds a GPU also stages the tensors that are being loaded.
HOST_SHARE = 0.8


def available_bytes(max_memory_gb: float | None = None) -> dict[Place, int]:
    """The free memory of each GPU, and then of the host. The limit applies to the devices that compute."""
    free: dict[Place, int] = get_max_memory()
    gpus = {index: free[index] for index in range(torch.cuda.device_count()) if index in free}
    host = free.get("cpu") or free["mps"]
    with suppress(OSError, ValueError):  # A container's limit, which is "max" if there is none.
        host = min(host, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    limit = None if max_memory_gb is None else int(max_memory_gb * 1e9)
    if not gpus:
        return {"cpu": min(host, limit or host)}
    return {
        **{index: min(size, limit or size) for index, size in gpus.items()},
        "cpu": int(HOST_SHARE * host),
    }


def plan_places(
    name: str,
    skeleton: PreTrainedModel,
    batches: Sequence[Batch],
    available: dict[Place, int],
    folder: Path,
    copy_bytes: int = 0,
) -> dict[str, Place]:
    """accelerate's device map. Layers fill the devices in order, and all else stays on the first.

    `copy_bytes` of the disk go to the BF16 copy of an FP8 checkpoint.
    """
    anatomy, main = dissect(skeleton), next(iter(available))
    sizes = [weight_bytes(layer.module) for layer in anatomy.layers]
    working, outside = working_bytes(skeleton, batches), weight_bytes(skeleton) - sum(sizes)
    if outside + working > available[main]:
        raise CalibrationError(
            f"{name} is too large: even with every layer offloaded, it needs about "
            f"{(outside + working) / 1e9:,.1f} GB of memory on the {'CPU' if main == 'cpu' else 'GPU'}, and "
            f"{available[main] / 1e9:,.1f} GB is available. Free some, raise any --max-memory, put a free GPU "
            "first in CUDA_VISIBLE_DEVICES, or choose shorter prompts or a smaller model of the same family."
        )
    room = {place: size - working * (place != "cpu" or main == "cpu") for place, size in available.items()}
    room[main] -= outside
    free_disk = shutil.disk_usage(folder).free
    if copy_bytes > free_disk:
        raise CalibrationError(
            f"{name} is read through a BF16 copy of {copy_bytes / 1e9:,.0f} GB, and {free_disk / 1e9:,.0f} GB is "
            f"free in {folder}. Set HALFBYTE_CACHE to a larger disk, or choose its BF16 checkpoint."
        )
    room["disk"] = free_disk - copy_bytes

    places = dict.fromkeys(beside(skeleton, anatomy.path), main)
    for index, size in enumerate(sizes):
        place = next((place for place in room if room[place] >= size), None)
        if place is None:
            raise CalibrationError(
                f"{name} is too large: its {weight_bytes(skeleton) / 1e9:,.0f} GB of weights fit neither in memory "
                f"nor, with the rest offloaded, in the {free_disk / 1e9:,.0f} GB that is free in {folder}. "
                "Set HALFBYTE_CACHE to a larger disk, or choose a smaller model of the same family."
            )
        room[place] -= size
        places[f"{anatomy.path}.{index}"] = place
    return places if len(set(places.values())) > 1 else {"": main}


def bytes_by_place(skeleton: PreTrainedModel, places: dict[str, Place]) -> Counter[Place]:
    """The weights that each device holds, the first one first."""
    anatomy, main = dissect(skeleton), next(iter(places.values()))
    sizes = Counter({main: weight_bytes(skeleton)})
    for index, layer in enumerate(anatomy.layers):
        sizes[main] -= (size := weight_bytes(layer.module))
        sizes[places.get(f"{anatomy.path}.{index}", main)] += size
    return sizes


def working_bytes(model: PreTrainedModel, batches: Sequence[Batch]) -> int:
    anatomy, heads = dissect(model), getattr(model.config.get_text_config(), "num_attention_heads", None) or 0
    states = WORKING_HIDDEN_STATES + RANKED_FORMATS * len(anatomy.layers)
    values = max(
        states * batch.positions * anatomy.hidden
        + WORKING_SCORES * heads * batch.positions**2 // len(batch.prompts)
        + WORKING_LOGITS * sum(batch.tokens) * anatomy.vocabulary
        for batch in batches
    )
    values += anatomy.vocabulary * anatomy.hidden  # The head in FP16.
    largest = max(weight_bytes(layer.module) for layer in anatomy.layers)
    return WORKING_BYTES + WORKING_LAYERS * largest + BF16_BYTES * values


@contextmanager
def resident(layer: nn.Module) -> Iterator[None]:
    """Keeps an offloaded layer on its device, where accelerate would fetch it again for every call."""
    with ExitStack() as stack:
        for module in layer.modules():
            if hook := _offloading_hook(module):
                hook.pre_forward(module)
                hook.offload = False
                stack.callback(hook.post_forward, module, None)
                stack.callback(setattr, hook, "offload", True)
        if (device := next(layer.parameters()).device).type == "cuda":
            stack.enter_context(torch.cuda.device(device))  # Triton launches on the current one.
        yield


def stored(module: nn.Module, name: str) -> Tensor:
    """A parameter, wherever it is, so that the caller can fetch just a part of an offloaded one."""
    hook = _offloading_hook(module)
    parameter: Tensor = hook.weights_map[name] if hook else getattr(module, name)
    return parameter


def _offloading_hook(module: nn.Module) -> Any:
    hook = getattr(module, "_hf_hook", None)
    return next((one for one in getattr(hook, "hooks", [hook]) if getattr(one, "offload", False)), None)


def beside(model: nn.Module, path: str) -> Iterator[str]:
    """The names that cover all of the model but the module at `path`."""
    prefix = ""
    for step in path.split("."):
        parts = (
            model.named_children(),
            model.named_parameters(recurse=False),
            model.named_buffers(recurse=False),
        )
        yield from (prefix + name for part in parts for name, _ in part if name != step)
        model, prefix = model.get_submodule(step), f"{prefix}{step}."


def weight_bytes(module: nn.Module) -> int:
    return BF16_BYTES * sum(parameter.numel() for parameter in module.parameters())
