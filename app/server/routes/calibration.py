"""Calibrating on the serving machine, for its own page only. One job at a time, shared by all its tabs."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import Config, InputError, Profile
from halfbyte.simulator.errors import BusyError, quote
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.calibrated import USUAL_BUDGET, measured_setting, recommend_layers

from ..job import Job
from ..local_only import OwnPageOnly
from ..openapi import config_body, json_body
from ..requests import answer, with_body

GUARD = OwnPageOnly(
    "calibration", "Run `halfbyte calibrate` in a terminal, and drop the profile on this page."
)
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # The command's, whose module needs torch.
START_BODY = {
    "type": "object",
    "properties": {"model": {"type": ["string", "null"]}, "full": {"type": "boolean"}},
    "additionalProperties": False,
}

router = APIRouter(prefix="/api/calibration")


class CalibrationJob(Job):
    """`model` None is the command's default. The command saves the profile in our folder."""

    def __init__(self, model: str | None, full: bool) -> None:
        self.model, self.full = model, full
        arguments = [f"--model={model}"] * bool(model) + ["--full"] * full
        super().__init__("calibrate", arguments, "done", "Free some memory, or choose a smaller model.")

    def describe(self) -> dict[str, Any]:
        progress = self.progress[-1] if self.progress else {"done": 0, "total": None, "label": "Starting"}
        so_far = {"model": self.model, "full": self.full, **progress, "elapsed_s": self.elapsed_s}
        if not self.is_over:
            return so_far | {"state": "stopping" if self.is_cancelled else "running"}
        if self.error is None:
            return so_far | {"state": "done", "profile": self.answer, "folder": str(Path.cwd())}
        if self.is_cancelled:
            return so_far | {"state": "cancelled"}
        return so_far | {"state": "failed", "error": self.error["detail"]}


@router.get("")
async def status(request: Request) -> dict[str, Any]:
    """The models on offer and the latest job; or, under `refusal`, why this client can't calibrate."""
    if refusal := GUARD.refusal(request):
        return {"refusal": refusal, "default_model": None, "models": [], "job": None}
    job = _job(request)
    return {
        "refusal": None,
        "default_model": DEFAULT_MODEL,
        "models": request.app.state.calibration_models,
        "job": job and job.describe(),
    }


@router.get("/shipped")
async def shipped() -> Profile:
    """The shipped profile, with its details."""
    return shipped_profile()


@router.post("/layers", openapi_extra=config_body())
async def layers(request: Request, keep: float = USUAL_BUDGET) -> Response:
    """The layers to keep in BF16, by the `profile`'s ranking. `keep` is the share of all layers that may be."""
    return await answer(request, lambda body: _advise(*body.setting(), keep))


def _advise(config: Config, profile: Profile | None, keep: float) -> dict[str, Any]:
    """Where the ranking says nothing of `config`, the advice is for the `measured_setting`."""
    profile = profile or shipped_profile()
    if not profile.layers:
        raise InputError("This profile ranks no layers. Calibrate first.", knob="profile")
    if profile.source.describes(config.model_shape) and config.rollout_format in profile.layers:
        return recommend_layers(profile, config, keep) | {"measured_setting": None}
    measured = measured_setting(profile)
    return recommend_layers(profile, measured, keep) | {"measured_setting": measured.explicit}


@router.post("/start", openapi_extra=json_body(START_BODY))
async def start(request: Request) -> dict[str, Any]:
    """The body may name a `model` on offer, and set `full`. The answer is the status."""
    GUARD.require(request)
    body = await with_body(request, dict)
    model, full = body.pop("model", None), body.pop("full", False)
    if body or not isinstance(full, bool):
        raise InputError('A calibration takes only a model and true or false: {"model": null, "full": true}.')
    if model is not None and model not in request.app.state.calibration_models:
        raise InputError(
            f"The model {quote(model)} is not on offer. Name it with `halfbyte serve --calibration-model`."
        )
    if (job := _job(request)) and not job.is_over:
        raise BusyError("A calibration is running already. Wait for it, or cancel it.")
    request.app.state.calibration_job = CalibrationJob(model, full)
    return await status(request)


@router.post("/cancel")
async def cancel(request: Request) -> dict[str, Any]:
    """Stops the job, if one is running. The answer is the status."""
    GUARD.require(request)
    if job := _job(request):
        job.cancel()
    return await status(request)


def _job(request: Request) -> CalibrationJob | None:
    return getattr(request.app.state, "calibration_job", None)
