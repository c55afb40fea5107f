"""Reading a request, and running its work off the event loop."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from anyio import move_on_after
from fastapi import Request
from fastapi.responses import Response
from pydantic_core import to_json

from halfbyte.simulator import Config, InputError, Profile
from halfbyte.simulator.config.files import parse_config
from halfbyte.simulator.errors import TooLargeError
from halfbyte.simulator.parsing.syntaxes import parse_json
from halfbyte.simulator.parsing.text import decode

from .capacity import Ticket

MAX_BODY_BYTES = 2**20
MAX_LISTED_LENGTHS = 50_000
MAX_UPLOAD_S = 60
SMALL_BODY_BYTES = 2**14  # Parsed in less time than it takes to hand it to a thread.

Answer = TypeVar("Answer")


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    too_large = TooLargeError(f"That is over {max_bytes >> 20} MiB, the limit here. Check what was sent.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise too_large
    if request.headers.get("content-encoding", "identity") != "identity":
        raise InputError("The body is compressed, and this route unpacks nothing. Send it as it is.")
    body = bytearray()
    with move_on_after(MAX_UPLOAD_S):
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
        return bytes(body)
    raise InputError(f"The body did not arrive within {MAX_UPLOAD_S} seconds. Send it again.")


async def read_object(request: Request, max_bytes: int = MAX_BODY_BYTES) -> dict[str, Any]:
    body = await read_body(request, max_bytes)
    return (
        _parse_object(body) if len(body) < SMALL_BODY_BYTES else await compute(request, _parse_object, body)
    )


def _parse_object(content: bytes) -> dict[str, Any]:
    example = 'Send one object of knobs, such as {"off_policy": 4}.'
    try:
        body = parse_json(decode(content, "The body").strip() or "{}")
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}. {example}") from None
    if not isinstance(body, dict):
        raise InputError(f"The body is not a JSON object. {example}")
    return body


def config_from(request: Request, body: dict[str, Any]) -> tuple[Config, Profile | None]:
    """Knobs with an optional `profile`. Left out, that is the server's; null is the shipped one."""
    # This runs on the event loop, and such a list is the only knob that takes time to read.
    if any(isinstance(value, list) and len(value) > MAX_LISTED_LENGTHS for value in body.values()):
        raise TooLargeError(
            f"A list has over {MAX_LISTED_LENGTHS:,} entries. Send lengths to /api/lengths first."
        )
    config, profile = parse_config(body)
    profile = profile if "profile" in body else request.app.state.start_profile
    return config.with_local_gpu(profile), profile


def long_job(request: Request) -> None:
    """Take a slot for a search, a map or a fit, or refuse at once. It is held until the answer has ended."""
    _ticket(request).take_job_slot()


async def compute(request: Request, work: Callable[..., Answer], *arguments: Any) -> Answer:
    """Run `work` in a thread once it is its turn. It may be paused or stopped at any checkpoint."""
    return await _ticket(request).run(partial(work, *arguments))


async def compute_json(request: Request, work: Callable[..., Any], *arguments: Any) -> Response:
    """For a large answer, whose encoding is work too."""
    return await compute(request, lambda: json_response(work(*arguments)))


def read_ahead(request: Request, size_bytes: int) -> None:
    """Take in so much of the body before it is asked for, to learn sooner if the client has left."""
    _ticket(request).client.read_ahead_bytes = size_bytes


def json_response(data: Any) -> Response:
    return Response(to_json(data), media_type="application/json")


def _ticket(request: Request) -> Ticket:
    ticket: Ticket = request.scope["ticket"]
    return ticket
