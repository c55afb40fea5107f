"""Reading an uploaded log, and fitting to what was read. They are apart, so that a second fit needs no upload."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from anyio import from_thread, move_on_after
from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.errors import TooLargeError
from halfbyte.simulator.factors.solving import trial_steps
from halfbyte.simulator.frameworks import observe, pack_reading, read_log, unpack_readings
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.logfit.outcome import fit_outcome, stated_outcome
from halfbyte.simulator.pacing import checkpoint
from halfbyte.simulator.profile.outcomes import MAX_KNOWN_STEPS

from ..body import Body
from ..openapi import config_body, raw_body
from ..requests import answer, compute, json_response, long_job, read_ahead

MAX_LOG_BYTES = 2**31  # As sent, and again once unpacked.
MAX_SILENCE_S = 60
MAX_READING_S = 900  # For the upload and the reading together, since both hold a slot.
READ_AHEAD_BYTES = 2**26  # A few megabytes of gzip, left in the socket, can be minutes of reading.
MAX_FIT_BODY_BYTES = 2**24
MAX_TRIAL_ROLLOUTS = 2_000_000
MAX_NAME_CHARACTERS = 200
STEPS = {"type": "integer", "minimum": 1, "maximum": MAX_KNOWN_STEPS}
USE_COMMAND = "Use `halfbyte fit`, which has no such limit."

router = APIRouter(prefix="/api")


@router.post("/logs", openapi_extra=raw_body("One log, plain or gzip.", "step,step_time_s\n1,95\n2,90\n"))
async def logs(request: Request, name: str = "The log", run: str | None = None) -> Response:
    """The body is one log, read as it arrives. `name` is the file's, and `run` chooses among several in it."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal():
        _check_size(int(declared))
    long_job(request)
    read_ahead(request, READ_AHEAD_BYTES)
    deadline = time.monotonic() + MAX_READING_S

    def check(size_bytes: int) -> None:
        checkpoint()
        _check_size(size_bytes)
        if time.monotonic() > deadline:
            raise TooLargeError(f"The log takes over {MAX_READING_S // 60} minutes to read. {USE_COMMAND}")

    def read() -> Response:
        chunks = _pull(request.stream(), check)
        return json_response(pack_reading(read_log(name[-MAX_NAME_CHARACTERS:], chunks, run, check)))

    return await compute(request, read)


@router.post(
    "/fit",
    openapi_extra=config_body(
        logs={"type": "array", "items": {"type": "object"}}, held=STEPS, collapsed=STEPS
    ),
)
async def fit(request: Request) -> Response:
    """The body is a configuration, with `logs`: the answers of POST /api/logs for the files of one run.

    `held` or `collapsed` states its outcome in steps, and needs no `logs`.
    """
    long_job(request)
    return await answer(request, _fit, MAX_FIT_BODY_BYTES)


def _fit(body: Body) -> dict[str, Any]:
    sent = body.pop("logs", None)
    stated = stated_outcome(body.pop("held", None), body.pop("collapsed", None))
    config, profile = body.setting()
    if stated and not sent:
        fitted, report = fit_outcome(config, profile, stated)
    else:
        _check_trials(config)
        _, fitted, report, _ = fit_run(observe(unpack_readings(sent)), config, profile, stated=stated)
    return report | {"profile": fitted.model_dump(exclude_none=True)}  # With its details, for plots.


def _check_trials(config: Config) -> None:
    rollouts = (
        trial_steps(config) * config.batch_size * config.group_size * config.oversampling * config.turns
    )
    if rollouts > MAX_TRIAL_ROLLOUTS:
        raise InputError(
            f"Each of the fit's trial runs would take {rollouts:,.0f} rollout turns, past this server's limit of "
            f"{MAX_TRIAL_ROLLOUTS:,}. {USE_COMMAND}"
        )


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_LOG_BYTES:
        raise TooLargeError(
            f"The log holds over {MAX_LOG_BYTES / 2**30:.3g} GiB, the limit here. {USE_COMMAND}"
        )


def _pull(body: AsyncIterator[bytes], check: Callable[[int], None]) -> Iterator[bytes]:
    """For a worker thread. Past the read-ahead, the client sends no faster than this is read."""

    async def receive() -> bytes | None:
        with move_on_after(MAX_SILENCE_S):
            return await anext(body, None)
        raise InputError(f"The upload stalled for {MAX_SILENCE_S} seconds. Send the log again.")

    size_bytes = 0
    while (chunk := from_thread.run(receive)) is not None:
        size_bytes += len(chunk)
        check(size_bytes)
        yield chunk
