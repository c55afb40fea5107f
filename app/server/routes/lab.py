"""The lab's study beside the simulator, and real runs for the server's own page, one at a time."""

import json
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.errors import BusyError, refuse
from halfbyte.simulator.lab.comparison import compare_study, simulate_in_lab
from halfbyte.simulator.lab.results import WINDOW_STEPS
from halfbyte.simulator.lab.setup import LAB_DEFAULTS, lab_config

from ..job import Job
from ..local_only import OwnPageOnly
from ..openapi import config_body
from ..requests import compute, json_response, with_body

MAX_UPDATES = 1000
MAX_ROLLOUTS = 80_000
MAX_RUN_S = 900
POLL_S = 0.05
IN_A_TERMINAL = "Run `halfbyte lab` in a terminal"
GUARD = OwnPageOnly("lab run", f"{IN_A_TERMINAL}.")

router = APIRouter(prefix="/api/lab")


@router.get("")
async def study(request: Request) -> Response:
    """Each setting of the study, with its measured and its simulated curves."""
    return json_response(await compute(request, compare_study))


@router.get("/run")
async def terms(request: Request) -> dict[str, Any]:
    """The lab's own defaults, and under `refusal` why this client can't start a run, if so."""
    return {"refusal": GUARD.refusal(request), "defaults": LAB_DEFAULTS, "window_steps": WINDOW_STEPS}


@router.post("/run", openapi_extra=config_body())
async def run(request: Request) -> Response:
    """One JSON object a line: the `simulated` curves, each step, and last a `summary` or an `error`.

    The run stops when its client goes.
    """
    GUARD.require(request)
    config = await with_body(request, lambda body: lab_config(body.setting()[0]))
    _check_size(config)
    simulated = await compute(request, simulate_in_lab, config)
    if getattr(request.app.state, "lab_is_running", False):
        raise BusyError("Another tab's lab run is in progress. Wait for it, or cancel it there.")
    request.app.state.lab_is_running = True
    return _Run(config, {"simulated": simulated})


def _check_size(config: Config) -> None:
    most_steps = min(
        MAX_UPDATES // config.minibatches, MAX_ROLLOUTS // (config.batch_size * config.group_size)
    )
    if config.steps > most_steps:
        cause = (
            f"From the page, a lab run takes at most {MAX_UPDATES:,} updates and {MAX_ROLLOUTS:,} rollouts; "
            "`halfbyte lab` in a terminal takes more."
        )
        raise refuse("steps", cause, steps=most_steps)


class _Run(Response):
    """It holds the child itself, since a stream that is cut off or never started runs no cleanup of its own."""

    def __init__(self, config: Config, opening: dict[str, Any]) -> None:
        super().__init__()
        self.config, self.opening = config, opening

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with tempfile.TemporaryDirectory() as folder:
                knobs = Path(folder, "knobs.json")
                knobs.write_text(json.dumps(self.config.explicit), encoding="utf-8")
                job = Job("lab", [str(knobs)], "step", "Try a smaller batch.")
                try:
                    lines = (
                        to_json(report, inf_nan_mode="null") + b"\n" async for report in self._reports(job)
                    )
                    await StreamingResponse(lines, media_type="application/x-ndjson")(scope, receive, send)
                finally:
                    with anyio.CancelScope(shield=True):
                        await anyio.to_thread.run_sync(job.kill)  # It has nothing to save.
        finally:
            scope["app"].state.lab_is_running = False

    async def _reports(self, job: Job) -> AsyncIterator[dict[str, Any]]:
        yield self.opening
        sent = 0
        while (not job.is_over or sent < len(job.progress)) and job.elapsed_s < MAX_RUN_S:
            await anyio.sleep(POLL_S)
            for step in job.progress[sent:]:
                sent += 1
                yield step
        if job.answer:
            yield {name: job.answer[name] for name in ("summary", "warnings")}
        else:
            late = f"It was stopped after {MAX_RUN_S // 60} minutes. {IN_A_TERMINAL}, which has no limit."
            yield {"error": job.error or InputError(late).as_json()}
