"""The Calibration view, with a real calibration of a tiny model."""

import json
import re

import psutil
from playwright.sync_api import expect

from halfbyte.simulator import parse_link
from halfbyte.simulator.profile import shipped_profile
from tests.kernels.tiny_models import save, tiny_model
from tests.server import serving


def plotted(page, title):
    chart = page.get_by_role("img", name=title)
    expect(chart.locator(".legendtext").first).to_be_visible()
    return {trace["name"]: trace for trace in chart.evaluate("(chart) => chart.data")}


def test_a_calibration_is_cancelled_restarted_found_after_a_reload_and_applied(
    open_page, tmp_path, monkeypatch
):
    monkeypatch.setenv("HALFBYTE_CACHE", str(tmp_path / "cache"))
    model = save(tiny_model("llama", num_hidden_layers=1), tmp_path / "tiny")
    with serving("--calibration-model", model, cwd=tmp_path) as (server, url):
        page = open_page(f"{url}?v=1&steps=50&view=calibration")
        view = page.get_by_role("tabpanel")
        expect(view.get_by_role("option")).to_have_text([shipped_profile().source.model, model])
        view.get_by_role("combobox").select_option(model)
        view.get_by_role("button", name="Calibrate").click()
        view.get_by_role("button", name="Cancel").click()
        expect(view.get_by_role("status")).to_contain_text("Cancelled")
        assert psutil.Process(server.pid).children() == []

        view.get_by_role("button", name="Calibrate").click()
        expect(view.get_by_role("progressbar")).to_be_visible()
        page.reload()
        expect(view.get_by_role("combobox")).to_have_value(model)
        view.get_by_role("button", name="Apply the new profile").click(timeout=300_000)
        expect(page.locator("#profile-source")).to_contain_text("tiny")
        written = json.loads((tmp_path / "profile.json").read_text())
        assert parse_link(page.url).profile.terms == written["terms"]
        expect(view).to_contain_text("tiny: ")
        assert (
            plotted(page, "Error by layer")["NVFP4"]["y"] == written["details"]["by_layer"]["nvfp4.weights"]
        )


def test_a_client_that_may_not_calibrate_sees_the_profile_in_use(open_page, tmp_path):
    page = open_page("?v=1&steps=50&view=calibration", extra_http_headers={"X-Forwarded-For": "127.0.0.1"})
    view = page.get_by_role("tabpanel")
    expect(view.get_by_role("status")).to_contain_text("halfbyte calibrate")
    expect(view.get_by_role("button", name="Calibrate")).to_be_hidden()
    expect(view.get_by_role("figure")).to_have_count(6)
    expect(view).to_contain_text(
        re.compile(r"per-tensor scale, \d+% of them moved.*per-token scale, none moved")
    )
    shipped = shipped_profile()
    weights = plotted(page, "Formats side by side")["weights"]
    at = weights["x"].index("MXFP4")
    assert weights["y"][at] == shipped.terms["mxfp4.weights_kl"]
    assert (
        weights["error_y"]["array"][at]
        == shipped.details["intervals"]["mxfp4.weights_kl"][1] - weights["y"][at]
    )

    sparse = shipped.model_dump() | {"details": {"leak": {"per_token": ["<b>"]}, "by_layer": 7}}
    sparse["terms"] = dict.fromkeys(("noise.weights_kl", "noise.activations_kl", "nvfp4.weights_kl"), 0.05)
    (tmp_path / "sparse.json").write_text(json.dumps(sparse))
    page.set_input_files("#profile-file", tmp_path / "sparse.json")
    expect(view.locator(".warning")).to_contain_text("error by layer")
    expect(view.get_by_role("figure")).to_have_count(1)
