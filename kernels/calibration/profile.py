"""The profile: what was measured, and on what."""

import json
import math
import os
import platform
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedModel

from ..formats.table import default_backend
from .anatomy import ROUTER, dissect
from .loading import Source
from .placement import beside
from .stages import Measured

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


def describe_model(source: Source) -> dict[str, Any]:
    # Profiles get passed around, and a folder's whole path is private.
    name = Path(os.path.normpath(source.folder.absolute())).name if source.is_local else source.name
    anatomy = source.anatomy
    return {
        "model": name[:MAX_TEXT],
        "layers": len(anatomy.layers),
        "hidden": anatomy.hidden,
        "vocabulary": anatomy.vocabulary,
        "routed_experts": anatomy.routed_experts,
        "shared_experts": anatomy.has_shared_experts,
    }


def describe_modules(model: PreTrainedModel) -> dict[str, Any]:
    """What it takes to name the model's parts to a quantizer, and to simulate its shape."""
    anatomy, head = dissect(model), model.get_output_embeddings()  # type: ignore[no-untyped-call]
    outside = {name: attrgetter(name)(model) for name in beside(model, anatomy.path)}
    roles = {role for layer in anatomy.layers for role in layer.roles}
    routers = {
        name
        for layer in anatomy.sparse_layers
        for name, _ in layer.module.named_parameters()
        if ROUTER.search(name)
    }

    def owners(parameters: Iterable[str]) -> list[str]:
        return sorted({name.rpartition(".")[0] for name in parameters})

    def without_folder(section: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if key != "_name_or_path"}

    modules = {
        "layers": anatomy.path,
        "head": [name for name, module in model.named_modules() if module is head],
        "towers": [name for name, module in outside.items() if module is not head and _has_linear(module)],
        "routers": owners(routers),
        "attention": owners(role.name for role in roles if not role.is_expert),
        "shared_experts": owners(role.name for role in roles if role.is_shared),
    }
    config = json.loads(model.config.to_json_string(use_diff=False), object_hook=without_folder)
    return {"modules": modules, "model_config": json.dumps(config)}


def build_profile(
    source: dict[str, Any], measured: Measured, about_model: dict[str, Any], gpu: dict[str, Any] | None
) -> dict[str, Any]:
    estimates = {term: estimate.at_least_zero() for term, estimate in sorted(measured.estimates.items())}
    terms = measured.exact | {term: estimate.value for term, estimate in estimates.items()}
    paired = measured.estimates | measured.ratios
    intervals = {term: [estimate.low, estimate.high] for term, estimate in estimates.items()}
    profile = {
        "version": VERSION,
        "source": source,
        "terms": dict(sorted(terms.items())),
        "relative_errors": {term: round(paired[term].relative_error, 3) for term in estimates},
        "layers": measured.layers,
        **({"gpu": gpu} if gpu else {}),
        "details": {"intervals": intervals, **measured.details, **about_model},
    }
    rounded: dict[str, Any] = tree_map_only(float, _round, profile)
    return rounded


def _has_linear(part: object) -> bool:
    return isinstance(part, nn.Module) and any(isinstance(each, nn.Linear) for each in part.modules())


def _round(value: float) -> float:
    if not math.isfinite(value):
        raise FloatingPointError("A figure is not finite.")
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
