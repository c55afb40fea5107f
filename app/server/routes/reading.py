"""Routes that read what a user typed, pasted or dropped. They get content, and never a path or an address to follow."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import Config, InputError, Profile, parse_link
from halfbyte.simulator.config.facts import describe_custom
from halfbyte.simulator.config.files import (
    lengths_from_bytes,
    model_from_bytes,
    parse_config,
    profile_from_bytes,
)
from halfbyte.simulator.config.links import pack_profile
from halfbyte.simulator.factors.parts import PARTS, add_parts, list_parts, remove_part
from halfbyte.simulator.parsing.text import decode
from halfbyte.simulator.profile.profile import parse_profile

from ..openapi import PROFILE, SCHEMAS, config_body, json_body, raw_body
from ..requests import MAX_BODY_BYTES, answer, answer_file, compute, json_response, long_job, read_body

MAX_LENGTHS_BYTES = 8 * 2**20
MODEL_EXAMPLE = (
    '{"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, '
    '"intermediate_size": 14336, "vocab_size": 128256}'
)
PARTS_BODY = {
    "type": "object",
    "properties": {"profile": PROFILE, "add": PROFILE, "remove": {"enum": list(PARTS)}},
}

router = APIRouter(prefix="/api")


@router.post("/knobs", openapi_extra=config_body())
async def knobs(request: Request) -> Response:
    """The body is knobs in any spelling. The answer has their plain values, and facts on custom parts."""
    return await answer(request, lambda body: _described(parse_config(body)[0]))


@router.post("/model", openapi_extra=raw_body("A Hugging Face config.json", MODEL_EXAMPLE))
async def model(request: Request) -> Response:
    """The answer is that of /api/knobs, for the model that the file describes."""
    return await answer_file(
        request,
        lambda file: _described(Config(model="custom", custom_model=model_from_bytes(file, "The file"))),
    )


@router.post("/lengths", openapi_extra=raw_body("A column of response lengths", "tokens\n812\n4096\n1530\n"))
async def lengths(request: Request) -> Response:
    """The answer is that of /api/knobs, for the lengths in the file."""
    content = await read_body(request, MAX_LENGTHS_BYTES)
    if len(content) > MAX_BODY_BYTES:
        long_job(request)
    found = await compute(request, lengths_from_bytes, content, "The file")
    return json_response(_described(Config(response_lengths=found)))


@router.post("/link", openapi_extra=raw_body("A link, or its query", "?v=1&off_policy=4"))
async def link(request: Request) -> Response:
    """The answer has the knobs that the link sets, its profile, and what it says about the page."""
    return await answer_file(request, _open_link)


@router.post("/profile", openapi_extra=json_body({"$ref": f"{SCHEMAS}Profile"}))
async def profile(request: Request) -> Response:
    """The body is a profile file. The answer has it checked, and packed for a link."""
    return await answer_file(request, lambda file: _with_packed(profile_from_bytes(file, "The file")))


@router.post("/profile/parts", openapi_extra=json_body(PARTS_BODY))
async def profile_parts(request: Request) -> Response:
    """`profile` with the parts of `add`, or without the part that `remove` names. It answers as /api/profile."""
    return await answer(request, _change_parts, 2 * MAX_BODY_BYTES)


def _change_parts(body: dict[str, Any]) -> dict[str, Any]:
    given = None if body.get("profile") is None else parse_profile(body["profile"])
    if body.get("add") is not None:
        combined, notice = add_parts(given, parse_profile(body["add"], "The added profile"))
        return _with_packed(combined) | {"notice": notice}
    if body.get("remove") not in PARTS:
        raise InputError(f"Send a profile as `add`, or one of {', '.join(PARTS)} as `remove`.")
    return _with_packed(given and remove_part(given, body["remove"]))


def _described(config: Config) -> dict[str, Any]:
    return {"config": config.explicit, "facts": describe_custom(config)}


def _open_link(content: bytes) -> dict[str, Any]:
    opened = parse_link(decode(content, "The link"))
    page = opened.page._asdict()
    return {"config": opened.config.explicit, "notice": opened.notice, **page, **_with_packed(opened.profile)}


def _with_packed(profile: Profile | None) -> dict[str, Any]:
    packed = pack_profile(profile) if profile else None
    return {"profile": profile, "packed_profile": packed, "profile_parts": list_parts(profile)}
