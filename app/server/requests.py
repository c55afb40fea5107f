"""Reading a request, and answering it. All work on its body, parsing included, runs off the event loop."""

import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from functools import partial
from typing import Any, TypeVar

from anyio import move_on_after
from fastapi import Request
from fastapi.responses import Response, StreamingResponse
from pydantic_core import to_json

from halfbyte.simulator import InputError
from halfbyte.simulator.errors import TooLargeError
from halfbyte.simulator.pacing import checkpoint

from .body import Body
from .capacity import Ticket

MAX_BODY_BYTES = 2**20
MAX_UPLOAD_S = 60
CHUNK_S = 0.1
UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}  # The second is for nginx.

Answer = TypeVar("Answer")


async def answer(request: Request, work: Callable[[Body], Any], max_bytes: int = MAX_BODY_BYTES) -> Response:
    """What `work` makes of the JSON body."""
    return await with_body(request, lambda body: json_response(work(body)), max_bytes)


async def answer_file(
    request: Request, work: Callable[[bytes], Any], max_bytes: int = MAX_BODY_BYTES
) -> Response:
    content = await read_body(request, max_bytes)
    return await compute(request, lambda: json_response(work(content)))


async def answer_lines(request: Request, work: Callable[[Body], Generator[Any, None, None]]) -> Response:
    """One JSON object a line, made only while someone reads."""

    def start(body: Body) -> tuple[Generator[Any, None, None], bytes]:
        items = work(body)
        return items, _next_lines(items, 0)  # While a refusal can still have its status.

    items, first = await with_body(request, start)

    async def chunks() -> AsyncIterator[bytes]:
        try:
            yield first
            while lines := await compute(request, _next_lines, items, CHUNK_S):
                yield lines
        except InputError as error:
            yield to_json({"error": error.as_json()}) + b"\n"
        finally:
            items.close()

    return StreamingResponse(chunks(), media_type="application/x-ndjson", headers=UNBUFFERED)


def _next_lines(items: Iterator[Any], span_s: float) -> bytes:
    """At least one, unless the items have ended."""
    lines, end_s = b"", time.monotonic() + span_s
    for item in items:
        lines += to_json(item) + b"\n"
        if time.monotonic() >= end_s:
            break
        checkpoint()  # Items from a cache pass none of their own.
    return lines


async def with_body(
    request: Request, work: Callable[[Body], Answer], max_bytes: int = MAX_BODY_BYTES
) -> Answer:
    content = await read_body(request, max_bytes)
    return await compute(request, lambda: work(Body(content, request.app.state.start_profile)))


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


def long_job(request: Request) -> None:
    """Take a slot for a search, a map or a fit, or refuse at once. It is held until the answer has ended."""
    _ticket(request).take_job_slot()


async def compute(request: Request, work: Callable[..., Answer], *arguments: Any) -> Answer:
    """Run `work` in a thread once it is its turn. It may be paused or stopped at any checkpoint."""
    return await _ticket(request).run(partial(work, *arguments))


def read_ahead(request: Request, size_bytes: int) -> None:
    """Take in so much of the body before it is asked for, to learn sooner if the client has left."""
    _ticket(request).client.read_ahead_bytes = size_bytes


def json_response(data: Any) -> Response:
    """A response stays as it is."""
    return data if isinstance(data, Response) else Response(to_json(data), media_type="application/json")


def _ticket(request: Request) -> Ticket:
    ticket: Ticket = request.scope["ticket"]
    return ticket
