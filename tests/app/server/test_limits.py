"""Past each stated limit, the refusal comes at once, and everyone else is still served."""

import base64
import zlib

import anyio
import httpx2
import pytest
from fastapi import Request
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

from halfbyte.app.server import routes
from halfbyte.app.server.capacity import MAX_LONG_JOBS
from halfbyte.app.server.requests import long_job
from tests.loops import run_async

client = TestClient(routes.create_app())


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("simulate", b" " * (2**20 + 1), 413, "over 1 MiB"),
        ("simulate", iter([b" " * 2**20, b" "]), 413, "over 1 MiB"),  # With no length declared.
        ("lengths", b"1\n" * (2**22 + 1), 413, "over 8 MiB"),
        ("simulate", b'{"response_lengths": [1' + b",1" * 50_000 + b"]}", 413, "over 50,000 entries"),
        ("link", b"?v=1" + b"&" * 2**15, 413, "limit of 32,768"),
        ("link", b"?profile=" + base64.urlsafe_b64encode(zlib.compress(b" " * 10**6)), 413, "over 64 KiB"),
        ("simulate", b'{"profile":' + b"[" * 32 + b"]" * 32 + b"}", 422, "past 32 levels"),
        ("model", b"[" * 100_000, 422, "past 32 levels"),
        *(
            (route, b'{"steps": 20001}', 422, "to 20000")
            for route in ("simulate", "why", "why/changes", "timeline", "trace", "search")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_past_a_limit_is_refused(route, body, status, words):
    answer = client.post(f"/api/{route}", content=body)
    assert (answer.status_code, words in answer.json()["detail"]) == (status, True)


def run(app, scenario):
    async def main():
        transport = httpx2.ASGITransport(app, raise_app_exceptions=False)
        with anyio.fail_after(60):
            async with (
                httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http,
                anyio.create_task_group() as tasks,
            ):
                await scenario(http, tasks)

    run_async(main)


@pytest.mark.parametrize("ending", ["finishes", "fails", "is abandoned"])
def test_a_long_job_holds_its_slot_until_its_stream_ends_however_it_ends(ending):
    app = routes.create_app()

    async def scenario(http, tasks):
        ended = anyio.Event()

        async def lines():
            yield "first\n"
            await ended.wait()
            assert ending == "finishes"

        @app.post("/job")
        async def job(request: Request):
            long_job(request)
            return StreamingResponse(lines())

        async with anyio.create_task_group() as jobs:
            for _ in range(MAX_LONG_JOBS):
                jobs.start_soon(http.post, "/job")
            await anyio.wait_all_tasks_blocked()
            for route in ("search", "map", "logs"):
                refused = await http.post(f"/api/{route}")
                assert (refused.status_code, refused.headers["Retry-After"]) == (429, "2")
            jobs.cancel_scope.cancel() if ending == "is abandoned" else ended.set()
        ended.set()
        assert (await http.post("/job")).status_code == 200

    run(app, scenario)
