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
from .errors import CalibrationError, first_line, is_out_of_memory
from .fp8_release import Fp8Release, fp8_release, write_bf16_copy
from .placement import Place, weight_bytes
from .quantized import sign_in_weights, stated_quantization

MODEL_FILE = re.compile(r"\.(safetensors|bin)$|^(tokenizer|chat_template)")
# Buffers that older versions of transformers saved, and that a model computes for itself.
STALE_BUFFER = re.compile(r"(attn|attention)\.bias$|masked_bias$|causal_mask$|rotary_emb|embed_positions")


class Source:
    """A model in a folder, or at one commit on the Hub. Making one fetches only the configuration."""

    def __init__(self, name: str) -> None:
        self.name, self.is_local = name, bool(name.strip()) and Path(name).is_dir()
        if not self.is_local and (not name.strip() or name.startswith(("/", ".", "~"))):
            raise CalibrationError(f"There is no model folder {name!r}. Check the path, or give a Hub name.")
        with self._reading("configuration"):
            # The Hub's cache keeps each commit's files in a folder of that name.
            self.folder = Path(name) if self.is_local else Path(str(cached_file(name, "config.json"))).parent
            self.revision = None if self.is_local else self.folder.name
            config = AutoConfig.from_pretrained(name, revision=self.revision, trust_remote_code=False)
            self._builder, self._fp8 = self._find_builder(config), self._find_fp8_release(config)
            with torch.device("meta"):
                self.skeleton: PreTrainedModel = self._builder.from_config(config, trust_remote_code=False)
        self.anatomy = dissect(self.skeleton)
        if not self._fp8:
            self._check_weights(self.folder)

    @property
    def copy_bytes(self) -> int:
        """The disk that loading takes, apart from offloaded layers."""
        return weight_bytes(self.skeleton) if self._fp8 else 0

    @property
    def fingerprint(self) -> object:
        """Changes when the checkpoint does, as a folder's does in the course of training."""
        files = sorted(self.folder.iterdir()) if self.is_local else []
        stats = {file.name: file.stat() for file in files if MODEL_FILE.search(file.name) and file.exists()}
        stamps = {file: (stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()}
        return self.name, self.revision, self.skeleton.config.to_json_string(), stamps

    def load_tokenizer(self) -> PreTrainedTokenizerBase:
        with self._reading("tokenizer"):
            tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False
            )
        # Without tokenizer files, transformers may build an empty tokenizer and raise nothing.
        if not tokenizer.encode("1 + 1", add_special_tokens=False):
            raise CalibrationError(
                f"{self.name} has no tokenizer. Save the model's tokenizer files beside it."
            )
        return tokenizer

    def load_model(self, places: dict[str, Place], scratch: Path) -> PreTrainedModel:
        with self._reading("weights"), _no_progress_bars():
            copy = self._fp8 and self._expand(self._fp8, scratch / "bf16")
            loaded: tuple[PreTrainedModel, dict[str, Any]] = self._builder.from_pretrained(
                copy or self.name,
                revision=self.revision,
                dtype=torch.bfloat16,
                trust_remote_code=False,
                output_loading_info=True,
                device_map=places,
                offload_folder=scratch,
            )
        model, report = loaded
        self._check_weights(copy or self.folder)  # A Hub model's may have only just arrived.
        if missing := sorted(report["missing_keys"]):
            raise CalibrationError(
                f"The checkpoint of {self.name} lacks {len(missing)} of the model's tensors, such as {missing[0]}, "
                "which would be measured as random numbers. Choose a whole causal language model."
            )
        if unused := self._within_layers(report["unexpected_keys"]):
            raise CalibrationError(
                f"The layers of {self.name} have {len(unused)} tensors that {type(model).__name__} doesn't use, "
                f"such as {unused[0]}, so another model would be measured. Choose a plain BF16 checkpoint, with "
                "any adapter merged, or upgrade transformers."
            )
        return model.requires_grad_(False)

    def _find_builder(self, config: PreTrainedConfig) -> Any:
        """A model that also takes images is built whole. On text alone, only its language model runs."""
        is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
        if not (config.is_encoder_decoder or is_encoder):
            if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
                return AutoModelForCausalLM
            if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                return AutoModelForImageTextToText
        raise CalibrationError(
            f"{self.name} is a {config.model_type} model, not a causal language model. Choose a decoder-only one."
        )

    def _find_fp8_release(self, config: PreTrainedConfig) -> Fp8Release | None:
        """None for a model that states no quantization. Any kind but FP8 is refused."""
        modelopt = cached_file(
            self.name,
            "hf_quant_config.json",
            revision=self.revision,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        settings = (
            json.loads(Path(modelopt).read_bytes()) if modelopt else stated_quantization(config.to_dict())
        )
        release = fp8_release(settings) if isinstance(settings, dict) else None
        if (settings or modelopt) and not release:
            raise CalibrationError(
                f"{self.name} is quantized already, and not to plain FP8. Choose its BF16 or FP8 checkpoint."
            )
        return release

    def _expand(self, release: Fp8Release, target: Path) -> Path:
        if not self.is_local:
            snapshot_download(self.name, revision=self.revision, allow_patterns=["*.safetensors", "*.json"])
        write_bf16_copy(self.folder, release, target)
        self._check_weights(target)
        return target

    def _check_weights(self, folder: Path) -> None:
        with self._reading("weights"):
            if sign := sign_in_weights(folder, self.skeleton):
                raise CalibrationError(
                    f"{self.name} is quantized already: {sign}. Choose its BF16 checkpoint."
                )

    def _within_layers(self, names: Iterable[str]) -> list[str]:
        """Value heads, towers and layers for speculative decoding play no part in the policy."""
        paths = self.anatomy.path, self.anatomy.path.removeprefix(f"{self.skeleton.base_model_prefix}.")
        layers = tuple(f"{path}.{index}." for path in paths for index in range(len(self.anatomy.layers)))
        return sorted(name for name in names if name.startswith(layers) and not STALE_BUFFER.search(name))

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        """The Hub client, the file readers and transformers each have exception types of their own."""
        try:
            yield
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, CalibrationError):
                raise
            if "trust_remote_code" in str(error):
                raise CalibrationError(
                    f"{self.name} needs code of its own, and calibration runs no remote code. "
                    "Choose a model that transformers supports, or upgrade transformers."
                ) from error
            raise CalibrationError(
                f"Could not load the {part} of {self.name}: {first_line(error)}. Give the name of a model on the "
                "Hugging Face Hub (after `hf auth login`, if it is gated), or a folder written by save_pretrained."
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
