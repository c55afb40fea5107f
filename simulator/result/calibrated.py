"""What a calibration means for its own model: how it differs from the shipped profile, and which layers to spare."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from ..catalogue.formats import FORMATS
from ..catalogue.gpus import GPUS
from ..catalogue.models import MODELS
from ..config import Config
from ..config.custom.gpu import preset_named
from ..config.groups.precision import on_both_sides
from ..config.scenarios import NVFP4_RECIPE
from ..errors import InputError, quote
from ..profile import Profile, Terms, shipped_profile
from ..profile.profile import Z_95
from ..profile.terms import OWN_LEVELS, as_measured, base_of
from .prediction import predict

USUAL_BUDGET = 0.15
BUDGETS = (0.0, 0.05, 0.1, USUAL_BUDGET, 0.25)


def measured_setting(profile: Profile) -> Config:
    """The NVFP4 recipe, on the measured model's shape and the measured GPU. Or a format that was measured."""
    if not profile.has_own_terms:
        raise InputError("This profile holds no calibration. Run `halfbyte calibrate`.", knob="profile")
    measured = [name for name in FORMATS if name in (profile.layers or ())]
    measured = measured or [name for name in FORMATS if f"{name}.weights_kl" in profile.terms]
    formats = on_both_sides("nvfp4" if "nvfp4" in measured or not measured else measured[0])
    gpu = next((name for name, gpu in GPUS.items() if gpu is preset_named(profile.source.device)), None)
    config = Config.model_validate(NVFP4_RECIPE | formats | {"gpu": "local" if profile.gpu else gpu})
    for name, model in MODELS.items():
        if profile.source.describes(model):
            return config.replace(model=name)
    with suppress(LookupError, TypeError, json.JSONDecodeError):
        file = json.loads(str((profile.details or {})["model_config"]))
        return config.replace(model=file | {"_name_or_path": profile.source.model})
    raise InputError(
        f"This profile doesn't hold the shape of {quote(profile.source.model)}. Run `halfbyte calibrate` "
        "on that model, and use the file that it writes.",
        knob="profile",
    )


def changes(profile: Profile) -> list[dict[str, Any]]:
    """The ratios that differ from the shipped ones by more than the errors of both explain."""
    terms, found = Terms(profile), []
    for term in profile.terms:
        base = base_of(term)
        own, shipped = (as_measured(each, term, base) for each in (profile, shipped_profile()))
        if term in OWN_LEVELS or base is None or not (own and own.value and shipped and shipped.value):
            continue
        error = math.hypot(own.log_sd, shipped_profile().relative_error(term))
        if abs(math.log(own.value / shipped.value)) > Z_95 * error:
            used = terms.ratio(term, base)
            found.append(
                {"term": term, "base": base, "shipped": shipped.value, "measured": own.value, "used": used}
            )
    return found


def best_layers(shares: list[float], budget: float) -> list[int]:
    """The layers with the largest shares, within a budget given as a share of all layers."""
    ranked = sorted(range(len(shares)), key=shares.__getitem__, reverse=True)
    return sorted(ranked[: round(budget * len(shares))])


def recommend_layers(profile: Profile, config: Config, budget: float = USUAL_BUDGET) -> dict[str, Any]:
    """For the format that `config` samples in: the best layers for this budget, and for the usual ones."""
    if not 0 <= budget <= 1:
        raise InputError(f"--keep {budget:g} is no share of the layers. For 15% of them, give 0.15.")
    name, ranked = config.rollout_format, profile.layers or {}
    if name not in ranked:
        raise InputError(
            f"This profile ranks layers under {', '.join(ranked) or 'no format'}, and the samplers use {name}. "
            "Run `halfbyte calibrate --formats` with a 4-bit format, and set rollout_format to the same.",
            knob="rollout_format",
        )
    if not profile.source.describes(config.model_shape):
        raise InputError(
            f"The ranking is of {quote(profile.source.model)}, and says nothing of {config.model_shape.label}'s "
            "layers. Calibrate on that model, or leave `model` out.",
            knob="model",
        )
    shares = ranked[name]

    def option(layers: list[int]) -> dict[str, Any]:
        listed, last = ",".join(map(str, layers)), shares[len(shares) - len(layers) :]
        summary = predict(config.replace(bf16_layers=listed, bf16_last_fraction=0), profile).summary
        return {
            "bf16_layers": listed,
            "kl_removed": sum(shares[layer] for layer in layers) / sum(shares),
            "kl_removed_by_last": sum(last) / sum(shares),  # By as many of the last layers.
            "tokens_per_s": summary["tokens_per_s"],
        }

    lists = {tuple(best_layers(shares, each)) for each in (*BUDGETS, budget)}
    options = {layers: option(list(layers)) for layers in sorted(lists, key=len)}
    chosen = best_layers(shares, budget)
    return {
        "format": name,
        "shares": shares,
        "best": options[tuple(chosen)],
        "options": list(options.values()),
        "ignore": ignored_modules(profile, config, chosen),
    }


def ignored_modules(profile: Profile, config: Config, layers: list[int]) -> dict[str, list[str]]:
    """All that stays in BF16: as wildcards for ModelOpt, and as regular expressions for llm-compressor."""
    modules = (profile.details or {}).get("modules")
    if not isinstance(modules, dict):
        return {}
    kinds = ["routers", *["attention"] * (config.quantized_layers == "experts")]
    kinds += ["shared_experts"] * config.bf16_shared_experts

    def names(kind: str) -> list[str]:
        found = modules.get(kind)
        return list(map(str, found)) if isinstance(found, list) else []

    kept = [
        *names("head"),
        *names("towers"),
        *(f"{modules.get('layers')}.*.{name}" for kind in kinds for name in names(kind)),
        *(f"{modules.get('layers')}.{layer}" for layer in layers),
    ]
    # ModelOpt matches a module's quantizers, which lie inside it. `gate*` would take in `gate_proj` too.
    return {
        "modelopt": [wildcard for name in kept for wildcard in (name, f"{name}.*")],
        "llm_compressor": ["re:" + re.escape(name).replace(r"\*", r"\d+") + r"($|\.)" for name in kept],
    }
