"""Recognizing a quantized checkpoint, whose codes transformers may take for weights, without their scales."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

CONFIG_KEYS = ("quantization_config", "compression_config", "quantization")
# In the order in which transformers prefers them.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
UNQUANTIZED_TYPES = {"BF16", "F16", "F32", "F64", "bfloat16", "float16", "float32", "float64"}
# Masks and tables of indices hold integers too.
WEIGHT = re.compile(r"(weight|weight_packed|_blocks|_proj|\bw\d)$")
SCALE = re.compile(
    r"weight_scale|scale_weight|scale_inv|(^|proj_|input_)scales?$|zero_point|qzeros|absmax|SCB"
)
TOWER = re.compile(r"vision|visual|audio")  # These have learned scales, and aren't measured.


def stated_quantization(config: dict[str, Any]) -> Any:
    """The settings that a configuration, or one nested in it, gives for its quantization."""
    for key, value in config.items():
        if key in CONFIG_KEYS and value:
            return value
        if isinstance(value, dict) and (settings := stated_quantization(value)):
            return settings
    return None


def sign_in_weights(folder: Path, model: nn.Module) -> str | None:
    """From the headers of the weight files that are in `folder`. `model` may be on the meta device."""
    own = {name.rpartition(".")[2] for name in model.state_dict()}
    for name, dtype in (tensor for file in weight_files(folder) for tensor in _stored_types(file)):
        if dtype not in UNQUANTIZED_TYPES and WEIGHT.search(name):
            return f"{name} is stored as {dtype}"
        last = name.rpartition(".")[2]
        if SCALE.search(last) and last not in own and not TOWER.search(name):
            return f"it holds scales such as {name}"
    return None


def weight_files(folder: Path) -> list[Path]:
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = {folder / shard for shard in json.loads(index.read_bytes())["weight_map"].values()}
            return sorted(filter(Path.is_file, shards))
    return []


def _stored_types(file: Path) -> Iterator[tuple[str, str]]:
    if file.suffix == ".safetensors":
        with safe_open(file, "pt") as tensors:
            yield from ((name, tensors.get_slice(name).get_dtype()) for name in tensors.keys())  # noqa: SIM118
    else:
        for name, tensor in torch.load(file, map_location="meta", weights_only=True).items():
            yield name, str(getattr(tensor, "dtype", "")).removeprefix("torch.")
