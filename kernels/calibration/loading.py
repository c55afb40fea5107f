"""Loading a model from the Hugging Face Hub or a folder, and refusing early what cannot work."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging
from transformers.utils.hub import cached_file

from .anatomy import dissect
from .errors import CalibrationError
from .fp8_release import Fp8Release, fp8_release, write_bf16_copy
from .placement import Place, weight_bytes
from .quantized import sign_in_weights, stated_quantization

MODEL_FILE = re.compile(r"\.(safetensors|bin)$|^(tokenizer|chat_template)")
# Buffers that older versions of transformers saved, and that a model computes for itself.
STALE_BUFFER = re.compile(r"(attn|attention)\.bias$|masked_bias$|causal_mask$|rotary_emb|embed_positions")


def find_revision(name: str) -> str | None:
    """The commit that a Hub model is at, so that all its files come from that one. A folder has none."""
    if Path(name).is_dir() and name.strip():
        return None
    if not name.strip() or name.startswith(("/", ".", "~")):
        raise CalibrationError(f"There is no model folder {name!r}. Check the path, or give a Hub name.")
    with _reading("configuration", name):
        return _folder(name, None).name


def load_skeleton(name: str, revision: str | None = None) -> PreTrainedModel:
    """The model on the meta device, from its configuration alone."""
    config = _load_config(name, revision)
    builder, release = _builder(name, config), find_fp8_release(name, revision)
    with _reading("configuration", name), torch.device("meta"):
        skeleton: PreTrainedModel = builder.from_config(config, trust_remote_code=False)
    dissect(skeleton)
    if not release:
        _check_weights(name, _folder(name, revision), skeleton)
    return skeleton


def find_fp8_release(name: str, revision: str | None) -> Fp8Release | None:
    """None for a model that states no quantization. Any kind but FP8 is refused."""
    settings = stated_quantization(_load_config(name, revision).to_dict())
    with _reading("configuration", name):
        modelopt = cached_file(
            name,
            "hf_quant_config.json",
            revision=revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        if modelopt:
            settings = json.loads(Path(modelopt).read_bytes())
        release = fp8_release(settings) if isinstance(settings, dict) else None
    if (settings or modelopt) and not release:
        raise CalibrationError(
            f"{name} is quantized already, and not to plain FP8. Choose its BF16 or FP8 checkpoint."
        )
    return release


def scratch_bytes(name: str, revision: str | None, skeleton: PreTrainedModel) -> int:
    """The disk that loading takes, apart from offloaded layers."""
    return weight_bytes(skeleton) if find_fp8_release(name, revision) else 0


def _load_config(name: str, revision: str | None) -> PreTrainedConfig:
    with _reading("configuration", name):
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
    return config


def _builder(name: str, config: PreTrainedConfig) -> Any:
    """A model that also takes images is built whole. On text alone, only its language model runs."""
    is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if not (config.is_encoder_decoder or is_encoder):
        if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
            return AutoModelForCausalLM
        if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return AutoModelForImageTextToText
    raise CalibrationError(
        f"{name} is a {config.model_type} model, not a causal language model. Choose a decoder-only one."
    )


def fingerprint(name: str, revision: str | None, skeleton: PreTrainedModel) -> object:
    """Changes when the checkpoint does, as a folder's does in the course of training."""
    files = sorted(Path(name).iterdir()) if Path(name).is_dir() else []
    stats = {file.name: file.stat() for file in files if MODEL_FILE.search(file.name) and file.exists()}
    stamps = {file: (stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()}
    return name, revision, skeleton.config.to_json_string(), stamps


def load_tokenizer(name: str, revision: str | None = None) -> PreTrainedTokenizerBase:
    with _reading("tokenizer", name):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
    # Without tokenizer files, transformers may build an empty tokenizer and raise nothing.
    if not tokenizer.encode("1 + 1", add_special_tokens=False):
        raise CalibrationError(f"{name} has no tokenizer. Save the model's tokenizer files beside it.")
    return tokenizer


def load_model(
    name: str, places: dict[str, Place], scratch: Path, revision: str | None = None
) -> PreTrainedModel:
    builder, copy = _builder(name, _load_config(name, revision)), None
    if release := find_fp8_release(name, revision):
        copy = scratch / "bf16"
        _expand(name, revision, release, copy)
    with _reading("weights", name), _no_progress_bars():
        loaded: Any = builder.from_pretrained(
            copy or name,
            revision=revision,
            dtype=torch.bfloat16,
            trust_remote_code=False,
            output_loading_info=True,
            device_map=places,
            offload_folder=scratch,
        )
    model: PreTrainedModel = loaded[0]
    _check_weights(name, copy or _folder(name, revision), model)  # A Hub model's may have only just arrived.
    if missing := sorted(loaded[1]["missing_keys"]):
        raise CalibrationError(
            f"The checkpoint of {name} lacks {len(missing)} of the model's tensors, such as {missing[0]}, "
            "which would be measured as random numbers. Choose a whole causal language model."
        )
    if unused := _within_layers(loaded[1]["unexpected_keys"], model):
        raise CalibrationError(
            f"The layers of {name} have {len(unused)} tensors that {type(model).__name__} doesn't use, such as "
            f"{unused[0]}, so another model would be measured. Choose a plain BF16 checkpoint, with any adapter "
            "merged, or upgrade transformers."
        )
    return model.requires_grad_(False)


def _expand(name: str, revision: str | None, release: Fp8Release, target: Path) -> None:
    with _reading("weights", name):
        if not Path(name).is_dir():
            snapshot_download(name, revision=revision, allow_patterns=["*.safetensors", "*.json"])
        write_bf16_copy(_folder(name, revision), release, target)
    _check_weights(name, target, load_skeleton(name, revision))


def _within_layers(names: Iterable[str], model: PreTrainedModel) -> list[str]:
    """Value heads, towers and layers for speculative decoding play no part in the policy."""
    anatomy = dissect(model)
    paths = anatomy.path, anatomy.path.removeprefix(f"{model.base_model_prefix}.")
    layers = tuple(f"{path}.{index}." for path in paths for index in range(len(anatomy.layers)))
    return sorted(name for name in names if name.startswith(layers) and not STALE_BUFFER.search(name))


def _folder(name: str, revision: str | None) -> Path:
    """The Hub's cache keeps each commit's files in a folder of that name."""
    return Path(str(cached_file(name, "config.json", revision=revision))).parent


def _check_weights(name: str, folder: Path, model: PreTrainedModel) -> None:
    with _reading("weights", name):
        sign = sign_in_weights(folder, model)
    if sign:
        raise CalibrationError(f"{name} is quantized already: {sign}. Choose its BF16 checkpoint.")


def is_out_of_memory(error: BaseException) -> bool:
    # PyTorch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error)


@contextmanager
def _reading(part: str, name: str) -> Iterator[None]:
    """The Hub client, the file readers and transformers each have exception types of their own."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or isinstance(error, CalibrationError):
            raise
        if "trust_remote_code" in str(error):
            raise CalibrationError(
                f"{name} needs code of its own, and calibration runs no remote code. "
                "Choose a model that transformers supports, or upgrade transformers."
            ) from error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CalibrationError(
            f"Could not load the {part} of {name}: {cause}. Give the name of a model on the Hugging Face Hub "
            "(after `hf auth login`, if it is gated), or a folder written by save_pretrained."
        ) from error


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    """The caller draws the progress."""
    enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        if enabled:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]
