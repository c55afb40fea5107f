import base64
import json
import zlib
from pathlib import Path

import pytest

from halfbyte.simulator import Config, InputError, load_profile, make_link, parse_link, simulate
from halfbyte.simulator.data import MODEL_REVISION
from halfbyte.simulator.profile import shipped_profile

SAVED = Path(__file__).parents[1] / "saved"


def test_a_link_lists_only_what_was_set():
    link = make_link(Config(off_policy=4, four_over_six=True, learning_rate=2e-6, turn_wait_s=30))
    knobs = "turn_wait_s=30&off_policy=4&four_over_six=true&learning_rate=2e-06"
    assert link == f"http://127.0.0.1:8000/?v=1&ends=rev&{knobs}&rev={MODEL_REVISION}"


@pytest.mark.parametrize(
    "text",
    [
        "https://example.org:9/under/a/proxy/?v=1&off_policy=4#top",
        "localhost:8000/?off_policy=4",
        "/?v=1&off_policy=4&",
        "v=1&off_policy=4",
        " <http://localhost/?v=1&off_\npolicy=4>\n",
    ],
)
def test_the_host_and_the_wrapping_do_not_matter(text):
    assert parse_link(text).config.explicit == {"off_policy": 4}


def test_a_link_carries_a_profile_without_its_details_and_stays_short_enough_for_chat():
    link = make_link(Config(), shipped_profile())
    assert parse_link(link).profile == shipped_profile().model_copy(update={"details": None})
    assert len(link) < 4000


def test_a_link_carries_the_state_of_the_page():
    page = parse_link("?v=1&view=map&view.x=off_policy&tour=2&pin=horizon%3D8k%26seed%3D1&pin=").page
    assert page == ("map", "2", [{"horizon": 8192, "seed": 1}, {}], {"x": "off_policy"})


def test_a_pin_that_cannot_be_read_spares_the_link():
    assert parse_link("?v=1&pin=steps%3D0&pin=steps%3D5").page.pins == [{"steps": "0"}, {"steps": 5}]


def test_a_link_that_was_cut_anywhere_is_refused_and_an_edited_one_opens():
    link = make_link(Config(gpus=128, off_policy=12))
    for end in range(link.index("&ends") + 2, link.rindex("=") + 2):
        with pytest.raises(InputError):
            parse_link(link[:end])
    with pytest.raises(InputError, match="cut short"):
        parse_link(link[: link.index("gpus=128") + 7])
    edited = link.replace("gpus=128&", "") + "&steps=50"
    assert parse_link(edited).config.explicit == {"off_policy": 12, "steps": 50}


def test_a_link_from_another_revision_of_the_model_says_so():
    assert f"revision {MODEL_REVISION + 1}" in parse_link(f"?v=1&rev={MODEL_REVISION + 1}").notice
    assert parse_link(make_link(Config())).notice is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hello", "not a link"),
        ("?v=2&off_policy=4", "Update halfbyte"),
        ("?v=&off_policy=4", "Copy the whole link"),
        ("?v=1&rev=x", "damaged"),
        ("?v=1&off_policy=", "off_policy can't be ''"),
        ("?v=1&off_pol", "Did you mean off_policy"),
        ("?v=1&off_policy=1&off_policy=2", "given twice"),
        ("?v=1&warp_drive=true&rev=1", "newer release: update halfbyte"),
        ("?v=1&off_policies=2&rev=999", "newer release: update halfbyte"),
        ("?v=1&rollout_format=fp2&rev=999", "update halfbyte"),
        ("?v=1" + "&pin=" * 33, "past the limit of 32"),
        pytest.param("?v=1" + "&" * 2**15, "past the limit of 32,768", id="too long"),
        ("?v=1&model=./config.json", "model can't be"),
        ("?v=1&response_lengths=lengths.csv", "response_lengths can't be"),
        ("?v=1&response_lengths.count=5&response_lengths.percentiles=1,2", "Copy them whole"),
        ("?v=1&profile=%C3%A9", "profile is damaged"),
        (
            "?v=1&profile=" + base64.urlsafe_b64encode(zlib.compress(b" " * 10**6)).decode(),
            "unpacks to over 64 KiB",
        ),
    ],
)
def test_a_damaged_link_is_explained(text, words):
    with pytest.raises(InputError, match=words):
        parse_link(text)


@pytest.mark.parametrize("lost", [1, 2, 3, 4, 300])
def test_a_profile_that_was_cut_short_is_noticed(lost):
    with pytest.raises(InputError, match="cut short"):
        parse_link(make_link(Config(), shipped_profile())[:-lost])


@pytest.mark.parametrize(
    "saved", json.loads((SAVED / "links.json").read_text()), ids=lambda saved: saved["name"]
)
def test_saved_links_open_whole(saved):
    """This list only grows: each release adds links that it made."""
    link = parse_link(saved["link"])
    assert link.config.model_dump(include=set(saved["config"])) == saved["config"]
    assert link.profile == (load_profile(SAVED / saved["profile"]) if "profile" in saved else None)
    assert simulate(link.config, link.profile)["summary"]["tokens_per_s"] > 0
