"""Calibration in My run. A stand-in answers for the job, with a profile that was really measured."""

import json
import re

from playwright.sync_api import expect

from halfbyte.simulator import Profile
from halfbyte.simulator.data import DATA
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.calibrated import measured_setting, recommend_layers
from tests.browser.steps import (
    answer,
    button,
    go_to,
    link_of,
    network,
    press,
    show,
    undo,
)
from tests.browser.test_my_run import LOG, SMALL, faults, taken

MEASURED = json.loads((DATA / "measured" / "smollm2-135m.json").read_text())
MEASURED["details"]["modules"] = {"layers": "model.layers", "head": ["lm_head"]}


def stand_in(page):
    """Returns the status that it answers with."""
    status = {"refusal": None, "default_model": "small", "models": ["team/tiny"], "job": None}

    def handle(route):
        if route.request.url.endswith("start"):
            progress = {"state": "running", "done": 3, "total": 40, "label": "Scoring", "elapsed_s": 61}
            status["job"] = route.request.post_data_json | progress
        elif route.request.url.endswith("cancel"):
            status["job"]["state"] = "cancelled"
        route.fulfill(json=status)

    page.route("**/api/calibration{,/start,/cancel}", handle)
    return status


def test_a_calibration_is_cancelled_restarted_and_joins_a_fit_and_names_its_layers(open_page):
    page = open_page(SMALL)
    status = stand_in(page)
    fitted = taken(page, {"run.csv": LOG}).profile
    show(page, "Calibration")
    job = page.get_by_role("region", name="Calibrate")
    job.get_by_role("combobox").select_option("team/tiny")
    button(page, "Calibrate").press("Enter")
    expect(job).to_contain_text("1:01 · Scoring")
    expect(button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    expect(job).to_contain_text("Cancelled")
    button(page, "Calibrate").click()
    expect(job.get_by_role("progressbar")).to_be_visible()
    assert status["job"]["model"] == "team/tiny"
    status["job"] |= {"state": "done", "profile": MEASURED, "folder": "/runs"}

    press(button(page, "Apply the new profile"))
    expect(page.locator("#notice")).to_contain_text("Added: your calibration. Kept: your fit")
    expect(page.locator("#notice")).to_contain_text(re.compile(r"step time (\S+ s) → \1"))
    combined = link_of(page).profile
    assert (combined.terms, combined.run) == (MEASURED["terms"], fitted.run)

    profile = Profile.model_validate(MEASURED)
    advice = recommend_layers(profile, measured_setting(profile))
    press(button(page, "Copy ModelOpt's exclude_modules"))
    expect(page.locator("#notice")).to_have_text("Copied.")
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == advice["ignore"]["modelopt"]
    assert faults(page) == []

    network(page, held="layers")
    page.get_by_role("radio", name="25%").check()
    expect(answer(page, "layers")).to_have_attribute("data-state", "outdated")
    page.get_by_role("radio", name="15%").check()
    network(page)
    press(button(page, "Open this model with these layers"))
    expect(button(page, "Keep these layers in BF16")).to_be_visible()
    config = link_of(page).config
    assert config.bf16_layers == advice["best"]["bf16_layers"] and profile.source.describes(
        config.model_shape
    )


def test_a_client_that_may_not_calibrate_sees_the_profile_in_use(open_page):
    page = open_page(SMALL)
    stand_in(page)["refusal"] = "Run halfbyte calibrate."
    sparse = shipped_profile().model_dump() | {"details": {"leak": {"per_token": ["<b>"]}, "by_layer": 7}}
    sparse["terms"] = dict.fromkeys(("noise.weights_kl", "noise.activations_kl", "nvfp4.weights_kl"), 0.05)
    taken(page, {"sparse.json": json.dumps(sparse)})
    expect(page.get_by_text("Run halfbyte calibrate.")).to_be_visible()
    expect(button(page, "Calibrate")).to_be_hidden()
    expect(answer(page, "profile").locator(".warning")).to_contain_text("Error by layer")
    expect(answer(page, "profile").get_by_role("figure")).to_have_count(1)

    undo(page)
    go_to(page, "My run")
    show(page, "Calibration")
    expect(answer(page, "profile").get_by_role("figure")).to_have_count(6)
    expect(answer(page, "profile")).to_contain_text("per-token scale, none moved")
