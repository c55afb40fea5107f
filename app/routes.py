"""The page and its API. The server keeps no user state: a request carries all that its answer depends on."""

import importlib
import json
import pkgutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles

from halfbyte.simulator import Config, InputError, Profile, make_link, parse_link, simulate
from halfbyte.simulator.files import profile_from_bytes
from halfbyte.simulator.links import pack_profile
from halfbyte.simulator.schema import describe_schema
from halfbyte.simulator.text import decode

from . import api
from .api.requests import JobSlots, compute, config_from, json_response, read_body, read_object

STATIC = Path(__file__).parent.parent / "static"
MAX_SIMULATIONS = 2  # At once. More would multiply the peak memory.
REVALIDATE = {"Cache-Control": "no-cache"}


class FreshFiles(StaticFiles):
    """Browsers must check for changes, or an update would mix old modules with new."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(REVALIDATE)
        return response


def create_app(
    start_config: Config | None = None,
    start_profile: Profile | None = None,
    *,
    may_calibrate: bool = False,
    calibration_models: Sequence[str] = (),
) -> FastAPI:
    """A bare `/` opens on the given configuration and profile, and that profile is the API's default."""
    start_config = start_config or Config()
    app = FastAPI(
        title="halfbyte", docs_url=None, redoc_url=None
    )  # Those pages load scripts from the internet.
    app.mount("/static", FreshFiles(directory=STATIC))
    app.state.simulations = CapacityLimiter(MAX_SIMULATIONS)
    app.state.start_profile = start_profile
    app.state.may_calibrate = may_calibrate
    app.state.calibration_models = list(calibration_models)
    app.add_middleware(JobSlots)
    for _, name, _ in pkgutil.iter_modules(api.__path__):
        if router := getattr(importlib.import_module(f"{api.__name__}.{name}"), "router", None):
            app.include_router(router)

    @app.exception_handler(InputError)
    def refused(_: Request, error: InputError) -> Response:
        return _refusal(error)

    @app.get("/", include_in_schema=False)
    def page(request: Request) -> Response:
        if not request.url.query and (start_config.explicit or start_profile):
            return RedirectResponse(make_link(start_config, start_profile, origin="."))
        return FileResponse(STATIC / "index.html", headers=REVALIDATE)

    @app.get("/plotly.min.js", include_in_schema=False)
    def plotly() -> Response:
        return FileResponse(_plotly_script())

    @app.get("/api/schema")
    def schema() -> dict[str, Any]:
        """Every knob, with its type, range, default, group and help."""
        return describe_schema()

    @app.post("/api/simulate")
    async def simulation(request: Request) -> Response:
        """The body is a configuration, with an optional `profile`; null there means the shipped one."""
        config, profile = config_from(request, await read_object(request))
        try:
            result = await compute(request, simulate, config, profile)
        except InputError as error:
            return _refusal(
                error, config=config.model_dump()
            )  # With the values that the knobs left out took.
        return json_response(result)

    @app.post("/api/link")
    async def link(request: Request) -> dict[str, Any]:
        """The body is a link, as text. The answer has the knobs that it sets, and its profile."""
        parsed = parse_link(decode(await read_body(request), "The link"))
        return {
            "config": parsed.config.explicit,
            "notice": parsed.notice,
            **parsed.page._asdict(),
            **_with_packed(parsed.profile),
        }

    @app.post("/api/profile")
    async def check_profile(request: Request) -> dict[str, Any]:
        """The body is a profile file. The answer has it checked, and packed for a link."""
        return _with_packed(profile_from_bytes(await read_body(request), "The file"))

    return app


def _refusal(error: InputError, **more: Any) -> Response:
    # ASCII escapes, since the name of an unknown knob can hold half a surrogate pair.
    return Response(
        json.dumps(error.as_json() | more), status_code=error.status, media_type="application/json"
    )


def _with_packed(profile: Profile | None) -> dict[str, Any]:
    return {"profile": profile, "packed_profile": pack_profile(profile) if profile else None}


def _plotly_script() -> Path:
    """Found without importing plotly, which would cost time and memory."""
    spec = find_spec("plotly")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
