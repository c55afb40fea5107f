"""The view "Your setup"."""

import json

from playwright.sync_api import expect

from halfbyte.simulator import Config, make_link, parse_link
from halfbyte.simulator.profile import MeasuredGpu, shipped_profile
from tests.browser.steps import expect_result_of, saved
from tests.simulator.custom_files import CARD, DEEPSEEK_V3, GPU, LENGTHS, QWEN3_MOE

VIEW = "?v=1&steps=20&view=custom"


def part(page, title):
    return page.get_by_role("region", name=f"Your {title}")


def pick(page, button, name, text):
    """By keyboard."""
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).press("Enter")
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": text.encode("utf-16")})


def explicit(**knobs):
    return Config(steps=20, **knobs).explicit


def test_all_three_are_set_by_keyboard_on_a_narrow_screen_and_travel_in_the_link(open_page):
    page = open_page(VIEW, width=360, height=740)
    pick(page, "Choose a config.json", "config.json", json.dumps(QWEN3_MOE))
    expect(part(page, "Model")).to_contain_text("30.5 B, 3.34 B active")
    pick(page, "Choose a file of lengths", "lengths.csv", "tokens\r\n" + "\r\n".join(map(str, LENGTHS)))
    expect(part(page, "Response lengths")).to_contain_text("2,000 responses")

    part(page, "GPU").get_by_label("Name").focus()
    for typed in ("<b>My</b> card", "96 GB", "1,8", "500"):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(part(page, "GPU").get_by_role("status")).to_contain_text("<b>My</b> card")

    knobs = explicit(model=QWEN3_MOE, gpu=GPU | {"name": "<b>My</b> card"}, response_lengths=LENGTHS)
    expect_result_of(page, **knobs)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    # Under the content security policy.
    assert saved(page, "Measured lengths as PNG").startswith(b"\x89PNG")
    assert b"Percentile" in saved(page, "Measured lengths as SVG")

    page.reload()
    expect(part(page, "GPU").get_by_label("Memory bandwidth")).to_have_value("1.8")
    for name in ("model", "gpu", "lengths"):
        page.get_by_role("button", name=f"Remove your {name}").press("Enter")
    expect(page.get_by_role("button", name="Choose a file of lengths")).to_be_focused()
    expect_result_of(page, steps=20)


def test_a_dropped_model_opens_the_view_and_bad_input_changes_nothing(open_page):
    page = open_page("?v=1&steps=20")
    files = page.evaluate_handle(
        "text => { const files = new DataTransfer(); files.items.add(new File([text], 'config.json')); return files }",
        json.dumps(DEEPSEEK_V3),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    expect(part(page, "Model")).to_contain_text("MLA, 128 heads")
    link = page.url

    pick(page, "Choose a config.json", "<i>.json", '{"hidden_size": 64}')
    expect(part(page, "Model").get_by_role("alert").first).to_contain_text(
        "<i>.json: The model's config.json has no"
    )
    part(page, "GPU").get_by_label("Start from").select_option("h100")
    part(page, "GPU").get_by_label("FP8").fill("1,979")
    page.get_by_role("button", name="Use this GPU").click()
    expect(part(page, "GPU").get_by_role("alert")).to_contain_text("FP8 is '1,979', which could mean")
    expect(part(page, "GPU").get_by_label("FP8")).to_be_focused()
    assert page.url == link
    assert parse_link(link).config.explicit == explicit(model=DEEPSEEK_V3)


def test_the_profiles_card_can_be_chosen(open_page, url):
    profile = shipped_profile().model_copy(update={"gpu": MeasuredGpu(**CARD)})
    page = open_page(make_link(Config(steps=20), profile, url.rstrip("/")) + "&view=custom")
    page.get_by_role("button", name="Use the profile's card").click()
    expect(page.locator(".headline")).to_contain_text(CARD["name"])
    assert parse_link(page.url).config.explicit == {"steps": 20, "gpu": "local"}
