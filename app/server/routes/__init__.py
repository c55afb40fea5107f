"""The page and its API. The server keeps no user state: a request carries all that its answer depends on."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from halfbyte.simulator import Config, InputError, Profile, make_link, simulate
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.data import MODEL_REVISION
from halfbyte.simulator.errors import BusyError
from halfbyte.simulator.frameworks.foreign_keys import explained

from ..body import Body
from ..capacity import Capacity
from ..guard import Guard
from ..openapi import complete_document, config_body
from ..requests import answer
from . import calibration, compare, evidence, fit, identify, lab, launch, plan, reading, search, timeline, why

STATIC = Path(__file__).parents[3] / "static"
REVALIDATE = {"Cache-Control": "no-cache"}
# Chromium loads the icon again whenever the address changes, which it does with each move of a slider.
KEEP_ICON = {"Cache-Control": "max-age=86400"}


class FreshFiles(StaticFiles):
    """Browsers must check for changes, or an update would mix old modules with new."""

    def file_response(self, full_path: Any, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(full_path, *args, **kwargs)
        response.headers.update(KEEP_ICON if Path(full_path).name == "icon.svg" else REVALIDATE)
        return response


def create_app(
    start_config: Config | None = None,
    start_profile: Profile | None = None,
    *,
    may_calibrate: bool = False,
    calibration_models: Sequence[str] = (),
    allowed_hosts: Sequence[str] = (),
) -> FastAPI:
    """A bare `/` opens on the given configuration and profile, and that profile is the API's default."""
    start_config = start_config or Config()
    # FastAPI's own pages load scripts from the internet, and its redirects would drop a proxy's prefix.
    app = FastAPI(title="halfbyte", docs_url=None, redoc_url=None, redirect_slashes=False)
    app.mount("/static", FreshFiles(directory=STATIC))
    app.state.start_profile = start_profile
    app.state.may_calibrate = may_calibrate
    app.state.calibration_models = list(calibration_models)
    app.add_middleware(Capacity)
    app.add_middleware(Guard, allowed_hosts=allowed_hosts)
    app.exception_handler(InputError)(_refused)
    app.exception_handler(RequestValidationError)(_bad_parameter)
    app.exception_handler(HTTPException)(_declined)
    app.exception_handler(ClientDisconnect)(_abandoned)
    complete_document(app)
    for routes in (
        reading,
        why,
        compare,
        timeline,
        search,
        plan,
        launch,
        identify,
        fit,
        evidence,
        calibration,
        lab,
    ):
        app.include_router(routes.router)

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

    @app.get("/api/health")
    async def health() -> dict[str, Any]:
        """Answers at once, however busy the server is."""
        return {"status": "ok", "model_revision": MODEL_REVISION}

    @app.post("/api/simulate", openapi_extra=config_body())
    async def simulation(request: Request) -> Response:
        """The body is a configuration, with an optional `profile`; null there means the shipped one."""
        return await answer(request, _simulate)

    return app


def _simulate(body: Body) -> object:
    config, profile = body.setting()
    try:
        return simulate(config, profile)
    except InputError as error:
        return _refusal(error, config=config.model_dump())  # With the values of the knobs left out.


def _refusal(error: InputError, **more: Any) -> Response:
    headers = {"Retry-After": "2"} if isinstance(error, BusyError) else None
    # ASCII escapes, since the name of an unknown knob can hold half a surrogate pair.
    return Response(json.dumps(explained(error).as_json() | more), error.status, headers, "application/json")


async def _refused(_: Request, error: InputError) -> Response:
    return _refusal(error)


async def _bad_parameter(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return _refusal(
        InputError(f"{first['loc'][-1]} is not valid: {first['msg']}. /openapi.json describes it.")
    )


async def _declined(_: Request, error: HTTPException) -> Response:
    return JSONResponse(InputError(error.detail).as_json(), error.status_code, error.headers)


async def _abandoned(_: Request, __: ClientDisconnect) -> Response:
    return _refusal(InputError("The body was cut off. Send it again."))


def _plotly_script() -> Path:
    """Found without importing plotly, which would cost time and memory."""
    spec = find_spec("plotly")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
