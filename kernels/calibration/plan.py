"""The profile's mismatch terms: which sampler meets which trainer in each, and what it is paired with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..formats.table import CORRECTABLE, FORMATS
from ..recipe import Correction, Recipe, weight_format
from .anatomy import Anatomy
from .precision import BF16, Noise, Pass, Precision, Rounding

BF16_LAST_PERCENTS = (15, 30, 60)
FLOOR, WEIGHT_NOISE = "floor.kl", "noise.weights_kl"
CORRECTIONS: tuple[Correction, ...] = ("quads", "resq", "outlier_fallback")


@dataclass(frozen=True)
class Comparison:
    """A sampler against a trainer. `term` names their KL; the other figures are kept if named.

    What carries over to another model is the ratio to the term `base`, so both are scored on the same tokens.
    """

    term: str
    base: str | None
    sampler: Precision
    trainer: Precision = BF16
    replay: bool = False
    gap_term: str | None = None
    flips_term: str | None = None
    by_layer: str | None = None
    ranks: str | None = None  # The format whose entry in `layers` this goes into, in place of `terms`.

    @property
    def passes(self) -> tuple[Pass, Pass]:
        sampler = Pass("sampler", self.sampler)
        return sampler, Pass("trainer", self.trainer, replays=sampler if self.replay else None)

    @property
    def floor(self) -> str | None:
        """The term that this one is the excess over."""
        if "floor" in self.term:
            return None
        return "floor.replay_kl" if self.replay else FLOOR


def plan_comparisons(formats: Sequence[str], corrections: bool, anatomy: Anatomy) -> list[Comparison]:
    plan = [
        Comparison(
            FLOOR, None, BF16, gap_term="floor.gap", flips_term="floor.routing_flips", by_layer="floor"
        ),
        Comparison("floor.replay_kl", FLOOR, BF16, replay=True),
        *_each_operand("noise", None, Noise(), by_layer=True),
        Comparison("kv_fp8.kl", "noise.activations_kl", Precision(kv_fp8=True)),
    ]
    for name in formats:
        weights, activations = weight_format(name), FORMATS[name].activations
        if weights != name and activations != name:  # It borrows both, so it has no terms of its own.
            plan += (c for c in _format(weights, corrections) if c.sampler.activations is None)
            plan += (c for c in _format(activations, corrections) if c.sampler.weights is None)
        else:
            plan += _format(name, corrections)
        if name == "nvfp4":
            plan += _nvfp4_options(len(anatomy.layers))
        if FORMATS[name].codec.bits == 4:
            plan += _each_layer(name, len(anatomy.layers))
    return [comparison for comparison in dict.fromkeys(plan) if _is_possible(comparison, anatomy)]


def select(plan: Sequence[Comparison], is_wanted: Callable[[str], bool]) -> list[Comparison]:
    """Some terms' comparisons, with those that they are measured against. The plan lists those first."""
    needed: set[str | None] = set()
    for comparison in reversed(plan):
        if comparison.term in needed or is_wanted(comparison.term):
            needed |= {comparison.term, comparison.base, comparison.floor}
    return [comparison for comparison in plan if comparison.term in needed]


def whole(name: str) -> Precision:
    """A format on every operand that it covers."""
    return Precision(Recipe(name), None if FORMATS[name].weights_only else Recipe(name))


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
    if comparison.sampler.bf16_shared_experts:
        return anatomy.has_shared_experts
    # A sampler's per-tensor scale depends on the decode step that each row belongs to.
    return not (".per_tensor." in comparison.term and anatomy.hides_tokens)


def _format(name: str | None, corrections: bool) -> Iterator[Comparison]:
    if name is None:
        return
    if name == "fp16":
        yield Comparison("fp16.floor_kl", FLOOR, Precision(fp16=True), Precision(fp16=True))
        return
    recipe = Recipe(name)
    yield from _each_operand(name, "noise", recipe, by_layer=True)
    yield from _each_operand(f"{name}.all_linear", name, recipe, all_linear=True)
    if FORMATS[name].weights_only:
        return
    both, activations, both_sides = whole(name), f"{name}.activations_kl", f"{name}.both_sides_kl"
    yield Comparison(f"{name}.sampler_only_kl", WEIGHT_NOISE, both)
    yield Comparison(both_sides, activations, both, both, flips_term=f"{name}.routing_flips")
    yield Comparison(f"{name}.both_sides_replay_kl", both_sides, both, both, replay=True)
    if corrections and name in CORRECTABLE:
        for correction in CORRECTIONS:
            corrected = Precision(activations=Recipe(name, correction=correction))
            yield Comparison(f"{name}.{correction}.activations_kl", activations, corrected)
    if corrections and name == "mxfp4":
        yield from _each_operand("mxfp4.macro_block_scaling", name, Recipe(name, macro_block_scaling=True))


def _each_operand(
    prefix: str, base: str | None, rounding: Rounding, all_linear: bool = False, by_layer: bool = False
) -> Iterator[Comparison]:
    samplers = {"weights": Precision(weights=rounding, all_linear=all_linear)}
    if isinstance(rounding, Noise) or rounding.activation_format:
        samplers["activations"] = Precision(activations=rounding, all_linear=all_linear)
    for operand, sampler in samplers.items():
        term = f"{prefix}.{operand}"
        yield Comparison(
            f"{term}_kl", base and f"{base}.{operand}_kl", sampler, by_layer=term if by_layer else None
        )


def _each_layer(name: str, layers: int) -> Iterator[Comparison]:
    for layer in range(layers):
        alone = replace(whole(name), layers=frozenset([layer]))
        yield Comparison(f"{name}.layer_{layer}.kl", WEIGHT_NOISE, alone, ranks=name)


def _nvfp4_options(layers: int) -> Iterator[Comparison]:
    recipe, per_tensor = Recipe("nvfp4"), Recipe("nvfp4", activation_scale="per_tensor")
    weights, both, coarse = (Precision(recipe, other) for other in (None, recipe, per_tensor))
    plain = "nvfp4.sampler_only_kl"
    yield Comparison("nvfp4.sampler_only_replay_kl", plain, both, replay=True)
    yield Comparison("nvfp4.same_weights_kl", "nvfp4.weights_kl", weights, weights)
    yield from _each_operand("nvfp4.four_over_six", "nvfp4", Recipe("nvfp4", four_over_six=True))
    yield Comparison(
        "nvfp4.per_tensor.activations_kl", "nvfp4.activations_kl", Precision(activations=per_tensor)
    )
    yield Comparison("nvfp4.per_tensor.both_sides_kl", "nvfp4.both_sides_kl", coarse, coarse)
    yield Comparison("nvfp4.bf16_shared.sampler_only_kl", plain, replace(both, bf16_shared_experts=True))
    for percent in BF16_LAST_PERCENTS:
        first = frozenset(range(layers - round(percent / 100 * layers)))
        yield Comparison(f"nvfp4.bf16_last_{percent}.sampler_only_kl", plain, replace(both, layers=first))
