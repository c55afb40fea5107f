"""Every route, on requests that schemathesis makes from the OpenAPI document: valid ones and broken ones."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from schemathesis.core import NOT_SET
from schemathesis.specs.openapi.checks import response_schema_conformance

from halfbyte.app.server.routes import create_app

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("API_EXAMPLES", "4"))
# A valid request may ask for minutes of work, so its size is held down here. test_limits.py has the limits.
SMALL = {"steps": 3, "batch_size": 8, "group_size": 4, "turns": 2, "max_concurrent": 8}
SMALL_JOBS = {"/api/search": {"trials": 2}, "/api/plan": {"max_gpus": 8}, "/api/report": {"max_gpus": 8}}

schema = schemathesis.openapi.from_asgi("/openapi.json", create_app())
schema.config.seed = 0
schema.config.phases.coverage.enabled = False  # Thousands of requests, one for each bound of each knob.


# Without a parameter of its own, pytest 9.2 gives every route the same id.
@pytest.mark.parametrize("small", [SMALL], ids=["small"])
@schema.parametrize()
@settings(
    max_examples=EXAMPLES,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
def test_no_request_gets_a_server_error(case, small):
    if case.method == "POST" and (case.body is NOT_SET or case.body in ("", b"")):
        case.body, case.media_type = {}, "application/json"  # To the server, no body means the defaults.
    if isinstance(case.body, dict) and case.path not in ("/api/profile", "/api/calibration/start"):
        for knob, most in (small | SMALL_JOBS.get(case.path, {})).items():
            value = case.body.get(knob)
            if value is None or (isinstance(value, int | float) and value > most):
                case.body[knob] = most
    case.call_and_validate(checks=[not_a_server_error, response_schema_conformance], timeout=60)
