"""The flat configuration, which joins the groups of knobs, and what follows from it."""

from typing import Any, cast

from ..catalogue.formats import FORMATS, Format
from ..catalogue.gpus import GPUS, Gpu
from ..catalogue.models import MODELS
from ..catalogue.shape import Model, at_context
from ..errors import InputError, refuse
from ..parsing.knobs import knob_of, unique
from ..profile import Profile, shipped_profile
from .custom.gpu import CustomGpu
from .custom.lengths import ResponseLengths
from .custom.model import CustomModel
from .custom.table import CustomTable
from .groups.algorithm import AlgorithmKnobs
from .groups.declaration import RunKnob
from .groups.workload import WorkloadKnobs, usual_mean_tokens

CUSTOM_TABLES: dict[str, type[CustomTable]] = {
    "custom_model": CustomModel,
    "custom_gpu": CustomGpu,
    "response_lengths": ResponseLengths,
}


class Config(AlgorithmKnobs):
    """One flat configuration. A knob that is left out, or None, takes its default."""

    @classmethod
    def arrange(cls, knobs: dict[str, Any]) -> dict[str, Any]:
        """Also, `custom_gpu.name` goes into its table, and a table under `model` or `gpu` becomes the custom one."""
        if knobs.keys() <= KNOBS.keys() and not (
            _is_table(knobs.get("model")) or _is_table(knobs.get("gpu"))
        ):
            return knobs
        entries = []
        for typed, value in knobs.items():
            head, _, field = typed.partition(".")
            name = cls.name_of(head)
            if name in ("model", "gpu") and (field or _is_table(value)):
                entries.append((name, "custom"))
                name = f"custom_{name}"
            if field and name in CUSTOM_TABLES:
                name = f"{name}.{CUSTOM_TABLES[name].name_of(field)}"
            elif field:
                name = cls.name_of(typed)  # Which refuses it.
            entries.append((name, value))
        arranged = unique(entries)
        for dotted in [name for name in arranged if "." in name]:
            name, _, field = dotted.partition(".")
            arranged[name] = CUSTOM_TABLES[name].fields_of(arranged.get(name)) | {field: arranged.pop(dotted)}
        return arranged

    @classmethod
    def check(cls, given: dict[str, Any]) -> None:
        for name, preset in (("model", "qwen3-30b-a3b"), ("gpu", "b200")):
            if given.get(name) == "custom" and f"custom_{name}" not in given:
                raise refuse(name, f"{name} is custom, but no custom_{name} describes it.", **{name: preset})

    @property
    def model_shape(self) -> Model:
        shape = (
            self.custom_model.shape if self.model == "custom" and self.custom_model else MODELS[self.model]
        )
        return at_context(shape, self.input_tokens + self.mean_response_tokens)

    @property
    def gpu_figures(self) -> Gpu:
        if self.gpu in GPUS:
            return GPUS[self.gpu]
        if self.custom_gpu is None:
            raise _no_local_gpu()
        return self.custom_gpu.figures

    @property
    def sampler_precision(self) -> Format:
        return FORMATS[self.rollout_format]

    @property
    def trainer_precision(self) -> Format:
        return FORMATS[self.train_format]

    @property
    def bf16_share(self) -> float:
        """Of the layers."""
        if not (self.bf16_layers or self.bf16_last_fraction):
            return 0.0
        return len(self.layers_in_bf16) / self.model_shape.layers

    @property
    def listed_bf16_layers(self) -> list[int]:
        return [int(layer) for layer in self.bf16_layers.split(",") if layer]

    @property
    def layers_in_bf16(self) -> list[int]:
        """Those of `bf16_layers` that the model has, and the last ones."""
        layers = self.model_shape.layers
        first_kept = layers - round(self.bf16_last_fraction * layers)
        return [
            *(layer for layer in self.listed_bf16_layers if layer < first_kept),
            *range(first_kept, layers),
        ]

    @property
    def active_correction(self) -> str:
        return self.rollout_correction if self.sampler_precision.activation_bits == 4 else "none"

    @property
    def explicit(self) -> dict[str, Any]:
        """The knobs that were set, which is all that a link lists."""
        return self.model_dump(exclude_unset=True)

    @property
    def has_guessed_length(self) -> bool:
        """A result's `config` states every knob, so there a mean of just half the horizon is our own guess."""
        stated = self.model_fields_set
        if self.response_lengths or "mean_response_tokens" not in stated:
            return not self.response_lengths
        is_filled_in = stated >= WorkloadKnobs.model_fields.keys() - CUSTOM_TABLES.keys()
        return is_filled_in and self.mean_response_tokens == usual_mean_tokens(dict(self))

    def replace(self, **changes: Any) -> "Config":
        """A copy with some knobs changed. Knobs that were left out follow the new values."""
        return Config(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def with_local_gpu(self, profile: Profile | None) -> "Config":
        """Under `gpu=local`, a copy whose `custom_gpu` is the GPU that the profile was measured on."""
        if self.gpu != "local":
            return self
        if profile and profile.gpu and profile is not shipped_profile():
            return self.replace(custom_gpu=CustomGpu.from_measured(profile.gpu))
        if self.custom_gpu and self.custom_gpu.measured:  # A result's configuration has the GPU in it.
            return self
        raise _no_local_gpu()


KNOBS = {name: cast(RunKnob, knob_of(field)) for name, field in Config.model_fields.items()}
STABILITY_KNOBS = {name for name, knob in KNOBS.items() if not knob.affects_timing}


def _is_table(value: object) -> bool:
    return isinstance(value, dict | CustomTable)


def _no_local_gpu() -> InputError:
    return InputError(
        "gpu=local is the GPU that a profile was measured on, and the profile in use has none. Run "
        "`halfbyte calibrate` on a machine with a CUDA GPU and use its profile, or choose another gpu.",
        knob="gpu",
        fix={"gpu": "b200"},
    )
