"""Expanding a checkpoint that is stored in FP8 to a BF16 copy, which then loads as any other does.

transformers' own readers need a recent GPU or further packages, and each knows one layout.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..formats.elements import e8m0_decode
from .errors import CalibrationError
from .quantized import CONFIG_KEYS, weight_files

MODELOPT_BLOCKS = {"FP8": None, "FP8_PER_CHANNEL_PER_TOKEN": None, "FP8_PB_WO": (128, 128)}
# What follows a weight's name in its scale's. Each is a factor, even the one called an inverse.
SCALE_ENDINGS = ("_scale_inv", "_scale", "_weight_scale")
# An engine quantizes activations and the KV cache with these. The weights don't depend on them.
RUNTIME_SCALE = re.compile(r"[._](input|activation|output|q|k|v|kv|prob)_scale$")
SHARD_BYTES = 2**30


class Fp8Release(NamedTuple):
    block: tuple[int, int] | None  # Rows and columns that share a scale, if not a whole row or matrix.


def fp8_release(settings: Mapping[str, Any]) -> Fp8Release | None:
    """From a quantization_config, or ModelOpt's own file. None for any other kind of quantization."""
    settings = settings.get("quantization") or settings
    if algorithm := settings.get("quant_algo"):
        return Fp8Release(MODELOPT_BLOCKS[algorithm]) if algorithm in MODELOPT_BLOCKS else None
    if settings.get("quant_method") in ("fp8", "mxfp8"):
        return Fp8Release(tuple(settings.get("weight_block_size", (128, 128)) or ()) or None)
    if settings.get("quant_method") != "compressed-tensors" or settings.get("transform_config"):
        return None
    schemes = [group.get("weights") or {} for group in settings.get("config_groups", {}).values()]
    if {(scheme.get("type"), scheme.get("num_bits")) for scheme in schemes} != {("float", 8)}:
        return None
    blocks = {
        (1, scheme["group_size"]) if scheme.get("group_size") else tuple(scheme.get("block_structure") or ())
        for scheme in schemes
    } - {()}
    return Fp8Release(next(iter(blocks), None)) if len(blocks) <= 1 else None


def write_bf16_copy(source: Path, release: Fp8Release, target: Path) -> None:
    """A shard at a time, so it needs little memory. What it doesn't understand it copies, to be refused later."""
    target.mkdir(parents=True)
    weight_map: dict[str, str] = {}
    for number, shard in enumerate(_shards(_expanded(source, release))):
        save_file(shard, target / f"model-{number}.safetensors", {"format": "pt"})
        weight_map |= dict.fromkeys(shard, f"model-{number}.safetensors")
    (target / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {}, "weight_map": weight_map})
    )
    config = json.loads((source / "config.json").read_bytes(), object_hook=_unquantized)
    (target / "config.json").write_text(json.dumps(config))
    if (generation := source / "generation_config.json").is_file():
        (target / generation.name).write_bytes(generation.read_bytes())


def expand(name: str, codes: Tensor, scale: Tensor, release: Fp8Release) -> Tensor:
    """One matrix, or a stack of experts."""
    scale = e8m0_decode(scale) if scale.dtype == torch.uint8 else scale.float()
    if scale.ndim == 4 and codes.ndim == 2:  # ModelOpt's blocks: (rows, 1, columns, 1).
        scale = scale.squeeze(1, 3)
    if scale.ndim <= 1:  # For the whole, or for each row of a matrix or each matrix of a stack.
        scale = scale.reshape(-1, *[1] * (codes.ndim - 1))
    unfit = CalibrationError(
        f"The scales of {name}, of shape {tuple(scale.shape)}, don't fit its shape {tuple(codes.shape)} in the "
        "blocks that the configuration states. Choose the model's BF16 checkpoint."
    )
    if scale.ndim != codes.ndim or codes.ndim < 2:
        raise unfit
    for axis, block in zip((-3, -2, -1), (1, *(release.block or (1, 1))), strict=True):
        if -axis <= codes.ndim and scale.shape[axis] not in (1, size := codes.shape[axis]):
            if scale.shape[axis] != math.ceil(size / block):  # The last block may be short.
                raise unfit
            scale = scale.repeat_interleave(block, axis).narrow(axis, 0, size)
    return codes.float().mul_(scale).bfloat16()


def _expanded(folder: Path, release: Fp8Release) -> Iterator[tuple[str, Tensor]]:
    with ExitStack() as stack:
        paths = [path for path in weight_files(folder) if path.suffix == ".safetensors"]
        if not paths:
            raise CalibrationError("The FP8 checkpoint has no safetensors files. Choose its BF16 checkpoint.")
        opened = [stack.enter_context(safe_open(path, "pt")) for path in paths]
        files = {name: file for file in opened for name in file.keys()}  # noqa: SIM118
        # A weight's scale may lie in another shard.
        scales = {
            name: name + ending
            for name, file in files.items()
            for ending in SCALE_ENDINGS
            if name + ending in files and file.get_slice(name).get_dtype() in ("F8_E4M3", "F8_E5M2")
        }
        for name in sorted(files.keys() - scales.values()):
            tensor = files[name].get_tensor(name)
            if scale := scales.get(name):
                yield name, expand(name, tensor, files[scale].get_tensor(scale), release)
            elif not RUNTIME_SCALE.search(name):
                yield name, tensor


def _shards(tensors: Iterator[tuple[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    shard: dict[str, Tensor] = {}
    size_bytes = 0
    for name, tensor in tensors:
        if size_bytes > SHARD_BYTES:
            yield shard
            shard, size_bytes = {}, 0
        shard[name] = tensor
        size_bytes += tensor.nbytes
    yield shard


def _unquantized(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in CONFIG_KEYS}
