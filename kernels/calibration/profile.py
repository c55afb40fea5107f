"""The profile: what was measured, on what, and writing it to a file."""

import json
import os
import platform
from pathlib import Path
from typing import Any

import torch
import transformers

from ..formats.table import default_backend
from .harness import Harness

VERSION = 1
# Links carry a profile's numbers, and sampling error is far above the fourth digit.
SIGNIFICANT_DIGITS = 4


def build_profile(
    name: str, harness: Harness, prompts: int, tokens: int, terms: dict[str, float]
) -> dict[str, Any]:
    device, anatomy = harness.model.device, harness.anatomy
    config = harness.model.config.get_text_config()
    backend = default_backend(device)
    libraries = {"torch": str(torch.__version__), "transformers": transformers.__version__}
    if backend == "triton":
        import triton

        libraries["triton"] = triton.__version__
    return {
        "version": VERSION,
        "source": {
            # Profiles get passed around, and a folder's whole path is private.
            "model": Path(os.path.normpath(Path(name).absolute())).name if Path(name).is_dir() else name,
            "layers": anatomy.layers,
            "hidden": config.hidden_size,
            "vocabulary": config.vocab_size,
            "routed_experts": anatomy.routed_experts,
            "shared_experts": anatomy.has_shared_experts,
            "prompts": f"{prompts} built-in maths prompts",
            "tokens": tokens,
            "device": torch.cuda.get_device_name(device)
            if device.type == "cuda"
            else f"CPU ({platform.machine()})",
            "backend": backend,
            "libraries": libraries,
        },
        "terms": {term: float(f"{value:.{SIGNIFICANT_DIGITS}g}") for term, value in sorted(terms.items())},
    }


def write_profile(profile: dict[str, Any], path: Path) -> None:
    """Write indented JSON. A reader sees the old file or the new one, never a part."""
    text = json.dumps(profile, indent=2, allow_nan=False) + "\n"
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
