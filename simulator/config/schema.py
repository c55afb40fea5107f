"""The knobs and scenarios as JSON, from which the page builds its controls."""

from typing import Any

from pydantic.fields import FieldInfo

from ..catalogue.gpus import GPUS
from ..data import MODEL_REVISION
from ..parsing.knobs import knob_of, type_name
from .config import CUSTOM_TABLES, Config
from .custom.gpu import CustomGpu
from .links import LINK_VERSION
from .scenarios import SCENARIOS, TOUR


def describe_schema() -> dict[str, Any]:
    defaults = Config().model_dump()
    return {
        "knobs": [_describe(name, field, defaults[name]) for name, field in Config.model_fields.items()],
        "scenarios": [scenario._asdict() for scenario in SCENARIOS],
        "tour": [step._asdict() for step in TOUR],
        "gpu_presets": {name: CustomGpu.from_preset(gpu).model_dump() for name, gpu in GPUS.items()},
        "link_version": LINK_VERSION,
        "model_revision": MODEL_REVISION,
    }


def _describe(name: str, field: FieldInfo, default: object) -> dict[str, Any]:
    knob = knob_of(field)
    described: dict[str, Any] = {
        "name": name,
        "type": type_name(field),
        "default": default,
        "group": knob.group,
        "label": knob.label,
        "help": knob.help,
        "follows": knob.follows,
    }
    if knob.choices:
        described |= {"choices": list(knob.choices), "choice_labels": dict(knob.choices)}
    if knob.custom_choices:
        described["own_choices"] = dict(knob.custom_choices)
    if table := CUSTOM_TABLES.get(name):
        described["fields"] = [
            _describe(key, entry, None if entry.is_required() or entry.default_factory else entry.default)
            | {"required": entry.is_required()}
            for key, entry in table.model_fields.items()
        ]
    if knob.bounds:
        described |= {
            "minimum": knob.bounds[0],
            "maximum": knob.bounds[1],
            "stops": list(knob.stops),
            "unit": knob.unit,
        }
    return described
