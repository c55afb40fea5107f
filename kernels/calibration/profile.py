"""The profile: what was measured, and on what."""

import math
import os
import platform
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedModel

from ..formats.table import default_backend
from .anatomy import dissect
from .estimates import Estimate
from .placement import embedding_shape

VERSION = 1
# Links carry a profile's numbers, and sampling error is far above the fourth digit.
SIGNIFICANT_DIGITS = 4
MAX_TEXT = 200


def describe_machine() -> dict[str, Any]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    libraries = {"torch": str(torch.__version__), "transformers": transformers.__version__}
    if (backend := default_backend(device)) == "triton":
        import triton

        libraries["triton"] = triton.__version__
    name = torch.cuda.get_device_name(0) if device.type == "cuda" else f"CPU ({platform.machine()})"
    return {"device": name, "backend": backend, "libraries": libraries}


def describe_model(name: str, model: PreTrainedModel) -> dict[str, Any]:
    anatomy, (vocabulary, hidden) = dissect(model), embedding_shape(model)
    return {
        # Profiles get passed around, and a folder's whole path is private.
        "model": (Path(os.path.normpath(Path(name).absolute())).name if Path(name).is_dir() else name)[
            :MAX_TEXT
        ],
        "layers": len(anatomy.layers),
        "hidden": hidden,
        "vocabulary": vocabulary,
        "routed_experts": anatomy.routed_experts,
        "shared_experts": anatomy.has_shared_experts,
    }


def build_profile(
    source: dict[str, Any],
    estimates: dict[str, Estimate],
    terms: dict[str, float],
    details: dict[str, Any],
    gpu: dict[str, Any] | None,
) -> dict[str, Any]:
    """`terms` are those that have no interval."""
    terms = terms | {term: estimate.value for term, estimate in estimates.items()}
    intervals = {term: [estimate.low, estimate.high] for term, estimate in sorted(estimates.items())}
    profile = {"version": VERSION, "source": source, "terms": dict(sorted(terms.items()))}
    profile |= {"gpu": gpu} if gpu else {}
    profile |= {"details": {"intervals": intervals, **details}}
    rounded: dict[str, Any] = tree_map_only(float, _round, profile)
    return rounded


def _round(value: float) -> float:
    if not math.isfinite(value):
        raise FloatingPointError("A figure is not finite.")
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
