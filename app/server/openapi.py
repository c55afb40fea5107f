"""Request bodies for the OpenAPI document.

Routes read their bodies themselves, so that a refusal has our words. Each passes one of these as `openapi_extra`.
"""

from typing import Any

from fastapi import FastAPI

from halfbyte.simulator import Profile
from halfbyte.simulator.config.schema import describe_schema

SCHEMAS = "#/components/schemas/"
PROFILE = {"anyOf": [{"$ref": f"{SCHEMAS}Profile"}, {"type": "null"}]}
TEXT = {"type": "string"}
REFUSAL = {
    "type": "object",
    "required": ["detail", "knob", "fix"],
    "properties": {
        "detail": {"type": "string", "description": "The cause, and a way out."},
        "knob": {"type": ["string", "null"], "description": "The knob at fault, if one is."},
        "fix": {"type": "object", "description": "Knob values that clear this refusal."},
    },
}
REFUSALS = {"403": "Not allowed from there", "413": "Too large", "422": "Bad input", "429": "No room now"}


def config_body(**more: dict[str, Any]) -> dict[str, Any]:
    """Knobs, an optional profile, and a route's own keys with their schemas."""
    schema = _table(describe_schema()["knobs"])
    schema["properties"] |= {"profile": PROFILE, **more}
    return json_body(schema)


def json_body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


def raw_body(description: str, *examples: str) -> dict[str, Any]:
    """A file's content or other text, under any media type."""
    schema = {"type": "string", "examples": list(examples)}
    return {"requestBody": {"description": description, "content": {"text/plain": {"schema": schema}}}}


def complete_document(app: FastAPI) -> None:
    """Add what the routes refer to, and the refusals that they share, once the document is asked for."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        profile = Profile.model_json_schema(ref_template=SCHEMAS + "{model}")
        schemas = document.setdefault("components", {}).setdefault("schemas", {})
        schemas |= {**profile.pop("$defs"), "Profile": profile, "Refusal": REFUSAL}
        content = {"application/json": {"schema": {"$ref": f"{SCHEMAS}Refusal"}}}
        for path in document["paths"].values():
            for operation in path.values():
                operation["responses"] |= {
                    status: {"description": meaning, "content": content}
                    for status, meaning in REFUSALS.items()
                }
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _table(knobs: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {knob["name"]: _value(knob) for knob in knobs},
        "required": [knob["name"] for knob in knobs if knob.get("required")],
        "additionalProperties": False,
    }


def _value(knob: dict[str, Any]) -> dict[str, Any]:
    """In its plain spelling. The server also reads the ones that people type."""
    schema = {"type": knob["type"], "description": knob["help"]}
    if "fields" in knob:
        return schema | _table(knob["fields"])
    if "choices" in knob:
        return schema | {"enum": [*knob["choices"], *knob.get("own_choices", ())]}
    if knob["type"] == "array":
        return schema | {"items": {"type": "integer", "minimum": 1}}
    return schema | {bound: knob[bound] for bound in ("minimum", "maximum") if bound in knob}
