"""My run: the drop zone, a script, a fit, an outcome, and the user's own model, GPU and lengths."""

import json
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect
from pytest import approx

from halfbyte.simulator import Config, make_link
from halfbyte.simulator.frameworks import import_launch
from halfbyte.simulator.profile import MeasuredGpu, shipped_profile
from tests.browser.steps import (
    address,
    button,
    drop,
    enter,
    expect_result_of,
    link_of,
    numbers,
    press,
    reload,
    rest,
    saved,
    show,
    undo,
)
from tests.browser.test_places import SCROLLS_SIDEWAYS, SERIOUS_FAULTS
from tests.simulator.custom_files import CARD, GPU, LENGTHS, QWEN3_MOE
from tests.simulator.logs.made_up import plain_csv

SMALL = "?v=1&model=qwen3-8b&gpu=h100&steps=20&batch_size=4&horizon=4096"
LAUNCH_FILES = Path(__file__).parents[1] / "simulator" / "frameworks" / "launch_files"
LOG = plain_csv([{"step_time_s": 30, "kl": 0.002, "reward": 0.5, "mean_response_tokens": 900}] * 40)
COMMAND = (
    "python -m verl.trainer.main_ppo actor_rollout_ref.model.path=Qwen/Qwen3-8B data.train_batch_size=8 "
    "actor_rollout_ref.actor.ppo_mini_batch_size=8 trainer.total_training_steps=10 trainer.project_name=x"
)


def taken(page, files):
    drop(page, files)
    expect(page.locator("#taken")).to_contain_text(next(iter(files)))
    rest(page)
    return link_of(page)


def faults(page):
    rest(page)
    page.evaluate(AXE_SCRIPT)
    return page.evaluate(SERIOUS_FAULTS, "#my-run") + ["too wide"] * page.evaluate(SCROLLS_SIDEWAYS)


def test_a_script_takes_one_drop_and_two_answers_to_a_forecast(open_page):
    page = open_page(SMALL)
    taken(page, {"run.sh": COMMAND})
    script = page.get_by_role("region", name="Launch file")
    expect(page.get_by_label("What run.sh is")).to_have_value("launch")
    expect(script.get_by_role("status")).to_contain_text("a guess")
    expect(script.get_by_role("row", name="batch_size=8")).to_contain_text("data.train_batch_size")
    script.get_by_text("Ignored (").click()
    expect(script).to_contain_text("trainer.project_name")

    script.get_by_role("combobox").select_option("h200")
    script.get_by_role("textbox").fill("300")
    page.keyboard.press("Enter")
    expect(script.get_by_role("status")).to_have_text("The forecast above is for this file.")
    rest(page)
    knobs = link_of(page).config
    wanted = Config(**import_launch(COMMAND)["config"], gpu="h200", mean_response_tokens=300)
    assert knobs.model_dump() == wanted.model_dump()
    expect_result_of(page, **knobs.explicit)

    box = page.get_by_label("Paste a command")
    box.fill(COMMAND.replace("Qwen/Qwen3-8B", "team/secret"))
    box.press("Enter")
    expect(script.get_by_role("status")).to_contain_text("Model")
    script.get_by_role("combobox", name="Model").select_option(Config().model)
    expect(script.get_by_role("status")).not_to_contain_text("Model")


def test_a_gpu_that_is_named_after_the_log_joins_the_fit_in_one_step(open_page):
    page = open_page(SMALL)
    before = taken(page, {"run.sh": COMMAND, "run.csv": LOG})
    page.get_by_role("region", name="Launch file").get_by_role("combobox").select_option("a100")
    expect(page.locator("#knob-gpu")).to_have_value("a100")
    rest(page)
    assert numbers(page.locator("#figure-step"), r"([\d.]+)") == approx([30], rel=0.05)
    assert link_of(page).profile.fit != before.profile.fit
    undo(page)
    assert (link_of(page).config, link_of(page).profile) == (before.config, before.profile)


def test_a_parent_yaml_that_comes_later_joins_its_child(open_page):
    page = open_page(SMALL)
    page.route("**/api/simulate", lambda route: route.fulfill(status=422, json={"detail": "Not needed."}))
    child, parent = (
        {name: (LAUNCH_FILES / name).read_text()} for name in ("nemo-child-async.yaml", "nemo-parent.yaml")
    )
    taken(page, child)
    expect(page.get_by_text("was not found")).to_be_visible()
    taken(page, parent)
    expect(page.locator("#taken")).to_contain_text("nemo-child-async.yaml is for")
    expect(page.get_by_text("was not found")).to_have_count(0)


def test_a_fit_outlasts_lengths_and_bad_files_and_undo_takes_a_refit_back_whole(open_page):
    page = open_page(SMALL)
    first = taken(page, {"run.csv": LOG})
    fitted, fit = address(page), page.get_by_role("region", name="Fit to a log")
    expect(fit).to_contain_text("Every place uses the fit")
    report = fit.locator(".lead").inner_text()
    assert first.config.mean_response_tokens == 900 and "Fitted to 40 steps" in report
    assert json.loads(saved(page, "Save the profile"))["fit"] == first.profile.fit.model_dump()

    enter(page, "batch_size", 8)
    expect(fit).to_contain_text("times your run's throughput")
    moved = address(page)
    button(page, "Fit again with these knobs").click()
    expect(fit).to_contain_text("Every place uses the fit")
    again = link_of(page).profile
    assert again.fit != first.profile.fit
    assert [run.knobs["batch_size"] for run in again.known_runs] == [8]
    undo(page)
    expect(page).to_have_url(moved)
    expect(fit.locator(".lead")).to_have_text(report, use_inner_text=True)
    undo(page)
    expect(page).to_have_url(fitted)

    taken(page, {"empty.log": "", "notes.txt": "Nothing of use."})
    expect(page.locator("#taken [role=alert]")).to_contain_text(["It is empty", "nothing has changed"])
    page.route("**/api/logs*", lambda route: None)  # An upload that never ends.
    drop(page, {"slow.log": "train_s\n70\n"})
    expect(page.get_by_text("Reading slow.log")).to_be_visible()
    button(page, "Stop").click()
    expect(page.locator("#taken")).to_contain_text("Stopped")
    assert address(page) == fitted

    after = taken(page, {"lengths.csv": "response_length\n" + "\n".join(map(str, range(500, 700)))})
    expect(page.locator("#taken")).to_contain_text("Your fit stays")
    assert after.profile.fit == first.profile.fit and after.config.response_lengths.count == 200

    show(page, "Script and log")
    reload(page)
    expect(fit).to_contain_text("The profile in use was fitted to a log")
    button(page, "Remove the fit").click()
    expect(fit).not_to_contain_text("was fitted")
    assert link_of(page).profile.fit is None


def test_a_phone_offers_the_runs_leads_with_the_alarm_and_keeps_names_as_text(open_page):
    page = open_page(f"{SMALL}&off_policy=1&view=fit", width=360, color_scheme="dark")
    name = "<img src=x onerror=alert(1)>"
    rows = [{"run": "calm", "kl": 0.001}] + [
        {"run": name, "step_time_s": 90, "mean_staleness": 2.5, "kl": 0.001 * 2 ** max(0, (step - 50) / 6)}
        for step in range(80)
    ]
    with page.expect_file_chooser() as chooser:
        button(page, "Choose files").focus()  # Also gives Playwright the time to start listening.
        button(page, "Choose files").press("Enter")
    chooser.value.set_files(
        {"name": f"{name}.csv", "mimeType": "text/csv", "buffer": plain_csv(rows).encode()}
    )
    expect(page.locator("#taken")).to_contain_text("holds 2 runs")
    button(page, name).press("Enter")
    fit = page.get_by_role("region", name="Fit to a log")
    expect(fit.locator("p").first).to_contain_text("Alarm")
    expect(fit.get_by_role("img", name="KL")).to_contain_text("it begins")
    expect(page.locator("#my-run img")).to_have_count(0)
    assert faults(page) == []

    expect(fit).to_contain_text("more than off_policy")
    button(page, "Fit with off_policy=3").press("Enter")
    expect(page.locator("#knob-off_policy")).to_have_value("3")
    expect(fit).not_to_contain_text("more than off_policy")
    expect(button(page, "Choose files")).to_be_focused()


def test_an_outcome_travels_in_the_link(open_page):
    page = open_page(f"{SMALL}&view=my-run")
    page.get_by_label("Outcome", exact=True).select_option("collapsed")
    page.get_by_role("spinbutton", name="Step").fill("15")
    page.keyboard.press("Enter")
    expect(page.locator("#outcomes")).to_contain_text("Collapsed at step 15")
    expect(page.locator("#notice")).to_contain_text("Before and after")
    (run,) = link_of(page).profile.known_runs
    assert (run.steps, run.collapsed, run.knobs["batch_size"]) == (15, True, 4)
    press(button(page, "Remove your outcomes"))
    expect(page.locator("#outcomes li")).to_have_count(0)
    assert link_of(page).profile is None


def test_a_model_a_gpu_and_lengths_are_set_refused_and_removed(open_page, url):
    profile = shipped_profile().model_copy(update={"gpu": MeasuredGpu(**CARD)})
    page = open_page(make_link(Config(steps=10, batch_size=4), profile, url.rstrip("/")), width=360)
    taken(page, {"config.json": json.dumps(QWEN3_MOE), "tokens.txt": "\r\n".join(map(str, LENGTHS))})
    model, gpu, lengths = (
        page.get_by_role("region", name=f"Your {part}") for part in ("model", "GPU", "response")
    )
    expect(model).to_contain_text("30.5 B, 3.34 B active")
    expect(lengths).to_contain_text("2,000")
    before = address(page)

    taken(page, {"<i>.json": '{"hidden_size": 64}'})
    expect(page.locator("#taken")).to_contain_text("config.json has no")
    gpu.get_by_label("Start from").select_option("h100")
    gpu.get_by_label("FP8").fill("1,979")
    button(page, "Use this GPU").click()
    expect(gpu.get_by_role("alert")).to_contain_text("FP8 is '1,979', which could mean")
    expect(gpu.get_by_label("FP8")).to_be_focused()
    assert address(page) == before

    gpu.get_by_label("Start from").select_option("")
    gpu.get_by_label("Name").focus()
    for typed in ("<b>My</b> card", "96 GB", "1,8", "500"):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(gpu.get_by_role("status")).to_contain_text("<b>My</b> card")
    own = {"model": QWEN3_MOE, "gpu": GPU | {"name": "<b>My</b> card"}, "response_lengths": LENGTHS}
    assert link_of(page).config.explicit == Config(steps=10, batch_size=4, **own).explicit
    assert faults(page) == []

    for name in ("model", "gpu", "lengths"):
        button(page, f"Remove your {name}").press("Enter")
    press(button(page, "Use the profile's card"))
    assert link_of(page).config.explicit == {"steps": 10, "batch_size": 4, "gpu": "local"}
