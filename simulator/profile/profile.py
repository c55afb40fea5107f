"""A profile: quantization error as `halfbyte calibrate` measured it. docs/calibration.md lists the terms."""

import hashlib
import json
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from ..catalogue.formats import FORMATS
from ..catalogue.models import Model
from ..data import DATA
from ..errors import InputError, closest, quote
from ..parsing.syntaxes import check_size
from .factors import NO_FACTORS, Factors, FittedRun

MAX_PROFILE_VALUES = 100_000
PROFILE_VERSION = 1
REMAKE = "Use the file as `halfbyte calibrate` wrote it, or make it again."
# The shipped terms that were copied into fits which have no `shipped_terms`.
FIRST_SHIPPED_TERMS = "d36841facae00589"

Text = Annotated[str, Field(max_length=200)]
Count = Annotated[int, Field(ge=0, lt=2**40)]
Rate = Annotated[float, Field(ge=1e-3, le=1e6)]


class Source(BaseModel):
    """What was measured, and on what."""

    model_config = ConfigDict(frozen=True)

    model: Text
    layers: Count
    hidden: Count
    vocabulary: Count
    routed_experts: Count
    shared_experts: bool
    prompts: Text
    tokens: Count
    device: Text
    backend: Text
    libraries: Annotated[dict[Text, Text], Field(max_length=16)]

    def describes(self, model: Model) -> bool:
        """By shape, since a folder or a fine-tune can have any name."""
        routed = model.experts.routed if model.experts else 0
        shape = (model.layers, model.hidden, model.vocabulary, routed)
        return shape == (self.layers, self.hidden, self.vocabulary, self.routed_experts)


class MeasuredGpu(BaseModel):
    """The GPU that calibration ran on. Its rates are measured ones, not a datasheet's peaks."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: Text
    memory_gib: Rate
    memory_tb_per_s: Rate
    bf16_tflops: Rate
    fp8_tflops: Rate | None = None
    fp4_tflops: Rate | None = None
    quantize_tb_per_s: Rate | None = None


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: Literal[1]
    source: Source
    terms: dict[Text, Annotated[float, Field(ge=0, le=1000, strict=True)]]
    gpu: MeasuredGpu | None = None
    fit: Factors | None = None
    run: FittedRun | None = None  # That `fit` came from. A fit without one is of an unknown run.
    # In a fit that copied the shipped terms, their digest, since they change between releases.
    shipped_terms: Text | None = None
    # For plots. No result depends on them, so links leave them out.
    details: dict[Text, JsonValue] | None = None

    @property
    def factors(self) -> Factors:
        return self.fit or NO_FACTORS

    @property
    def fitted_run(self) -> FittedRun | None:
        return self.run if self.fit else None

    @property
    def terms_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.terms, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def is_calibrated(self) -> bool:
        """Whether it holds measurements of the user's own, and not only a copy of some release's."""
        shipped = (self.shipped_terms, shipped_profile().terms_digest, FIRST_SHIPPED_TERMS)
        return self.terms_digest not in shipped or self.gpu not in (None, shipped_profile().gpu)

    def keeps_calibration_of(self, other: "Profile") -> bool:
        same = (self.source, self.terms, self.gpu) == (other.source, other.terms, other.gpu)
        return not other.is_calibrated or (same and other.details in (None, self.details))


def parse_profile(data: Any, name: str = "The profile") -> Profile:
    """Check a profile that came from JSON. `name` opens any message about it."""
    if not isinstance(data, dict) or "terms" not in data:
        raise InputError(f"{name} is not a halfbyte profile: it has no `terms`. {REMAKE}", knob="profile")
    if isinstance(data.get("version"), int) and data["version"] > PROFILE_VERSION:
        raise InputError(
            f"{name} has version {quote(data['version'])}, and this halfbyte reads up to {PROFILE_VERSION}. "
            "Update halfbyte.",
            knob="profile",
        )
    try:
        profile = Profile.model_validate(check_size(data, MAX_PROFILE_VALUES))
    except ValidationError as error:
        first = error.errors()[0]
        place = quote(".".join(map(str, first["loc"])))
        raise InputError(f"{name} is damaged at {place}: {first['msg']}. {REMAKE}", knob="profile") from None
    except ValueError as error:
        raise InputError(f"{name} is too large: {error}. {REMAKE}", knob="profile") from None
    _check_terms(profile, name)
    return profile


def _check_terms(profile: Profile, name: str) -> None:
    known = _known_terms()
    for term in profile.terms:
        if term not in known:
            guess = closest(term, known)
            way_out = (
                f"Did you mean {guess}? If a newer halfbyte made it, update this one." if guess else REMAKE
            )
            raise InputError(f"{name} has an unknown term {quote(term)}. {way_out}", knob="profile")
    for term in ("noise.weights_kl", "noise.activations_kl"):
        if profile.terms.get(term, 0) < 1e-9:
            raise InputError(
                f"{name} needs {term} above 0, since each format's error is taken relative to it. {REMAKE}",
                knob="profile",
            )


def _known_terms() -> list[str]:
    """The shipped terms. A format that has none there may have any that another format has."""
    shipped = shipped_profile().terms
    pairs = [term.split(".", 1) for term in shipped]
    measures = dict.fromkeys(measure for name, measure in pairs if name in FORMATS)
    unmeasured = FORMATS.keys() - {"bf16", *(name for name, _ in pairs)}
    return [*shipped, *(f"{name}.{measure}" for name in sorted(unmeasured) for measure in measures)]


@cache
def shipped_profile() -> Profile:
    return Profile.model_validate(json.loads((DATA / "profile.json").read_bytes()))


class Terms:
    """Reads a profile. What it lacks comes from the shipped one, or else from the format's stand-in."""

    def __init__(self, profile: Profile) -> None:
        self.measured, self.source = profile.terms, profile.source
        self.borrowed: list[str] = []

    def value(self, term: str) -> float:
        return self._read(term)[0]

    def ratio(self, term: str, base: str) -> float:
        """Both come from one profile, since levels differ between models while ratios carry over."""
        value, base_value = self._read(term, base)
        return value / base_value if base_value > 1e-9 else 1.0

    def _read(self, *names: str) -> list[float]:
        self.borrowed += [name for name in names if name not in self.measured and name not in self.borrowed]
        format_name = names[0].partition(".")[0]
        stand_in = FORMATS[format_name].stand_in if format_name in FORMATS else None
        substitutes = [name.replace(f"{format_name}.", f"{stand_in or format_name}.", 1) for name in names]
        for keys in (names, substitutes):
            for terms in (self.measured, shipped_profile().terms):
                if all(key in terms for key in keys):
                    return [terms[key] for key in keys]
        raise InputError(
            f"Neither this profile nor the shipped one has measured {names[0]}. Run `halfbyte calibrate --full "
            f"--formats {format_name}` and use its profile, or choose another format.",
            knob="profile",
        )
