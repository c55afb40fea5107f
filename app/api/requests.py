"""Reading a request, and running its work off the event loop."""

from collections.abc import Callable
from typing import Any, TypeVar

from anyio import to_thread
from fastapi import Request
from fastapi.responses import Response
from pydantic_core import to_json

from halfbyte.simulator import Config, InputError, Profile
from halfbyte.simulator.files import decode, parse_config, parse_json

MAX_BODY_BYTES = 2**20

Answer = TypeVar("Answer")


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise InputError(
                f"That is over {MAX_BODY_BYTES >> 20} MiB, too large to be ours. Check what was sent."
            )
    return bytes(body)


async def read_object(request: Request) -> dict[str, Any]:
    example = 'Send one object of knobs, such as {"off_policy": 4}.'
    try:
        body = parse_json(decode(await read_body(request), "The body").strip() or "{}")
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}. {example}") from None
    if not isinstance(body, dict):
        raise InputError(f"The body is not a JSON object. {example}")
    return body


def config_from(request: Request, body: dict[str, Any]) -> tuple[Config, Profile | None]:
    """Knobs with an optional `profile`. Left out, that is the server's; null is the shipped one."""
    config, profile = parse_config(body)
    return config, profile if "profile" in body else request.app.state.start_profile


async def compute(request: Request, work: Callable[..., Answer], *arguments: Any) -> Answer:
    return await to_thread.run_sync(work, *arguments, limiter=request.app.state.simulations)


def json_response(data: Any) -> Response:
    return Response(to_json(data), media_type="application/json")
