"""A profile: quantization error as `halfbyte calibrate` measured it. docs/calibration.md lists the terms."""

import hashlib
import json
import math
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from ..catalogue.formats import FORMATS
from ..catalogue.models import Model
from ..data import DATA
from ..errors import InputError, closest, quote
from ..parsing.syntaxes import check_size
from .factors import NO_FACTORS, Factors, FittedRun
from .outcomes import MAX_KNOWN_RUNS, KnownRun

MAX_PROFILE_VALUES = 100_000
PROFILE_VERSION = 1
REMAKE = "Use the file as `halfbyte calibrate` wrote it, or make it again."
# The shipped terms that were copied into fits which have no `shipped_terms`.
FIRST_SHIPPED_TERMS = "d36841facae00589"
# Known terms that none of the shipped profile's models can give.
UNSHIPPED_TERMS = ("nvfp4.bf16_shared.sampler_only_kl",)
Z_95 = 1.96
MAX_RELATIVE_ERROR = 10.0
# The terms of a 2,048-token run of Granite had relative errors of about this over √2048.
ONE_TOKEN_ERROR = 4.0

Text = Annotated[str, Field(max_length=200)]
Count = Annotated[int, Field(ge=0, lt=2**40)]
Rate = Annotated[float, Field(ge=1e-3, le=1e6)]
Relative = Annotated[float, Field(ge=0, le=MAX_RELATIVE_ERROR)]
Share = Annotated[float, Field(ge=0, le=1)]


class Source(BaseModel):
    """What was measured, and on what. A pool of several models has no shape, and gives zeros."""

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
    # The standard error of each term's ratio to its base, over that ratio.
    relative_errors: dict[Text, Relative] | None = None
    spread: dict[Text, Relative] | None = None  # In a pool: the same ratio's log-normal sigma between models.
    layers: dict[Text, list[Share]] | None = None  # By format: each layer's share of its KL.
    gpu: MeasuredGpu | None = None
    fit: Factors | None = None
    run: FittedRun | None = None  # That `fit` came from. A fit without one is of an unknown run.
    outcomes: Annotated[list[KnownRun], Field(max_length=MAX_KNOWN_RUNS)] | None = None
    # In a fit that copied the shipped terms, their digest, since they change between releases.
    shipped_terms: Text | None = None
    # For plots. No result depends on them, so links leave them out.
    details: dict[Text, JsonValue] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_checksum(cls, data: Any) -> Any:
        """It tells only whether a file was edited, and so may not be replaced."""
        return (
            {key: value for key, value in data.items() if key != "checksum"}
            if isinstance(data, dict)
            else data
        )

    @model_validator(mode="before")
    @classmethod
    def _keep_intervals(cls, data: Any) -> Any:
        """A profile without `relative_errors` may have intervals among its details, which links leave out."""
        with suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            if data.get("relative_errors") is None:
                widths = {
                    term: high - data["terms"][term]
                    for term, (_, high) in data["details"]["intervals"].items()
                }
                errors = {
                    term: width / Z_95 / max(data["terms"][term], 1e-9) for term, width in widths.items()
                }
                clipped = {
                    term: round(min(abs(error), MAX_RELATIVE_ERROR), 3) for term, error in errors.items()
                }
                return data | {"relative_errors": clipped}
        return data

    def relative_error(self, term: str) -> float:
        return (self.relative_errors or {}).get(term, ONE_TOKEN_ERROR / math.sqrt(max(self.source.tokens, 1)))

    @property
    def factors(self) -> Factors:
        return self.fit or NO_FACTORS

    @property
    def fitted_run(self) -> FittedRun | None:
        return self.run if self.fit else None

    @property
    def known_runs(self) -> list[KnownRun]:
        return self.outcomes or []

    @property
    def terms_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.terms, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def has_own_terms(self) -> bool:
        """Whether they are more than a copy of some release's."""
        if self.terms is shipped_profile().terms:
            return False
        return self.terms_digest not in (
            self.shipped_terms,
            shipped_profile().terms_digest,
            FIRST_SHIPPED_TERMS,
        )

    @property
    def is_calibrated(self) -> bool:
        """Whether it holds measurements of the user's own."""
        return self.has_own_terms or self.gpu is not None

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
    for format_name, shares in (profile.layers or {}).items():
        if len(shares) != profile.source.layers or not any(shares):
            raise InputError(
                f"{name} needs a share for each of its {profile.source.layers} layers under "
                f"{quote(format_name)}, not all zero. {REMAKE}",
                knob="profile",
            )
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
    return [
        *shipped,
        *UNSHIPPED_TERMS,
        *(f"{name}.{measure}" for name in sorted(unmeasured) for measure in measures),
    ]


@cache
def shipped_profile() -> Profile:
    return Profile.model_validate(json.loads((DATA / "profile.json").read_bytes()))
