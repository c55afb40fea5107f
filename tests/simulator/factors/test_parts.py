import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.data import MODEL_REVISION
from halfbyte.simulator.factors.parts import add_parts, list_parts, remove_part
from halfbyte.simulator.factors.refit import rematched
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.factors import Factors, FittedRun
from halfbyte.simulator.profile.outcomes import KnownRun
from halfbyte.simulator.result.prediction import predict

KNOBS = {"steps": 20, "rollout_format": "nvfp4"}
SHIPPED = shipped_profile()
CALIBRATED = SHIPPED.model_copy(
    update={"terms": {name: value * (3 if "nvfp4" in name else 1) for name, value in SHIPPED.terms.items()}}
)


def known(steps, **knobs):
    return SHIPPED.model_copy(update={"outcomes": [KnownRun(knobs=knobs, steps=steps, collapsed=False)]})


@pytest.fixture
def fitted():
    run = FittedRun(
        model_revision=MODEL_REVISION,
        knobs=KNOBS,
        adopted=[],
        framework="verl",
        observed={},
        times={},
        mismatch={"kl": {"value": 0.02, "error": None}},
        grown_by=(1, 1),
        undetermined=[],
    )
    return rematched(SHIPPED.model_copy(update={"fit": Factors(sampling=2), "run": run}))


def test_a_calibration_joins_a_fit_and_the_logged_run_keeps_its_figures(fitted):
    both, words = add_parts(fitted, CALIBRATED)
    assert words == "Added: your calibration. Kept: your fit."
    assert both.terms == CALIBRATED.terms
    assert both.fit.mismatch != fitted.fit.mismatch
    before, after = (predict(Config(**KNOBS), profile).summary for profile in (fitted, both))
    assert (after["step_time_s"], after["kl"]) == pytest.approx(
        (before["step_time_s"], before["kl"]), rel=0.01
    )
    assert add_parts(CALIBRATED, fitted)[0] == both


def test_outcomes_add_up_unless_they_are_of_the_same_knobs():
    two, words = add_parts(known(100), known(200, off_policy=4))
    assert ([run.steps for run in two.outcomes], words) == ([100, 200], "Added: your outcomes.")
    later, words = add_parts(two, known(300))
    assert ([run.steps for run in later.outcomes], words) == ([200, 300], "Replaced: your outcomes.")


def test_each_part_goes_alone_and_the_last_leaves_the_shipped_profile(fitted):
    profile = add_parts(add_parts(fitted, CALIBRATED)[0], known(100))[0]
    for part, left in (("calibration", ["fit", "outcomes"]), ("fit", ["outcomes"]), ("outcomes", [])):
        profile = remove_part(profile, part)
        assert list_parts(profile) == left
    assert profile is None


def test_a_fit_made_on_the_calibration_in_use_leaves_it_its_details(fitted):
    detailed = CALIBRATED.model_copy(update={"details": {"plot": [1]}})
    both, words = add_parts(detailed, add_parts(CALIBRATED, fitted)[0].model_copy(update={"details": None}))
    assert (both.details, words) == (detailed.details, "Added: your fit. Kept: your calibration.")
