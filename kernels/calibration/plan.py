"""The profile's mismatch terms: which sampler meets which trainer in each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..formats.table import CORRECTABLE, FORMATS
from ..recipe import Correction, Recipe, weight_format
from .anatomy import Anatomy
from .precision import BF16, Noise, Pass, Precision, Rounding

BF16_LAST_PERCENTS = (15, 30, 60)
CORRECTIONS: tuple[Correction, ...] = ("quads", "resq", "outlier_fallback")


@dataclass(frozen=True)
class Comparison:
    """A sampler against a trainer. `term` names their KL; the other figures are kept if named."""

    term: str
    sampler: Precision
    trainer: Precision = BF16
    replay: bool = False
    gap_term: str | None = None
    flips_term: str | None = None
    by_layer: str | None = None

    @property
    def passes(self) -> tuple[Pass, Pass]:
        sampler = Pass("sampler", self.sampler)
        return sampler, Pass("trainer", self.trainer, replays=sampler if self.replay else None)

    @property
    def floor(self) -> str | None:
        """The term that this one is the excess over."""
        if "floor" in self.term:
            return None
        return "floor.replay_kl" if self.replay else "floor.kl"


def plan_comparisons(formats: Sequence[str], corrections: bool, anatomy: Anatomy) -> list[Comparison]:
    plan = [
        Comparison(
            "floor.kl", BF16, gap_term="floor.gap", flips_term="floor.routing_flips", by_layer="floor"
        ),
        Comparison("floor.replay_kl", BF16, replay=True),
        Comparison("kv_fp8.kl", Precision(kv_fp8=True)),
        *_each_operand("noise", Noise(), by_layer=True),
    ]
    for name in formats:
        weights, activations = weight_format(name), FORMATS[name].activations
        if weights != name and activations != name:  # It borrows both, so it has no terms of its own.
            plan += (c for c in _format(weights, corrections) if c.sampler.activations is None)
            plan += (c for c in _format(activations, corrections) if c.sampler.weights is None)
        else:
            plan += _format(name, corrections)
    return [comparison for comparison in dict.fromkeys(plan) if _is_possible(comparison, anatomy)]


def plan_passes(plan: Sequence[Comparison]) -> list[Pass]:
    """Passes that round the weights alike come together, and a replay comes after what it replays."""
    passes = list(dict.fromkeys(run for comparison in plan for run in comparison.passes))
    effects = [
        *dict.fromkeys(run.precision.effect_on_weights for run in passes if run.precision.weights),
        None,
    ]
    return sorted(passes, key=lambda run: (effects.index(run.precision.effect_on_weights), bool(run.replays)))


def _is_possible(comparison: Comparison, anatomy: Anatomy) -> bool:
    if comparison.replay and not anatomy.routed_experts:
        return False
    # A sampler's per-tensor scale depends on the decode step that each row belongs to.
    return not (".per_tensor." in comparison.term and anatomy.hides_tokens)


def _format(name: str | None, corrections: bool) -> Iterator[Comparison]:
    if name is None:
        return
    if name == "fp16":
        yield Comparison("fp16.floor_kl", Precision(fp16=True), Precision(fp16=True))
        return
    recipe = Recipe(name)
    yield from _each_operand(name, recipe, by_layer=True)
    yield from _each_operand(f"{name}.all_linear", recipe, all_linear=True)
    if FORMATS[name].weights_only:
        return
    both = Precision(recipe, recipe)
    yield Comparison(f"{name}.sampler_only_kl", both)
    yield Comparison(f"{name}.both_sides_kl", both, both, flips_term=f"{name}.routing_flips")
    yield Comparison(f"{name}.both_sides_replay_kl", both, both, replay=True)
    if name == "nvfp4":
        yield from _nvfp4_options()
    if corrections and name in CORRECTABLE:
        for correction in CORRECTIONS:
            corrected = Precision(activations=Recipe(name, correction=correction))
            yield Comparison(f"{name}.{correction}.activations_kl", corrected)
    if corrections and name == "mxfp4":
        yield from _each_operand("mxfp4.macro_block_scaling", Recipe(name, macro_block_scaling=True))


def _each_operand(
    prefix: str, rounding: Rounding, all_linear: bool = False, by_layer: bool = False
) -> Iterator[Comparison]:
    samplers = {"weights": Precision(weights=rounding, all_linear=all_linear)}
    if isinstance(rounding, Noise) or rounding.activation_format:
        samplers["activations"] = Precision(activations=rounding, all_linear=all_linear)
    for operand, sampler in samplers.items():
        yield Comparison(
            f"{prefix}.{operand}_kl", sampler, by_layer=f"{prefix}.{operand}" if by_layer else None
        )


def _nvfp4_options() -> Iterator[Comparison]:
    recipe, per_tensor = Recipe("nvfp4"), Recipe("nvfp4", activation_scale="per_tensor")
    weights, both, both_per_tensor = (Precision(recipe, other) for other in (None, recipe, per_tensor))
    yield Comparison("nvfp4.sampler_only_replay_kl", both, replay=True)
    yield Comparison("nvfp4.same_weights_kl", weights, weights)
    yield from _each_operand("nvfp4.four_over_six", Recipe("nvfp4", four_over_six=True))
    yield Comparison("nvfp4.per_tensor.activations_kl", Precision(activations=per_tensor))
    yield Comparison("nvfp4.per_tensor.both_sides_kl", both_per_tensor, both_per_tensor)
    for percent in BF16_LAST_PERCENTS:
        sampler = replace(both, bf16_last_fraction=percent / 100)
        yield Comparison(f"nvfp4.bf16_last_{percent}.sampler_only_kl", sampler)
