"""Reading a request, and running its work off the event loop."""

from collections.abc import Callable
from typing import Any, TypeVar

from anyio import to_thread
from fastapi import Request
from fastapi.responses import Response
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from halfbyte.simulator import Config, InputError, Profile
from halfbyte.simulator.errors import BusyError, TooLargeError
from halfbyte.simulator.files import parse_config, parse_json
from halfbyte.simulator.text import decode

MAX_BODY_BYTES = 2**20
MAX_LONG_JOBS = 2

Answer = TypeVar("Answer")


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise TooLargeError(
                f"That is over {max_bytes >> 20} MiB, too large to be ours. Check what was sent."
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


def long_job(request: Request) -> None:
    """Take a slot for a search, a map or a fit, or refuse at once. It is held until the answer has ended."""
    request.scope["job_slots"].take(request.scope)


class JobSlots:
    """Middleware that gives a slot back however the answer ends, even if its stream never started."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.holders: set[object] = set()

    def take(self, scope: Scope) -> None:
        if len(self.holders) >= MAX_LONG_JOBS:
            raise BusyError(
                f"The server is running {MAX_LONG_JOBS} long jobs already. Try again in a few seconds."
            )
        self.holders.add(scope["job_ticket"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        ticket = object()
        try:
            await self.app({**scope, "job_slots": self, "job_ticket": ticket}, receive, send)
        finally:
            self.holders.discard(ticket)


def json_response(data: Any) -> Response:
    return Response(to_json(data), media_type="application/json")
